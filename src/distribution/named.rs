//! The table of named distributions. Each is a standard form, which its leading parameters fix,
//! shifted and stretched by the others.

use std::sync::{Arc, OnceLock};

use super::bounded::{LogUniform, TruncatedNormal, Uniform};
use super::counts::Count;
use super::gamma::{Beta, Gamma, InverseGamma};
use super::log_normal::LogNormal;
use super::symmetric::{Exponential, HalfNormal, HalfStudent, Mirrored};
use super::{Boxed, Tails, Univariate};

/// What the parameters after those of the standard form are.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Fixed,
    LocAndScale,
    Scale,
    SquaredScale,
    Rate,
}

impl Placement {
    pub fn parameters(self) -> usize {
        match self {
            Self::Fixed => 0,
            Self::LocAndScale => 2,
            Self::Scale | Self::SquaredScale | Self::Rate => 1,
        }
    }

    /// From the first and the last of those parameters.
    #[inline]
    pub fn affine(self, first: f64, last: f64) -> Affine {
        let (loc, scale, is_rate) = match self {
            Self::Fixed => (0.0, 1.0, false),
            Self::LocAndScale => (first, last, false),
            Self::Scale => (0.0, last, false),
            Self::SquaredScale => (0.0, last.sqrt(), false),
            Self::Rate => (0.0, last, true),
        };
        Affine { loc, factor: scale, is_rate }
    }
}

/// `loc + scale * z` or `loc + z / rate`. A computed scale may be zero or infinite.
#[derive(Clone, Copy)]
pub struct Affine {
    loc: f64,
    factor: f64,
    is_rate: bool,
}

impl Affine {
    #[inline]
    pub fn stretched(self, z: f64) -> f64 {
        if z == 0.0 || self.is_point() {
            0.0
        } else if self.is_rate {
            z / self.factor
        } else {
            z * self.factor
        }
    }

    #[inline]
    pub fn at(self, z: f64) -> f64 {
        self.loc + self.stretched(z)
    }

    #[inline]
    pub fn standardised(self, x: f64) -> f64 {
        if x.is_infinite() {
            x
        } else if self.is_point() {
            if x >= self.loc { f64::INFINITY } else { f64::NEG_INFINITY }
        } else if self.is_rate {
            (x - self.loc) * self.factor
        } else {
            (x - self.loc) / self.factor
        }
    }

    pub fn is_point(self) -> bool {
        self.factor == 0.0
    }

    pub fn log_scale(self) -> f64 {
        if self.is_rate { -self.factor.ln() } else { self.factor.ln() }
    }

    /// It takes [`Self::log_scale`], which many values may share.
    #[inline]
    pub fn log_density(self, standard: &dyn Univariate, x: f64, log_scale: f64) -> f64 {
        if self.is_point() {
            return if x == self.loc { f64::INFINITY } else { f64::NEG_INFINITY };
        }
        standard.log_density(self.standardised(x)) - log_scale
    }
}

/// A function from parameters to a standard form. Its moments take less time than boxing it would.
pub trait Standard: Send + Sync {
    fn boxed(&self, parameters: &[f64]) -> Boxed;

    fn mean(&self, parameters: &[f64]) -> f64;

    fn sd(&self, parameters: &[f64]) -> f64;
}

impl<D: Univariate + 'static, F: Fn(&[f64]) -> D + Send + Sync> Standard for F {
    fn boxed(&self, parameters: &[f64]) -> Boxed {
        Box::new(self(parameters))
    }

    fn mean(&self, parameters: &[f64]) -> f64 {
        self(parameters).mean()
    }

    fn sd(&self, parameters: &[f64]) -> f64 {
        self(parameters).sd()
    }
}

pub struct Declaration {
    /// How many parameters the standard form has.
    pub shapes: usize,
    pub placement: Placement,
    pub standard: Arc<dyn Standard>,
}

