//! Gibbs sampling for a Gaussian model under Laplace priors or the horseshoe, when its rows are few.
//!
//! Each coefficient is Normal given a scale of its own (Park and Casella, 2008). Given those, sigma and
//! any shared scale move with the coefficients integrated out. Then they are all drawn at once, through
//! a matrix of rows by rows (Bhattacharya, Chakraborty and Mallick, 2016). So it does not matter how
//! alike the columns are, or how closely they can fit the rows.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Col, Mat, Par};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::local_scales::{horseshoe_inverse, laplace_variance};
use super::shrinkage::{global_cost, slab_cost};
use super::{Posterior, PosteriorOptions, Source};
use crate::density::LogDensity;
use crate::error::{Error, Result};
use crate::likelihood::LeastSquares;
use crate::mcmc::{Chain, Method, Options, Run, Sampler, sample_by};
use crate::model::{Model, Parameter, Shape};
use crate::runtime::{Job, Random};

const WARM_UP: usize = 150;
/// A standardised intercept of this variance is flat, to twelve digits.
const FLAT_VARIANCE: f64 = 1e12;
/// Of the logarithms of a horseshoe's shared scale and slab.
const LOG_STRIDE: f64 = 0.6;

#[derive(Clone, Copy)]
enum Spread {
    Variance(f64),
    LaplaceScale(f64),
    /// The precisions that the local scale and the slab would give, if all the scales were one.
    Horseshoe([f64; 2]),
}

/// Its variables are the model's free ones. Any horseshoe adds the inverse square of a local scale for
/// each of the `priors`, and then the logarithms of its shared scale times sigma, and of its slab.
struct Gibbs<'a> {
    posterior: &'a Posterior<'a>,
    /// Its target is less the fit at the priors' centres.
    rows: LeastSquares,
    /// For the intercept and each coefficient, with its centre.
    priors: Vec<(f64, Spread)>,
    sigma: Parameter,
    has_horseshoe: bool,
}

/// The target's distribution, given the priors' sds.
struct Marginal {
    sds: Vec<f64>,
    /// The design times those, and its rows' products.
    scaled: Mat<f64>,
    products: Mat<f64>,
    /// Of the covariance, at some sigma.
    factor: Mat<f64>,
}

/// The current one, and room for a proposal.
type Workspace = [Marginal; 2];

impl Model<'_> {
    /// Whether [`Self::sample_by_gibbs`] takes it.
    pub fn suits_gibbs(&self) -> bool {
        let is_normal = |j: usize| {
            let prior = self.parameters[j].prior;
            let has_shape = match prior.shape {
                Shape::Normal { .. } | Shape::Laplace { .. } | Shape::Horseshoe { .. } => true,
                Shape::Flat => j == 0,
                _ => false,
            };
            prior.is_known() || (has_shape && prior.low.is_infinite() && prior.high.is_infinite())
        };
        self.kind.is_gaussian() && self.layout.linear().all(is_normal)
    }

    /// The run from `start`, and each draw's linear predictor at the origin.
    pub fn sample_by_gibbs(
        &self,
        start: &[f64],
        (posterior, options): (&PosteriorOptions, Options),
        job: &Job,
    ) -> Result<(Run, Vec<f64>)> {
        let posterior = &self.posterior(start, posterior, job)?;
        let (gibbs, log_sigma) = (&Gibbs::new(posterior), start[self.layout.auxiliary(0)]);
        let mut first = Vec::from_iter(posterior.free.iter().map(|&j| start[j]));
        if gibbs.has_horseshoe {
            first.extend(gibbs.priors.iter().map(|_| 1.0).chain([log_sigma, 0.0]));
        }
        let warm_up = |chain: &mut Chain| {
            let mut workspace = gibbs.workspace();
            chain.stride = 0.3 * log_sigma.exp();
            for step in 0..WARM_UP * gibbs.thin().pow(3) {
                let moved = f64::from(gibbs.step(chain, &mut workspace, job)?);
                chain.stride *= ((moved - 0.3) * 3.0 / (10.0 + step as f64).sqrt()).exp();
            }
            Ok(())
        };
        let run = sample_by(gibbs, &first, &warm_up, gibbs, options, job)?;
        let free = run.points.chunks(first.len()).map(|point| &point[..gibbs.reported()]);
        let intercepts = free.map(|point| posterior.at_origin(point)).collect();
        Ok((run, intercepts))
    }
}

