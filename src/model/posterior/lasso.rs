//! Gibbs sampling for a Gaussian model under Laplace priors, when its rows are few.
//!
//! Each coefficient is Normal given a variance of its own (Park and Casella, 2008). Given those,
//! sigma moves with the coefficients integrated out, and then they are all drawn at once, through a
//! matrix of rows by rows (Bhattacharya, Chakraborty and Mallick, 2016). So it does not matter how
//! closely the columns can fit the rows.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::cholesky_in_place;
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Col, Mat, Par};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Posterior, PosteriorOptions, Source};
use crate::error::{Error, Result};
use crate::likelihood::LeastSquares;
use crate::mcmc::{Chain, Method, Options, Run, Sampler, sample_by};
use crate::model::{Model, Parameter, Shape};
use crate::runtime::{Job, Random};

const WARM_UP: usize = 150;
/// A standardised intercept of this variance is flat, to twelve digits.
const FLAT_VARIANCE: f64 = 1e12;
/// Sigma's steps are about this share of its stride, either way. That wastes none on small moves.
const STEP: f64 = 0.95;

#[derive(Clone, Copy)]
enum Spread {
    Variance(f64),
    LaplaceScale(f64),
}

struct Gibbs<'a> {
    posterior: &'a Posterior<'a>,
    /// Its target is less the fit at the priors' centres.
    rows: LeastSquares,
    /// For the intercept and each coefficient, with its centre.
    priors: Vec<(f64, Spread)>,
    sigma: Parameter,
}

/// One chain's matrices, each of rows by rows but the first.
struct Workspace {
    scaled: Mat<f64>,
    products: Mat<f64>,
    factors: [Mat<f64>; 2],
    memory: faer::dyn_stack::MemBuffer,
}

impl Model<'_> {
    /// Whether [`Self::sample_lasso`] takes it.
    pub fn is_lasso(&self) -> bool {
        let is_normal = |j: usize| {
            let prior = self.parameters[j].prior;
            let has_shape = matches!(prior.shape, Shape::Normal { .. } | Shape::Laplace { .. })
                || (j == 0 && matches!(prior.shape, Shape::Flat));
            prior.is_known() || (has_shape && prior.low.is_infinite() && prior.high.is_infinite())
        };
        self.kind.is_gaussian() && self.layout.linear().all(is_normal)
    }

    /// The run from `start`, and each draw's linear predictor at the origin.
    pub fn sample_lasso(
        &self,
        start: &[f64],
        (posterior, options): (&PosteriorOptions, Options),
        job: &Job,
    ) -> Result<(Run, Vec<f64>)> {
        let posterior = &self.posterior(start, posterior, job)?;
        let Source::Statistics(factored) = &posterior.source else {
            unreachable!("a Gaussian model has statistics")
        };
        let describe = |j: usize| match self.parameters[j] {
            Parameter { prior, .. } if prior.is_known() => (start[j], Spread::Variance(0.0)),
            Parameter { prior, unit, .. } => match prior.shape {
                Shape::Laplace { loc, scale } => (loc / unit, Spread::LaplaceScale(scale / unit)),
                Shape::Normal { loc, scale } => {
                    (loc / unit, Spread::Variance((scale / unit).powi(2)))
                }
                _ => (0.0, Spread::Variance(FLAT_VARIANCE)),
            },
        };
        let priors = Vec::from_iter(self.layout.linear().map(describe));
        let centres = self.for_likelihood(priors.iter().map(|&(centre, _)| centre).collect());
        let mut rows = factored.about(&centres);
        // The prior's intercept is at the origin, and the likelihood's is at the columns' shifts.
        let ones = rows.design.col(0).to_owned();
        for (mut column, gap) in rows.design.col_iter_mut().skip(1).zip(&self.gaps) {
            column += &ones * *gap;
        }
        let gibbs =
            Gibbs { posterior, rows, priors, sigma: self.parameters[self.layout.auxiliary(0)] };
        let first = Vec::from_iter(posterior.free.iter().map(|&j| start[j]));
        let warm_up = |chain: &mut Chain| {
            let mut workspace = gibbs.workspace();
            chain.stride = 0.3 * start[self.layout.auxiliary(0)].exp();
            for step in 0..WARM_UP {
                let accepted = gibbs.step(chain, &mut workspace, job)?;
                chain.stride *= ((accepted - 0.3) * 3.0 / (10.0 + step as f64).sqrt()).exp();
            }
            Ok(())
        };
        let run = sample_by(posterior, &first, &warm_up, &gibbs, options, job)?;
        let intercepts = run.points.chunks(first.len()).map(|point| posterior.at_origin(point));
        let intercepts = intercepts.collect();
        Ok((run, intercepts))
    }
}

/// Given a coefficient's distance from its centre. Its inverse is inverse Gaussian, and is drawn in
/// a form of Michael, Schucany and Haas's method that holds at a distance of zero too.
fn variance(gap: f64, scale: f64, random: &mut Random) -> f64 {
    let half = 0.5 * scale * random.sample::<f64, _>(StandardNormal).powi(2);
    let (larger, middle) = (scale * (gap + half + (half * (half + 2.0 * gap)).sqrt()), scale * gap);
    if random.random::<f64>() * (larger + middle) <= larger {
        larger
    } else {
        middle * middle / larger
    }
}

