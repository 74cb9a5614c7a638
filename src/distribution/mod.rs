//! Distributions of one number: the named ones, and the differences and ratios of two of them.

mod batch;
mod bounded;
mod contrast;
mod counts;
mod densest;
mod gamma;
mod inversion;
mod log_normal;
mod mixture;
mod named;
mod quadrature;
mod symmetric;

pub use batch::{Batch, Question, Values};
pub use contrast::{Contrast, Operation};
pub use counts::Count;
pub use densest::{DensestSearch, Interval};
pub use mixture::FiniteMixture;
pub use named::{Declaration, Named};

/// The probabilities of at most some value, and of more. Each keeps its digits when it is small.
pub type Tails = [f64; 2];

pub type Boxed = Box<dyn Univariate>;

/// The methods that end in `inside` are asked only within the support. What a distribution does not
/// have, such as a unique mode, is NaN.
pub trait Univariate: Send + Sync {
    fn support(&self) -> [f64; 2];

    fn log_density_inside(&self, x: f64) -> f64;

    fn tails_inside(&self, x: f64) -> Tails;

    /// Neither tail is zero.
    fn quantile_inside(&self, tails: Tails) -> f64;

    fn mean(&self) -> f64;

    fn sd(&self) -> f64;

    fn mode(&self) -> f64 {
        f64::NAN
    }

    /// Whether its values are counts, and its density is their probability.
    fn is_discrete(&self) -> bool {
        false
    }

    /// The density falls as this power of a large value. It is infinite for lighter tails.
    fn tail_power(&self) -> f64 {
        f64::INFINITY
    }

    /// The powers of the distance from each end that the tails follow, if they may crowd there.
    fn edge_powers(&self) -> Option<[f64; 2]> {
        None
    }

    /// The mean and the standard deviation of `1 / X`, for the distributions that a ratio takes.
    fn reciprocal_moments(&self) -> [f64; 2] {
        [f64::NAN; 2]
    }

    /// `E[(X - mean) 1{X > x}]` over the density at `x`, for those that a difference takes.
    fn stein_kernel(&self, _x: f64) -> f64 {
        f64::NAN
    }

    /// The derivative of the log density, which shortens the search for a quantile.
    fn slope(&self, _x: f64) -> f64 {
        f64::NAN
    }

    #[inline]
    fn log_density(&self, x: f64) -> f64 {
        let [low, high] = self.support();
        if x < low || x > high || x.is_infinite() || (self.is_discrete() && x.fract() != 0.0) {
            return f64::NEG_INFINITY;
        }
        self.log_density_inside(x)
    }

    #[inline]
    fn tails(&self, x: f64) -> Tails {
        let [low, high] = self.support();
        if x.is_nan() {
            [f64::NAN; 2]
        } else if x >= high {
            [1.0, 0.0]
        } else if x < low || (x == low && !self.is_discrete()) {
            [0.0, 1.0]
        } else {
            self.tails_inside(if self.is_discrete() { x.floor() } else { x })
        }
    }

    /// Both at once, for a distribution in which they share work.
    fn tails_and_log_density(&self, x: f64) -> (Tails, f64) {
        (self.tails_inside(x), self.log_density_inside(x))
    }

    /// The least value with at least the first of `tails` up to it.
    #[inline]
    fn quantile(&self, tails: Tails) -> f64 {
        match tails {
            [0.0, _] => self.support()[0],
            [_, 0.0] => self.support()[1],
            _ => self.quantile_inside(tails),
        }
    }

    /// These three replace arguments by answers. They spare a dynamic call for each value.
    fn log_densities(&self, values: &mut [f64]) {
        values.iter_mut().for_each(|x| *x = self.log_density(*x));
    }

    fn cdfs(&self, values: &mut [f64]) {
        values.iter_mut().for_each(|x| *x = self.tails(*x)[0]);
    }

    fn quantiles(&self, values: &mut [f64]) {
        values.iter_mut().for_each(|p| *p = self.quantile([*p, 1.0 - *p]));
    }

    /// The shortest interval that holds `level`, if there is one mode.
    fn densest(&self, level: f64) -> [f64; 2] {
        let mut search = DensestSearch::new(level, self.is_discrete());
        loop {
            let ends = search.wanted().map(|tails| self.quantile(tails));
            search.advance(Interval { ends, log_densities: ends.map(|x| self.log_density(x)) });
            if let Some(found) = search.found {
                return found;
            }
        }
    }

    /// The means of `max(x - X, 0)` and of `max(X - x, 0)`.
    fn excesses(&self, x: f64) -> [f64; 2] {
        let ([low, high], [below, above], gap) = (self.support(), self.tails(x), x - self.mean());
        let density = if low < x && x < high { self.log_density_inside(x).exp() } else { 0.0 };
        let moment = if density > 0.0 { density * self.stein_kernel(x) } else { 0.0 };
        [(moment + gap * below).max(0.0), (moment - gap * above).max(0.0)]
    }
}

fn swapped([first, second]: [f64; 2]) -> [f64; 2] {
    [second, first]
}

/// `power * log`, which is zero for a power of zero even where the logarithm is infinite.
fn times_log(power: f64, log: f64) -> f64 {
    if power == 0.0 { 0.0 } else { power * log }
}

/// The logarithm of the first of two numbers that sum to one.
#[inline]
fn log_share([share, rest]: Tails) -> f64 {
    // Near one, only `rest` knows what rounding took from `share`. This is quicker than `ln_1p`.
    let lost = ((1.0 - share) - rest) / share.max(0.5);
    share.ln() + lost
}