impl Declaration {
    fn new<D: Univariate + 'static>(
        shapes: usize,
        placement: Placement,
        standard: impl Fn(&[f64]) -> D + Send + Sync + 'static,
    ) -> Self {
        Self { shapes, placement, standard: Arc::new(standard) }
    }

    pub fn named(name: &str) -> Option<Self> {
        use Placement::{Fixed, LocAndScale, Rate, Scale, SquaredScale};
        let inverse = |is_root| move |p: &[f64]| InverseGamma { gamma: Gamma::new(p[0]), is_root };
        Some(match name {
            "normal" => Self::new(0, LocAndScale, |_| Mirrored(HalfNormal)),
            "student_t" => Self::new(1, LocAndScale, |p| Mirrored(HalfStudent::new(p[0]))),
            "cauchy" => Self::new(0, LocAndScale, |_| Mirrored(HalfStudent::new(1.0))),
            "laplace" => Self::new(0, LocAndScale, |_| Mirrored(Exponential)),
            "half_normal" => Self::new(0, Scale, |_| HalfNormal),
            "half_student_t" => Self::new(1, Scale, |p| HalfStudent::new(p[0])),
            "half_cauchy" => Self::new(0, Scale, |_| HalfStudent::new(1.0)),
            "exponential" => Self::new(0, Rate, |_| Exponential),
            "gamma" => Self::new(1, Rate, |p| Gamma::new(p[0])),
            "inverse_gamma" => Self::new(1, Scale, inverse(false)),
            "root_inverse_gamma" => Self::new(1, SquaredScale, inverse(true)),
            "beta" => Self::new(2, Fixed, |p| Beta::new(p[0], p[1])),
            "log_normal" => Self::new(2, Fixed, |p| LogNormal { loc: p[0], scale: p[1] }),
            "uniform" => Self::new(2, Fixed, |p| Uniform { low: p[0], high: p[1] }),
            "log_uniform" => Self::new(2, Fixed, |p| LogUniform::new(p[0], p[1])),
            "truncated_normal" => {
                Self::new(4, Fixed, |p| TruncatedNormal::new(p[0], p[1], p[2], p[3]))
            }
            "binomial" => {
                Self::new(2, Fixed, |p| Count::Binomial { trials: p[0], probability: p[1] })
            }
            "poisson" => Self::new(1, Fixed, |p| Count::Poisson { rate: p[0] }),
            "negative_binomial" => {
                Self::new(2, Fixed, |p| Count::NegativeBinomial { rate: p[0], dispersion: p[1] })
            }
            "beta_binomial" => Self::new(3, Fixed, |p| Count::BetaBinomial {
                trials: p[0],
                a: p[1],
                b: p[2],
                cumulative: OnceLock::new(),
            }),
            _ => return None,
        })
    }

    pub fn parameters(&self) -> usize {
        self.shapes + self.placement.parameters()
    }

    /// The distribution that has all these [parameters](Self::parameters).
    pub fn with(&self, parameters: &[f64]) -> Named {
        let (shapes, rest) = parameters.split_at(self.shapes);
        let [first, last] = [rest.first(), rest.last()].map(|one| one.copied().unwrap_or(f64::NAN));
        let affine = self.placement.affine(first, last);
        Named { standard: self.standard.boxed(shapes), affine, log_scale: affine.log_scale() }
    }
}

/// One continuous distribution.
pub struct Named {
    standard: Boxed,
    affine: Affine,
    log_scale: f64,
}

impl Univariate for Named {
    fn support(&self) -> [f64; 2] {
        self.standard.support().map(|z| self.affine.at(z))
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        self.affine.log_density(&*self.standard, x, self.log_scale)
    }

    fn tails_inside(&self, x: f64) -> Tails {
        self.standard.tails(self.affine.standardised(x))
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        self.affine.at(self.standard.quantile_inside(tails))
    }

    fn mean(&self) -> f64 {
        self.affine.at(self.standard.mean())
    }

    fn sd(&self) -> f64 {
        self.affine.stretched(self.standard.sd())
    }

    fn mode(&self) -> f64 {
        self.affine.at(self.standard.mode())
    }

    fn tail_power(&self) -> f64 {
        self.standard.tail_power()
    }

    fn edge_powers(&self) -> Option<[f64; 2]> {
        self.standard.edge_powers()
    }

    fn reciprocal_moments(&self) -> [f64; 2] {
        self.standard.reciprocal_moments().map(|moment| self.affine.standardised(moment))
    }

    fn excesses(&self, x: f64) -> [f64; 2] {
        self.standard.excesses(self.affine.standardised(x)).map(|z| self.affine.stretched(z))
    }
}
