//! Noise with a scale and heavy tails, whose likelihood has several maxima and may be unbounded.
//!
//! The two auxiliaries are sigma, and degrees of freedom whose limit is the Gaussian family.

use serde::{Deserialize, Serialize};

use super::losses::Scales;
use super::query::SampleQuery;
use super::standardised::TOLERANCE;
use super::{
    Estimate, Query, Regression, SAMPLED_ROWS, Source, Specification, StandardisedModel,
    power_of_two,
};
use crate::data::{Linear, Rows};
use crate::error::{Refusal, Result};
use crate::family::{Kind, Name};
use crate::layout::Layout;
use crate::model::{Joint, Prior};
use crate::numeric::Double;
use crate::numeric::quantile;
use crate::runtime::Job;
use crate::statistics::accumulate;

const MIN_DF: f64 = 0.05;
const MAX_DF: f64 = 1e7;
/// With this many degrees of freedom, the noise is Gaussian to the last digit.
const GAUSSIAN_DF: f64 = 1e30;
/// A row is remote if a predictor is this many of its upper-quartile distances from its median.
const REMOTE: f64 = 4.0;

struct Search<'a> {
    regression: Regression<'a>,
    model: StandardisedModel,
    scales: Scales,
    /// Whether there are rows enough for a fit that ignores the priors.
    has_spare_rows: bool,
    first_df: f64,
    starts: Vec<Vec<f64>>,
}

