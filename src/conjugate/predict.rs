//! The distributions of linear quantities: predictions, and the parameters themselves.

use pulp::Simd;

use super::components::{CENTRAL_TAIL, Components};
use super::mixtures::{Group, Mixtures};
use super::posterior::{Nodes, Posterior, Sigma};
use super::safe_norm;
use crate::data::Predictors;
use crate::error::Result;
use crate::linear_map::{LinearMap, Values};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{dot, widest};
use crate::runtime::Job;

/// The columns of probabilities whose first guesses are kept from one group of rows to the next.
const REMEMBERED: usize = 8;

/// For each row: `parameters * (1, x - origin) + offset + noise * sigma * (a standard Normal)`.
/// The leading one is there only if the parameters outnumber the columns.
pub struct Quantities<'a> {
    pub x: Predictors<'a>,
    pub origin: &'a [f64],
    pub offset: &'a [f64],
    /// Infinite for a row of which nothing is known.
    pub noise: &'a [f64],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    Cdf,
    LogDensity,
    Quantile,
    /// The ends of the shortest interval that holds this probability. The values are the two
    /// probabilities of the equal-tailed one.
    Densest(f64),
    /// The log density of a training row under the posterior of the others, or NaN if it needs a refit.
    LeftOut,
}

impl Posterior {
    /// Replaces `values`, of which each row has equally many, by the answers to `query` there.
    pub fn predict(
        &self,
        query: Query,
        rows: &Quantities<'_>,
        values: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let is_central = |p: &f64| (CENTRAL_TAIL..=1.0 - CENTRAL_TAIL).contains(p);
        let components = self.components(query == Query::Quantile && values.iter().all(is_central));
        let map = LinearMap::from_fn(
            1 + self.spectrum.size,
            self.base.len(),
            rows.origin,
            |function, i| match function.checked_sub(1) {
                Some(j) => self.basis[(i, j)] * components.sds[j],
                None => components.mean[i],
            },
        );
        let width = values.len() / rows.x.rows();
        job.begin("predicting", rows.x.rows());
        map.fill(&rows.x, values, job, |range, loadings, values| {
            let (offset, noise) = (&rows.offset[range.clone()], &rows.noise[range.clone()]);
            let given = if query == Query::LogDensity { values.to_vec() } else { Vec::new() };
            answer(query, components, &Block { loadings, offset, noise }, values, job)?;
            for (index, (found, x)) in values.iter_mut().zip(given).enumerate() {
                if found.is_nan() {
                    job.check()?;
                    *found = self.far_log_density(rows, range.start + index / width, x)?;
                }
            }
            Ok(())
        })
    }

    /// A far tail comes from sigmas beyond the nodes, so its density is integrated anew.
    fn far_log_density(&self, rows: &Quantities<'_>, row: usize, x: f64) -> Result<f64> {
        let centred = rows.origin.iter().enumerate().map(|(j, origin)| rows.x.get(row, j) - origin);
        let design: Vec<f64> =
            std::iter::repeat_n(1.0, self.base.len() - rows.origin.len()).chain(centred).collect();
        let loadings = self.basis.transpose() * faer::ColRef::from_slice(&design);
        let loadings: Vec<f64> = loadings.iter().copied().collect();
        let distance = x - rows.offset[row] - dot(&design, &self.base);
        let given_sigma = |sigma: f64| {
            let given = self.given(sigma, Nodes::Mode);
            let spreads = loadings.iter().zip(&given.normals.sds).map(|(loading, sd)| loading * sd);
            let sd = safe_norm(spreads.chain([rows.noise[row] * sigma]));
            let z = (distance - dot(&loadings, &given.normals.means)) / sd;
            let log_height = match &self.spectrum.student {
                Some(student) => {
                    let covariance = dot(&loadings, &given.covariances) / sd;
                    student.log_height(self.spectrum.intercept(student, sigma), z, covariance)
                }
                None => -0.5 * z * z,
            };
            log_height - sd.ln() - LOG_ROOT_TWO_PI
        };
        match &self.sigma {
            Sigma::Known(sigma) => Ok(given_sigma(*sigma)),
            Sigma::Unknown(posterior) => posterior.log_mean_of(given_sigma),
        }
    }
}

/// Some rows' means, then their loadings on the variables of the components.
struct Block<'a> {
    loadings: &'a [Values],
    offset: &'a [f64],
    noise: &'a [f64],
}

/// Every `stride`-th of `values`. Lanes beyond their end repeat the last.
#[inline(always)]
fn gather<S: Simd>(simd: S, values: &[f64], stride: usize) -> Group<S> {
    let (mut group, last) = (Group::zeros(simd), (values.len() - 1) / stride);
    for (lane, value) in group.values_mut().iter_mut().enumerate() {
        *value = values[lane.min(last) * stride];
    }
    group
}

#[inline(always)]
fn scatter<S: Simd>(group: Group<S>, values: &mut [f64], stride: usize) {
    for (value, found) in values.iter_mut().step_by(stride).zip(group.values()) {
        *value = *found;
    }
}