impl Gibbs<'_> {
    fn workspace(&self) -> Workspace {
        let (size, columns) = self.rows.design.shape();
        let needed = faer::linalg::cholesky::llt::factor::cholesky_in_place_scratch::<f64>(
            size,
            Par::Seq,
            Default::default(),
        );
        Workspace {
            scaled: Mat::zeros(size, columns),
            products: Mat::zeros(size, size),
            factors: [(); 2].map(|()| Mat::zeros(size, size)),
            memory: faer::dyn_stack::MemBuffer::new(needed),
        }
    }

    /// The negative log density of sigma given the variances. It leaves the Cholesky factor of the
    /// target's covariance in one of the `factors`.
    fn cost(&self, sigma: f64, workspace: &mut Workspace, which: usize) -> f64 {
        let (factor, limits, log) =
            (&mut workspace.factors[which], self.sigma.limits(), sigma.ln());
        if which == 1 && !(limits.low < log && log < limits.high) {
            return f64::INFINITY;
        }
        factor.copy_from(&workspace.products);
        (0..factor.nrows()).for_each(|i| factor[(i, i)] += sigma * sigma);
        let (stack, usual) = (MemStack::new(&mut workspace.memory), Default::default());
        if cholesky_in_place(factor.as_mut(), usual, Par::Seq, stack, Default::default()).is_err() {
            return f64::INFINITY;
        }
        let mut whitened = self.rows.target.clone();
        solve_lower_triangular_in_place(factor.as_ref(), whitened.as_mat_mut(), Par::Seq);
        let determinant: f64 = (0..factor.nrows()).map(|i| factor[(i, i)].ln()).sum();
        let LeastSquares { spare_rows, spare_square, .. } = self.rows;
        0.5 * (whitened.squared_norm_l2() + spare_square / (sigma * sigma))
            + determinant
            + (spare_rows + 1.0) * log
            + self.sigma.sampling_penalty(log)[0]
    }

    /// It gives one if sigma moved, and otherwise zero.
    fn step(&self, chain: &mut Chain, workspace: &mut Workspace, job: &Job) -> Result<f64> {
        let (LeastSquares { design, target, .. }, random) = (&self.rows, &mut chain.random);
        job.check()?;
        let mut point = self.posterior.expand(&chain.point, Vec::new());
        let sds = Col::from_fn(design.ncols(), |j| match self.priors[j] {
            (_, Spread::Variance(known)) => known.sqrt(),
            (centre, Spread::LaplaceScale(scale)) => {
                variance((point[j] - centre).abs(), scale, random).sqrt()
            }
        });
        for j in 0..design.ncols() {
            let pairs = workspace.scaled.col_as_slice_mut(j).iter_mut().zip(design.col_as_slice(j));
            pairs.for_each(|(scaled, value)| *scaled = value * sds[j]);
        }
        let (whole, scaled) = (BlockStructure::Rectangular, &workspace.scaled);
        let (lower, products) = (BlockStructure::TriangularLower, &mut workspace.products);
        matmul(
            products,
            lower,
            Accum::Replace,
            scaled,
            whole,
            scaled.transpose(),
            whole,
            1.0,
            Par::Seq,
        );

        let last = point.len() - 1;
        let (mut sigma, mut which) = (point[last].exp(), 0);
        let cost = self.cost(sigma, workspace, 0);
        if !self.sigma.prior.is_known() {
            let jitter = (1.0 - STEP * STEP).sqrt() * random.sample::<f64, _>(StandardNormal);
            let step = if random.random() { STEP } else { -STEP };
            let proposed = (sigma + chain.stride * (step + jitter)).abs();
            if random.random::<f64>().ln() < cost - self.cost(proposed, workspace, 1) {
                (sigma, which, point[last]) = (proposed, 1, proposed.ln());
            }
        }
        if which == 0 && !cost.is_finite() {
            return Err(Error::NotFinite);
        }

        // A draw from the prior, corrected by how far rows simulated from it miss the real ones.
        let mut normals =
            |size: usize| Col::<f64>::from_fn(size, |_| random.sample(StandardNormal));
        let (standard, factor) = (normals(design.ncols()), &workspace.factors[which]);
        let mut misses = target - &workspace.scaled * &standard - sigma * normals(design.nrows());
        solve_lower_triangular_in_place(factor.as_ref(), misses.as_mat_mut(), Par::Seq);
        solve_upper_triangular_in_place(factor.transpose(), misses.as_mat_mut(), Par::Seq);
        let standard = standard + workspace.scaled.transpose() * misses;
        for (j, &(centre, _)) in self.priors.iter().enumerate() {
            point[j] = centre + sds[j] * standard[j];
        }
        chain.point = self.posterior.free.iter().map(|&j| point[j]).collect();
        Ok(which as f64)
    }
}

impl Sampler for Gibbs<'_> {
    fn method(&self) -> Method {
        Method::Gibbs
    }

    fn thin(&self) -> usize {
        1
    }

    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()> {
        let mut workspace = self.workspace();
        for chain in chains {
            for _ in 0..draws {
                for _ in 0..thin {
                    self.step(chain, &mut workspace, job)?;
                }
                chain.tally.steps += thin;
                chain.tally.evaluations += thin;
                chain.tally.accepted += thin as f64;
                chain.keep();
                job.advance(1);
            }
        }
        Ok(())
    }
}