impl<'a> Regression<'a> {
    fn heavy_tailed_search(&self) -> Result<Search<'a>> {
        let (scales, rough) = (self.scales()?, self.rough_coefficients()?);
        let scale = match &rough {
            Some(coefficients) => self.noise_about(coefficients, &scales)?,
            None => scales.spread.max(scales.resolution),
        };
        let (unit, priors) = (power_of_two(scale), self.auxiliary_priors());
        let sigma = (priors[0].within(scales.resolution, f64::INFINITY), unit);
        let df = (priors[1].within(self.min_df()?, MAX_DF), 1.0);
        let model = self.standardise(self.kind(), &[sigma, df], unit, scales.centre)?;
        let first_df = self.choice().auxiliaries()[1].starts[0];
        let mut starts = Vec::from_iter(
            rough.iter().map(|coefficients| model.values_of(coefficients, &[scale, first_df])),
        );
        if rough.is_none() || self.specification.has_priors() {
            let auxiliaries = [scales.spread.max(scale), first_df];
            starts.push(model.values_of(&self.intercept_only(scales.centre), &auxiliaries));
        }
        Ok(Search {
            regression: *self,
            model,
            scales,
            has_spare_rows: rough.is_some(),
            first_df,
            starts,
        })
    }

    /// The model, and every start that may lead to a mode of its own.
    pub(super) fn heavy_tailed_starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        let search = self.heavy_tailed_search()?;
        let first = self.newton(&search.model, &search.starts[0], 0.1)?;
        if search.collapses(&first)? {
            return Err(Refusal::PosteriorCollapses.into());
        }
        let mut starts = vec![search.starts[0].clone()];
        let others = [
            search.starts[1..].to_vec(),
            search.central_starts()?,
            search.outlying_starts(&first)?,
        ];
        for start in others.concat() {
            // Rounded responses always allow such spikes at a tiny df, but they say nothing of the noise.
            if !search.collapses(&self.newton(&search.model, &start, 1.0)?)? {
                starts.push(start);
            }
        }
        Ok((search.model, starts))
    }

    pub(super) fn maximise_heavy_tailed(&self) -> Result<Estimate> {
        let search = self.heavy_tailed_search()?;
        let (model, is_small) = (&search.model, self.rows() <= SAMPLED_ROWS as f64);
        let df = model.layout().auxiliary(1);
        let mut found = self.best_from(model, &search.starts)?;
        for start in search.central_starts()? {
            // Among many rows, a start that will end ahead is nearly always ahead already.
            let with_found_noise =
                model.values_of(&model.coefficients(&start), found.auxiliaries());
            if is_small
                || self.cost(model, &start)?.min(self.cost(model, &with_found_noise)?)
                    < found.cost()
            {
                found = Estimate::lowest([found, self.newton(model, &start, TOLERANCE)?]);
            }
        }
        if search.has_spare_rows && is_small {
            for start in search.outlying_starts(&found)? {
                let other = self.newton(model, &start, TOLERANCE)?;
                let is_spike =
                    other.values[df] <= model.parameters[df].prior.low || search.vanishes(&other);
                if other.converged() && !is_spike {
                    found = Estimate::lowest([found, other]);
                }
            }
        }
        if self.specification.priors[df].is_absent() {
            let limit = model.with_priors([(df, Prior::known(GAUSSIAN_DF))]);
            let coefficients =
                if search.has_spare_rows { self.least_squares()? } else { found.coefficients() };
            let sigma = self.statistics.residual_norm(&coefficients) / self.weight().sqrt();
            let gaussian = self.newton(
                &limit,
                &limit.values_of(&coefficients, &[sigma, GAUSSIAN_DF]),
                TOLERANCE,
            )?;
            found = self.unless_limit_does_as_well(found, gaussian);
        }
        if search.vanishes(&found) { Err(Refusal::LikelihoodUnbounded.into()) } else { Ok(found) }
    }

    /// A fit through k of n rows has unbounded likelihood as sigma shrinks, if df < k / (n - k).
    fn min_df(&self) -> Result<f64> {
        if self.rows() <= self.rank() || !self.auxiliary_priors().iter().all(Prior::is_absent) {
            return Ok(MIN_DF);
        }
        let heaviest = match self.specification.has_weights {
            true => self.ask(&Query::LargestWeights(self.rank() as usize))?.iter().sum(),
            false => self.rank(),
        };
        Ok((2.0 * heaviest / (self.weight() - heaviest).max(1e-300)).clamp(MIN_DF, MAX_DF / 2.0))
    }

    /// A fit that ignores the priors and wild responses, if there are rows enough for one.
    fn rough_coefficients(&self) -> Result<Option<Linear>> {
        let (columns, linear) = (self.layout().columns(), self.linear());
        if self.rows() <= f64::from(self.has_intercept()) + columns as f64 {
            return Ok(None);
        }
        let mut flat = flat(self.has_intercept(), columns);
        let is_free =
            |&column: &usize| !self.specification.priors[linear.coefficient(column)].is_known();
        let kept = self.regress(&Vec::from_iter((0..columns).filter(is_free)))?.kept;
        for j in linear.coefficients().filter(|&j| !kept.contains(&linear.column(j))) {
            flat.priors[j] = Prior::known(0.0);
        }
        let regression = Regression { specification: &flat, ..*self };
        regression.resistant_coefficients(&regression.scales()?).map(Some)
    }
}

/// A linear model with no priors.
fn flat(intercept: bool, columns: usize) -> Specification {
    let layout = Layout::of(Kind::gaussian(), columns);
    let mut priors = vec![Prior::ABSENT; layout.size()];
    if !intercept {
        priors[layout.only().intercept()] = Prior::known(0.0);
    }
    Specification {
        choice: Name::Gaussian.usual(),
        intercept,
        columns,
        priors,
        origin: (!intercept).then(|| vec![0.0; columns]),
        joint: Joint::Independent,
        has_weights: false,
        has_offset: false,
        has_trials: false,
    }
}