impl<'a> Gibbs<'a> {
    fn new(posterior: &'a Posterior<'a>) -> Self {
        let (Posterior { model, template, .. }, Source::Statistics(factored)) =
            (posterior, &posterior.source)
        else {
            unreachable!("a Gaussian model has statistics")
        };
        let sigma = model.parameters[model.layout.auxiliary(0)];
        let describe = |j: usize| {
            let Parameter { prior, unit, .. } = model.parameters[j];
            match prior.shape {
                _ if prior.is_known() => (template[j], Spread::Variance(0.0)),
                Shape::Laplace { loc, scale } => (loc / unit, Spread::LaplaceScale(scale / unit)),
                Shape::Normal { loc, scale } => {
                    (loc / unit, Spread::Variance((scale / unit).powi(2)))
                }
                Shape::Horseshoe { scale, slab } => (
                    0.0,
                    Spread::Horseshoe([scale * sigma.unit, slab].map(|sd| (unit / sd).powi(2))),
                ),
                _ => (0.0, Spread::Variance(FLAT_VARIANCE)),
            }
        };
        let priors = Vec::from_iter(model.layout.linear().map(describe));
        let centres = model.for_likelihood(priors.iter().map(|&(centre, _)| centre).collect());
        let mut rows = factored.about(&centres);
        // The prior's intercept is at the origin, and the likelihood's is at the columns' shifts.
        let ones = rows.design.col(0).to_owned();
        for (mut column, gap) in rows.design.col_iter_mut().skip(1).zip(&model.gaps) {
            column += &ones * *gap;
        }
        let has_horseshoe = priors.iter().any(|(_, own)| matches!(own, Spread::Horseshoe(_)));
        Self { posterior, rows, priors, sigma, has_horseshoe }
    }

    fn workspace(&self) -> Workspace {
        let (size, columns) = self.rows.design.shape();
        [(); 2].map(|()| Marginal {
            sds: vec![0.0; columns],
            scaled: Mat::zeros(size, columns),
            products: Mat::zeros(size, size),
            factor: Mat::zeros(size, size),
        })
    }