/// Where some rows' mixtures lie. A `unit` of zero is a known value, and of infinity an unknown one.
#[derive(Clone, Copy)]
struct Placement<S: Simd> {
    centre: Group<S>,
    unit: Group<S>,
}

impl<S: Simd> Placement<S> {
    /// Sets `mixtures` to those of the `group`-th rows. `loadings` is scratch space.
    #[inline(always)]
    fn of(
        simd: S,
        components: &Components,
        block: &Block<'_>,
        group: usize,
        loadings: &mut Vec<Group<S>>,
        mixtures: &mut Mixtures<S>,
    ) -> Self {
        let first = group * Group::<S>::WIDTH;
        let centre = Group::load_group(simd, &block.loadings[0], group)
            + gather(simd, &block.offset[first..], 1);
        let noise = gather(simd, &block.noise[first..], 1) * components.sigma;
        let mut unit = noise;
        loadings.clear();
        for values in &block.loadings[1..] {
            let loading = Group::load_group(simd, values, group);
            unit = unit.max(loading.abs());
            loadings.push(loading);
        }
        // Rows with no spread or no end to it get the noise's mixture, which their unit then scales.
        let zero = unit.constant(0.0);
        let inverse = unit.if_below(f64::MIN_POSITIVE, zero, unit.recip());
        for loading in loadings.iter_mut() {
            *loading = (*loading * inverse).unless_zero(inverse);
        }
        mixtures.set(components, loadings, inverse.if_equal(0.0, zero + 1.0, noise * inverse));
        Self { centre, unit }
    }

    /// A known value counts as `at_known` standard units from itself.
    #[inline(always)]
    fn standardised(self, x: Group<S>, at_known: f64) -> Group<S> {
        let distance = x - self.centre;
        let at_centre = self.unit.if_equal(0.0, x.constant(at_known), x.constant(0.0));
        x.abs().if_equal(f64::INFINITY, x, distance.if_equal(0.0, at_centre, distance / self.unit))
    }

    /// The quantile whose standardised value is `z`.
    #[inline(always)]
    fn quantile(self, probability: Group<S>, z: Group<S>) -> Group<S> {
        let side = probability - 0.5;
        let z = self.unit.if_equal(f64::INFINITY, side, z);
        let endless = side * f64::INFINITY;
        let z = probability.if_equal(0.0, endless, probability.if_equal(1.0, endless, z));
        self.centre + (z * self.unit).unless_zero(z).unless_zero(self.unit)
    }
}

#[pulp::with_simd(answer = widest())]
#[inline(always)]
fn answer_with<S: Simd>(
    simd: S,
    query: Query,
    components: &Components,
    block: &Block<'_>,
    values: &mut [f64],
    job: &Job,
) -> Result<()> {
    let (zero, width) = (Group::zeros(simd), values.len() / block.noise.len());
    let (mut mixtures, mut loadings, mut terms) = (Mixtures::new(), Vec::new(), Vec::new());
    // A row's mixture has nearly the shape of the noise's, whose quantiles are the first guesses.
    let mut noise_alone = Mixtures::new();
    noise_alone.set(components, &[], zero + 1.0);
    let mut guesses = [(zero - 1.0, zero); REMEMBERED];
    for (group, values) in values.chunks_mut(Group::<S>::WIDTH * width).enumerate() {
        let place = Placement::of(simd, components, block, group, &mut loadings, &mut mixtures);
        let mut ends = [zero; 2];
        for column in 0..width {
            job.check()?;
            let x = gather(simd, &values[column..], width);
            let found = match query {
                Query::Cdf => mixtures.cdf(place.standardised(x, f64::INFINITY)),
                Query::LogDensity => {
                    let log = mixtures.log_density(place.standardised(x, 0.0), &mut terms);
                    log.if_equal(f64::NEG_INFINITY, log, log - place.unit.ln())
                }
                Query::LeftOut => {
                    mixtures.left_out(place.standardised(x, 0.0), &mut terms) - place.unit.ln()
                }
                Query::Quantile | Query::Densest(_) => {
                    let inner = x.if_equal(0.0, zero + 0.5, x.if_equal(1.0, zero + 0.5, x));
                    let (known, guess) = &mut guesses[column % REMEMBERED];
                    if known.values() != inner.values() {
                        let rough = ((inner * (-inner + 1.0) * 4.0).ln().abs() * 1.7).sqrt();
                        (*known, *guess) = (
                            inner,
                            noise_alone.quantile(inner, inner.if_below(0.5, -rough, rough)),
                        );
                    }
                    let likeliest = components.likeliest;
                    let scale = noise_alone.inverse_sd(likeliest) / mixtures.inverse_sd(likeliest);
                    ends[column % 2] = mixtures.quantile(inner, *guess * scale);
                    place.quantile(x, ends[column % 2])
                }
            };
            scatter(found, &mut values[column..], width);
        }
        if let Query::Densest(level) = query {
            let [low, high] = mixtures.densest(level, ends);
            scatter(place.quantile(zero + 0.25, low), values, 2);
            scatter(place.quantile(zero + 0.75, high), &mut values[1..], 2);
        }
    }
    Ok(())
}