impl Search<'_> {
    fn vanishes(&self, found: &Estimate) -> bool {
        let Scales { resolution, spread, .. } = self.scales;
        let least = 1e3 * resolution + if found.converged() { 0.0 } else { 1e-8 * spread };
        !self.regression.auxiliary_priors()[0].is_known() && found.auxiliaries()[0] <= least
    }

    /// Whether sigma vanishes on a fit through more rows than the coefficients alone allow.
    fn collapses(&self, found: &Estimate) -> Result<bool> {
        if !self.vanishes(found) {
            return Ok(false);
        }
        let sizes = self.regression.residual_sizes(&found.coefficients())?;
        let through = sizes.partition_point(|&size| size <= 1e3 * found.auxiliaries()[0]);
        Ok(through as f64 * self.regression.rows() / sizes.len() as f64
            > self.regression.rank() + 1.0)
    }

    fn fits(&self, outlying_from: Option<Linear>) -> Result<Vec<Linear>> {
        let regression = self.regression;
        let subsets = Subsets {
            intercept: regression.has_intercept(),
            rows: regression.rows() as usize,
            min_rows: 2 * regression.rank() as usize,
            outlying_from,
        };
        let found = regression
            .source
            .ask(&Query::OfSample(SampleQuery::RoughFits(subsets)), regression.job)?;
        Ok(found
            .chunks(regression.layout().linear().len())
            .map(|values| regression.linear().read(values))
            .collect())
    }

    /// On a fit through the rows that are not remote, which can pull any fit to themselves.
    fn central_starts(&self) -> Result<Vec<Vec<f64>>> {
        let start = |coefficients: &Linear| {
            let sigma = self.regression.noise_about(coefficients, &self.scales)?;
            Ok(self.model.values_of(coefficients, &[sigma, self.first_df]))
        };
        self.fits(None)?.iter().map(start).collect()
    }

    /// On fits through the rows that `found` treats as outliers.
    fn outlying_starts(&self, found: &Estimate) -> Result<Vec<Vec<f64>>> {
        let start = |coefficients: &Linear| {
            let sizes = self.regression.residual_sizes(coefficients)?;
            Ok(self.model.values_of(
                coefficients,
                &[sizes[sizes.len() / 3].max(1e-3 * self.model.unit()), 1.0],
            ))
        };
        self.fits(Some(found.coefficients()))?.iter().map(start).collect()
    }
}

/// Which parts of a sample get a rough fit of their own.
#[derive(Serialize, Deserialize)]
pub struct Subsets {
    intercept: bool,
    /// How many rows the model has, and how many a fit needs.
    rows: usize,
    min_rows: usize,
    /// The halves furthest above this fit, below it and from it. Otherwise, all but
    /// the remote rows.
    outlying_from: Option<Linear>,
}

impl Subsets {
    fn of(&self, sample: &Rows<'_>, job: &Job) -> Result<Vec<Vec<usize>>> {
        let mut all: Vec<usize> = (0..sample.count()).collect();
        let Some(coefficients) = &self.outlying_from else {
            for column in 0..sample.predictors() {
                let mut values: Vec<f64> =
                    (0..sample.count()).map(|row| sample.x.get(row, column)).collect();
                let median = quantile(&mut values, 0.5);
                values.iter_mut().for_each(|value| *value = (*value - median).abs());
                let usual = quantile(&mut values, 0.75);
                all.retain(|&row| {
                    usual == 0.0 || (sample.x.get(row, column) - median).abs() <= REMOTE * usual
                });
            }
            return Ok(if all.len() == self.rows { Vec::new() } else { vec![all] });
        };
        let mut excess = vec![0.0; sample.count()];
        coefficients.evaluate(&sample.x, sample.offset, Some(sample.y), &mut excess, job)?;
        let half = |key: fn(f64) -> f64| {
            let mut order = all.clone();
            order.sort_by(|&a, &b| key(excess[a]).total_cmp(&key(excess[b])));
            let mut half = order.split_off(sample.count() / 2);
            half.sort_unstable();
            half
        };
        Ok(vec![half(|excess| excess), half(|excess| -excess), half(f64::abs)])
    }

    pub(super) fn fits(&self, sample: &Rows<'_>, job: &Job) -> Result<Vec<Double>> {
        let (specification, mut found) = (&flat(self.intercept, sample.predictors()), Vec::new());
        for subset in
            self.of(sample, job)?.iter().filter(|subset| subset.len() >= self.min_rows.max(1))
        {
            let rows = sample.take(subset);
            let statistics = &accumulate(&rows.view(), self.intercept, job)?.statistics;
            let regression =
                Regression { specification, statistics, source: &Source::of(rows.view()), job };
            if let Some(coefficients) = regression.rough_coefficients()? {
                found.extend(specification.layout().join(
                    coefficients.constant,
                    &coefficients.coef,
                    &[],
                ));
            }
        }
        Ok(found)
    }
}