    /// For each coefficient that has a horseshoe: its position, and the two parts of its precision at
    /// a local scale of one. The `scales` end with the two logarithms.
    fn horseshoes(&self, scales: &[f64]) -> impl Iterator<Item = (usize, [f64; 2])> + use<'_> {
        let [shared, slab] = scales.last_chunk().unwrap_or(&[0.0; 2]).map(|log| (-2.0 * log).exp());
        self.priors.iter().enumerate().filter_map(move |(j, (_, own))| match own {
            Spread::Horseshoe([a, b]) => Some((j, [a * shared, b * slab])),
            _ => None,
        })
    }

    /// Completes a `marginal` that has the sds of all but the horseshoes.
    fn fill(&self, marginal: &mut Marginal, scales: &[f64]) {
        let Marginal { sds, scaled, products, .. } = marginal;
        for (j, [local, slab]) in self.horseshoes(scales) {
            sds[j] = (scales[j] * local + slab).sqrt().recip();
        }
        for (j, sd) in sds.iter().enumerate() {
            let pairs = scaled.col_as_slice_mut(j).iter_mut().zip(self.rows.design.col_as_slice(j));
            pairs.for_each(|(scaled, value)| *scaled = value * sd);
        }
        let (whole, lower) = (BlockStructure::Rectangular, BlockStructure::TriangularLower);
        let (left, right) = (scaled.as_ref(), scaled.transpose());
        matmul(products, lower, Accum::Replace, left, whole, right, whole, 1.0, Par::Seq);
    }

    /// The negative log density of sigma and of any shared scale's logarithm. It writes the `factor`.
    fn cost(&self, products: &Mat<f64>, factor: &mut Mat<f64>, sigma: f64, scales: &[f64]) -> f64 {
        let (size, log) = (factor.nrows(), sigma.ln());
        factor.copy_from(products);
        (0..size).for_each(|i| factor[(i, i)] += sigma * sigma);
        let needed = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let (mut memory, usual) = (MemBuffer::new(needed), Default::default());
        let stack = MemStack::new(&mut memory);
        if cholesky_in_place(factor.as_mut(), usual, Par::Seq, stack, Default::default()).is_err() {
            return f64::INFINITY;
        }
        let mut whitened = self.rows.target.clone();
        solve_lower_triangular_in_place(factor.as_ref(), whitened.as_mat_mut(), Par::Seq);
        let LeastSquares { spare_rows, spare_square, .. } = self.rows;
        0.5 * (whitened.squared_norm_l2() + spare_square / (sigma * sigma))
            + (0..size).map(|i| factor[(i, i)].ln()).sum::<f64>()
            + (spare_rows + 1.0) * log
            + self.sigma.sampling_penalty(log)[0]
            + scales.last_chunk().map_or(0.0, |[shared, _]| global_cost(shared - log)[0])
    }

    /// Moves a horseshoe's local scales and its slab, given the coefficients.
    fn move_scales(&self, coef: &[f64], scales: &mut [f64], random: &mut Random) {
        for (j, precisions) in self.horseshoes(scales) {
            scales[j] = horseshoe_inverse(scales[j], coef[j], precisions, random);
        }
        let (last, step) = (scales.len() - 1, LOG_STRIDE * step(random));
        let (mut gain, factor) = (
            slab_cost(scales[last])[0] - slab_cost(scales[last] + step)[0],
            (-2.0 * step).exp_m1(),
        );
        for (j, [local, slab]) in self.horseshoes(scales) {
            let (rise, precision) = (factor * slab, scales[j] * local + slab);
            gain += 0.5 * ((rise / precision).ln_1p() - rise * coef[j] * coef[j]);
        }
        scales[last] += if accepts(gain, random) { step } else { 0.0 };
    }

    /// Whether sigma moved.
    fn step(&self, chain: &mut Chain, [current, other]: &mut Workspace, job: &Job) -> Result<bool> {
        job.check()?;
        let (random, (free, scales)) =
            (&mut chain.random, chain.point.split_at_mut(self.reported()));
        let mut point = self.posterior.expand(free, Vec::new());
        for (j, &(centre, spread)) in self.priors.iter().enumerate() {
            current.sds[j] = match spread {
                Spread::Variance(known) => known.sqrt(),
                Spread::LaplaceScale(scale) => {
                    laplace_variance((point[j] - centre).abs(), scale, random).sqrt()
                }
                Spread::Horseshoe(_) => 0.0,
            };
        }
        if self.has_horseshoe {
            self.move_scales(&point, scales, random);
        }
        self.fill(current, scales);
        let (last, limits) = (point.len() - 1, self.sigma.limits());
        let mut sigma = point[last].exp();
        let mut cost = self.cost(&current.products, &mut current.factor, sigma, scales);
        if self.has_horseshoe {
            let mut proposed = scales.to_vec();
            proposed[scales.len() - 2] += LOG_STRIDE * step(random);
            other.sds.clone_from(&current.sds);
            self.fill(other, &proposed);
            let there = self.cost(&other.products, &mut other.factor, sigma, &proposed);
            if accepts(cost - there, random) {
                std::mem::swap(current, other);
                scales.copy_from_slice(&proposed);
                cost = there;
            }
        }
        // Where the columns can fit every row, the density is level down to a sigma of zero.
        let proposed = (sigma + chain.stride * step(random)).abs();
        let moves = (limits.low..limits.high).contains(&proposed.ln())
            && accepts(
                cost - self.cost(&current.products, &mut other.factor, proposed, scales),
                random,
            );
        if moves {
            std::mem::swap(&mut current.factor, &mut other.factor);
            (sigma, point[last]) = (proposed, proposed.ln());
        } else if !cost.is_finite() {
            return Err(Error::NotFinite);
        }
        for (j, standard) in self.draw(current, sigma, random).iter().enumerate() {
            point[j] = self.priors[j].0 + current.sds[j] * standard;
        }
        free.iter_mut().zip(&self.posterior.free).for_each(|(own, &j)| *own = point[j]);
        Ok(moves)
    }

    /// The coefficients, in their priors' sds. It is a draw from the prior, corrected by how far rows
    /// simulated from it miss the real ones.
    fn draw(
        &self,
        Marginal { scaled, factor, .. }: &Marginal,
        sigma: f64,
        random: &mut Random,
    ) -> Col<f64> {
        let mut normals =
            |size: usize| Col::<f64>::from_fn(size, |_| random.sample(StandardNormal));
        let standard = normals(scaled.ncols());
        let mut misses = &self.rows.target - scaled * &standard - sigma * normals(scaled.nrows());
        solve_lower_triangular_in_place(factor.as_ref(), misses.as_mat_mut(), Par::Seq);
        solve_upper_triangular_in_place(factor.transpose(), misses.as_mat_mut(), Par::Seq);
        standard + scaled.transpose() * misses
    }
}

/// About one, either way, so that none is wasted on a small move.
fn step(random: &mut Random) -> f64 {
    0.3 * random.sample::<f64, _>(StandardNormal) + if random.random() { 0.95 } else { -0.95 }
}

fn accepts(log_ratio: f64, random: &mut Random) -> bool {
    random.random::<f64>().ln() < log_ratio
}

/// Only so that the draws can be reported and judged.
impl LogDensity for Gibbs<'_> {
    fn dimension(&self) -> usize {
        self.reported() + if self.has_horseshoe { self.priors.len() + 2 } else { 0 }
    }

    fn reported(&self) -> usize {
        self.posterior.free.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let free = points.chunks(self.dimension()).flat_map(|point| &point[..self.reported()]);
        self.posterior.at_each(&Vec::from_iter(free.copied()), job)
    }

    fn with_gradient(&self, _: &[f64], _: &Job) -> Result<(f64, Vec<f64>)> {
        unreachable!("Gibbs sampling needs none")
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        self.posterior.report(&point[..self.reported()])
    }
}

impl Sampler for Gibbs<'_> {
    fn method(&self) -> Method {
        Method::Gibbs
    }

    fn thin(&self) -> usize {
        if self.has_horseshoe { 2 } else { 1 }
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
