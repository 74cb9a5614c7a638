//! Maximum likelihood and posterior modes: where each kind of family starts, and its limiting cases.

use super::query::SampleQuery;
use super::standardised::TOLERANCE;
use super::{
    Estimate, LossChoice, Query, Regression, Schedule, Source, Specification, StandardisedModel,
    first_non_zero, power_of_two,
};
use crate::data::Linear;
use crate::error::{Error, Refusal, Result};
use crate::family::{Choice, Given, Kind, Name, Start, Support, UpperTail, WIDTH, component};
use crate::model::Prior;
use crate::statistics::{MAX_SIDE, accumulate};

/// An auxiliary must gain this much log-likelihood over its limit.
const MIN_GAIN: f64 = 1e-7;
/// Further from the minimum than this many standard errors, an estimate does not have its errors.
const NEAR_ENOUGH: f64 = 0.1;

/// In standard errors of one row. The step of this length is still taken.
const ROUGH_PILOT: f64 = 1e-2;
/// A search may begin on one in so many rows, if that gives enough in all and for each parameter.
const ROWS_FOR_EACH_SAMPLED: usize = 64;
const MIN_SAMPLE: usize = 2048;
const MIN_SAMPLE_FOR_EACH: usize = 100;

/// An estimate with all that is reported of it.
pub struct Fit {
    pub estimate: Estimate,
    /// With any that is at its limit as zero or infinity.
    pub auxiliaries: Vec<f64>,
    /// Which of those a bound holds.
    pub held: Vec<bool>,
    /// Whether sigma vanishes because the fit passes through every row.
    pub interpolates: bool,
    pub is_near_minimum: bool,
    /// NaN for a loss, as is the log-likelihood of a mean for each row.
    pub log_likelihood: f64,
    pub saturated: f64,
}

impl Regression<'_> {
    /// The minimum of a loss or, with none, the mode. A `tentative` search that may be running off
    /// to infinity gives `None`, where another would be refused.
    pub fn fit(
        &self,
        loss: Option<LossChoice>,
        schedule: Option<Schedule>,
        tentative: bool,
    ) -> Result<Option<Fit>> {
        if self.is_wide() {
            let is_too_wide = self.layout().linear().len() > 1 + MAX_SIDE;
            if loss.is_none() && schedule.is_none() && self.suits_wide_solver() {
                self.refuse_separation_by_flat()?;
                let found = self.minimise(None)?;
                if found.converged() || is_too_wide {
                    return self.report(found, true).map(Some);
                }
            }
            let statistics = &self.whole_statistics()?;
            return Regression { statistics, ..*self }.fit(loss, schedule, tentative);
        }
        let estimate = match schedule {
            Some(schedule) if loss == Some(LossChoice::SQUARES) => {
                self.descend_squares(schedule)?
            }
            _ => {
                let found = self.minimise(loss)?;
                if tentative && self.kind().can_separate() && !found.converged() {
                    return Ok(None);
                }
                self.refuse_separation(&found)?;
                match schedule {
                    Some(schedule) => self.descend_to(found, loss, schedule)?,
                    None => found,
                }
            }
        };
        self.report(estimate, loss.is_none()).map(Some)
    }

    fn minimise(&self, loss: Option<LossChoice>) -> Result<Estimate> {
        self.refuse_one_side()?;
        match loss {
            Some(loss) => self.minimise_loss(loss),
            None if self.choice().family == Name::Gaussian
                || self.choice().classes > 0
                || self.choice().varied != 0 =>
            {
                let (model, starts) = self.starts()?;
                self.best_from(&model, &starts)
            }
            None if self.choice().link().is_identity() => self.maximise_heavy_tailed(),
            None => self.maximise_linked(),
        }
    }

    /// The estimate, with costs that are whole negative log-likelihoods.
    fn report(&self, mut estimate: Estimate, is_likelihood: bool) -> Result<Fit> {
        let (model, layout) = (&estimate.model, estimate.model.layout());
        let mut auxiliaries = estimate.auxiliaries().to_vec();
        let own = &model.parameters[layout.auxiliaries()];
        let mut held: Vec<bool> = own
            .iter()
            .zip(&auxiliaries)
            .map(|(one, &value)| {
                !one.prior.is_known() && [one.prior.low, one.prior.high].contains(&value)
            })
            .collect();
        let interpolates = model.kind.is_gaussian()
            && self.rows() <= self.rank()
            && estimate.converged()
            && held[0]
            && self.auxiliary_priors()[0].low < auxiliaries[0];
        let is_near_minimum =
            estimate.converged() || estimate.distance <= self.scaled(model, NEAR_ENOUGH);
        let (mut log_likelihood, mut saturated) = (f64::NAN, f64::NAN);
        if is_likelihood {
            let declared = self.choice().auxiliaries();
            let is_limit = |j: usize| {
                own.get(j).is_none_or(|one| {
                    one.prior.is_known() && !self.auxiliary_priors()[j].is_known()
                })
            };
            auxiliaries = (0..declared.len())
                .map(|j| match &declared[j].limit {
                    Some(limit) if is_limit(j) => limit.value,
                    // The simpler family may be at a limit of its own.
                    _ => auxiliaries.get(j).copied().unwrap_or(0.0),
                })
                .collect();
            held.extend(declared[own.len()..].iter().map(|one| one.limit.is_none()));
            let constant;
            [constant, saturated] = self.constants(&auxiliaries)?;
            let cost = match self.specification.has_priors() {
                true if self.is_wide() => self.likelihood_cost(&estimate),
                true => self.cost(&model.without_priors(), &estimate.values)?,
                false => estimate.cost(),
            };
            log_likelihood = constant - cost * self.rows();
            estimate.history.iter_mut().for_each(|cost| *cost -= constant / self.rows());
        }
        Ok(Fit {
            estimate,
            auxiliaries,
            held,
            interpolates,
            is_near_minimum,
            log_likelihood,
            saturated,
        })
    }

    /// What [`Query::Constants`] gives, without a pass where that can be foreseen.
    pub(super) fn constants(&self, auxiliaries: &[f64]) -> Result<[f64; 2]> {
        let choice = self.choice();
        if choice.link().is_identity() && choice.is_plain() {
            let family = component(choice, auxiliaries);
            let loss = family.loss(Given::at(&[0.0; WIDTH]))[0];
            let (count, precisions) = match self.kind().has_precisions() {
                true => (self.rows(), 0.5 * self.statistics.totals.log_weight),
                false => (self.weight(), 0.0),
            };
            let constant = count * family.constant(0.0, 1.0) + precisions;
            return Ok([constant, constant - count * loss]);
        }
        if (choice.declaration().support == Support::Successes && !self.specification.has_trials)
            || choice.classes > 0
        {
            return Ok([0.0; 2]);
        }
        let found = self.ask(&Query::Constants { choice, auxiliaries: auxiliaries.to_vec() })?;
        Ok([found[0], found[1]])
    }

    /// The cost of each of some fits, as a solver's history has it.
    pub fn costs(
        &self,
        loss: Option<LossChoice>,
        fits: &[Linear],
        auxiliaries: &[f64],
    ) -> Result<Vec<f64>> {
        let (model, constant) = match loss {
            Some(loss) => (self.loss_model(loss)?, 0.0),
            None => {
                let choice = self.choice().simplest(auxiliaries);
                let priors = self.auxiliary_priors().iter().map(|&prior| (prior, 1.0));
                let priors: Vec<_> = priors.take(choice.auxiliaries().len()).collect();
                (
                    self.standardise(Kind::Family(choice), &priors, 1.0, 0.0)?,
                    self.constants(auxiliaries)?[0],
                )
            }
        };
        let auxiliaries = &auxiliaries[..model.layout().auxiliaries().len()];
        self.job.begin("costs", fits.len());
        let cost = |coefficients: &Linear| {
            self.job.advance(1);
            Ok(self.cost(&model, &model.values_of(coefficients, auxiliaries))?
                - constant / self.rows())
        };
        fits.iter().map(cost).collect()
    }

    /// About the best linear predictor that is the same in all rows, apart from their offsets.
    /// With no response, it makes a typical mean one, or typical odds even.
    pub fn null_intercept(&self, from_sample: bool, has_response: bool) -> Result<f64> {
        let (link, weight) = (self.choice().link(), self.weight());
        if link.is_identity() {
            return Ok(self.means().1);
        }
        let has_trials = self.specification.has_trials;
        let totals = match self.specification.has_offset || has_trials {
            true if from_sample => {
                self.ask(&Query::OfSample(SampleQuery::Totals { has_trials }))?
            }
            true => self.ask(&Query::Totals { has_trials })?,
            false => vec![self.means().1 * weight, weight, 0.0, weight.ln()],
        };
        let [responses, trials, offsets, log_exposure] = totals[..] else {
            unreachable!("four totals")
        };
        let support = self.choice().declaration().support;
        Ok(if support == Support::Classes {
            0.0
        } else if support == Support::Ranks {
            let thresholds = if has_response { self.null_thresholds()? } else { vec![0.0] };
            -thresholds.iter().sum::<f64>() / thresholds.len() as f64 - offsets / trials
        } else if support == Support::Proportions {
            let share = if has_response { responses / trials } else { 0.5 };
            (link.forward)(share.clamp(f64::MIN_POSITIVE, 1.0 - f64::EPSILON)) - offsets / trials
        } else if support == Support::Successes {
            let successes = if has_response { responses.min(trials) } else { trials / 2.0 };
            (link.forward)(((successes + 0.5) / (trials + 1.0)).min(1.0 - f64::EPSILON))
                - offsets / trials
        } else {
            first_non_zero([if has_response { responses } else { trials }, 0.5]).ln() - log_exposure
        })
    }

    pub(super) fn null_coefficients(&self) -> Result<Linear> {
        Ok(self.intercept_only(if self.has_intercept() {
            self.null_intercept(true, true)?
        } else {
            0.0
        }))
    }

    /// The mode can be near the prior or near the data, so the search starts from both.
    pub(super) fn gaussian_starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        let (mean, sd) = (self.means().1, self.sds().1);
        let (count, sqrt_weight) = match self.kind().has_precisions() {
            true => (self.rows(), self.mean_weight().sqrt()),
            false => (self.weight(), 1.0),
        };
        let spread =
            first_non_zero([if self.has_intercept() { sd } else { mean.hypot(sd) }, mean.abs()]);
        let is_wide = self.rows() <= self.rank();
        let least =
            if is_wide { 1e-6 * spread } else { 16.0 * f64::EPSILON * (mean.abs() + spread) };
        let (prior, unit) = (self.auxiliary_priors()[0], power_of_two(spread));
        let sigma = (prior.within(sqrt_weight * least, f64::INFINITY), unit);
        let model = self.standardise(self.kind(), &[sigma], unit, mean)?;
        let mut starts = vec![model.values_of(&self.null_coefficients()?, &[spread * sqrt_weight])];
        if !is_wide && !prior.is_known() && !self.is_wide() {
            let coefficients = self.least_squares()?;
            starts.push(model.values_of(
                &coefficients,
                &[self.statistics.residual_norm(&coefficients) / count.sqrt()],
            ));
        }
        Ok((model, starts))
    }

    /// The model of a family with a link, and a start for each auxiliary, given rough coefficients.
    pub(super) fn linked_model(
        &self,
        coefficients: &Linear,
    ) -> Result<(StandardisedModel, Vec<f64>)> {
        let mut starts = Vec::new();
        if !self.layout().auxiliaries().is_empty() {
            let found = self.ask(&Query::OfSample(SampleQuery::AuxiliaryStarts(
                self.choice(),
                coefficients.clone(),
            )))?;
            starts.extend(found.as_chunks().0.iter().map(|&[value, low, high]| Start {
                value,
                low,
                high,
            }));
        }
        let within = |(prior, start): (&Prior, &Start)| (prior.within(start.low, start.high), 1.0);
        let priors: Vec<_> = self.auxiliary_priors().iter().zip(&starts).map(within).collect();
        Ok((
            self.standardise(self.kind(), &priors, 1.0, 0.0)?,
            starts.iter().map(|start| start.value).collect(),
        ))
    }

    /// The canonical family's fit, with any auxiliaries held where their searches would begin.
    fn pilot(&self) -> Result<Estimate> {
        let choice = self.choice().canonical();
        let values: Vec<f64> = choice.auxiliaries().iter().map(|one| one.starts[0]).collect();
        let known: Vec<_> = values.iter().map(|&value| (Prior::known(value), 1.0)).collect();
        let model = self.standardise(Kind::Family(choice), &known, 1.0, 0.0)?;
        let start = self.discriminant(choice)?.map_or_else(|| self.null_coefficients(), Ok)?;
        // It has to be exact only if it may be the answer, or must show that there is none.
        let is_rough = !choice.declaration().support.has_ends() && !values.is_empty();
        let tolerance = if is_rough { ROUGH_PILOT * self.rows().sqrt() } else { TOLERANCE };
        self.newton(&model, &model.values_of(&start, &values), tolerance)
    }

    /// Whether the last auxiliary sets the noise, which nothing but the residuals keeps from zero.
    pub(super) fn needs_noise(&self) -> bool {
        let last = self.layout().declared().zip(self.auxiliary_priors()).last();
        last.is_some_and(|((_, declared), prior)| match declared.upper_tail {
            UpperTail::Exponential => prior.tail_power().is_finite(),
            UpperTail::Rows => !declared.is_scale && prior.low <= 0.0,
            _ => false,
        })
    }

    /// The estimate of a small share of very many rows, if that fixes every parameter. No direction
    /// then separates all the rows either, so it can take the place of the pilot.
    fn of_sample(&self) -> Result<Option<Estimate>> {
        let Source::Memory { rows, .. } = self.source else { return Ok(None) };
        let count = rows.count().min(self.rows() as usize) / ROWS_FOR_EACH_SAMPLED;
        if self.is_wide() || count < MIN_SAMPLE.max(MIN_SAMPLE_FOR_EACH * self.layout().size()) {
            return Ok(None);
        }
        // Fisher's discriminant is as near, and costs no pass.
        if self.choice().canonical() == self.choice() && self.discriminant(self.choice())?.is_some()
        {
            return Ok(None);
        }
        let sample = rows.take(&rows.sample(count));
        let fit = || {
            let statistics =
                &accumulate(&sample.view(), self.has_intercept(), self.job)?.statistics;
            let own = Regression { statistics, source: &Source::of(sample.view()), ..*self };
            let lacks_a_level =
                own.sds().0.iter().zip(self.sds().0).any(|(&a, b)| a == 0.0 && b > 0.0);
            (!lacks_a_level).then(|| own.maximise_linked()).transpose()
        };
        match fit() {
            Err(Error::NotFinite | Error::Refused(_)) => Ok(None),
            found => Ok(found?.filter(|one| one.converged() && one.covariance_factor.is_some())),
        }
    }

    pub(super) fn maximise_linked(&self) -> Result<Estimate> {
        // A family with a limit has to be compared with that, which is its pilot.
        if self.choice().limit().is_none()
            && let Some(near) = self.of_sample()?
        {
            let (model, _) = self.linked_model(&near.coefficients())?;
            let start = model.values_of(&near.coefficients(), near.auxiliaries());
            let found = self.newton(&model, &start, TOLERANCE)?;
            if found.converged() {
                return Ok(found);
            }
        }
        let pilot = self.pilot()?;
        let declared = self.choice().auxiliaries();
        if pilot.is_separated() || (pilot.model.kind == self.kind() && declared.is_empty()) {
            return Ok(pilot);
        }
        let Some(last) = declared.last() else {
            let (coefficients, model) = (
                self.null_coefficients()?,
                StandardisedModel { kind: self.kind(), ..pilot.model.clone() },
            );
            // Under another link, a search that runs off to infinity can seem to converge.
            let found = self.newton(&model, &model.values_of(&coefficients, &[]), TOLERANCE)?;
            return Ok(if pilot.converged() {
                found
            } else {
                Estimate { status: pilot.status, ..found }
            });
        };
        let coefficients = pilot.coefficients();
        let (model, mut first) = self.linked_model(&coefficients)?;
        let mut found = self.newton(&model, &model.values_of(&coefficients, &first), TOLERANCE)?;
        let position = model.layout().auxiliary(declared.len() - 1);
        let prior = model.parameters[position].prior;
        for &other in &last.starts[1..] {
            if prior.low < other && other < prior.high && found.values[position] < other / 2.0 {
                first[declared.len() - 1] = other;
                let held = model.with_priors([(position, Prior::known(other))]);
                let near = self.newton(&held, &held.values_of(&coefficients, &first), 1.0)?;
                found = Estimate::lowest([found, self.newton(&model, &near.values, TOLERANCE)?]);
            }
        }
        // Only the search's own bound, or rounding, stops a precision that the rows do not.
        let value = found.values[position];
        let is_stopped = match last.upper_tail {
            UpperTail::Rows => value <= prior.low,
            _ => value >= prior.high || self.rows() <= self.rank(),
        };
        if is_stopped && self.needs_noise() {
            return Err(Refusal::NoNoise { name: last.name }.into());
        }
        let limit = match self.choice().limit() {
            Some(choice) if self.specification.priors[position].is_absent() => {
                if pilot.model.kind == Kind::Family(choice) {
                    pilot
                } else {
                    let mut simpler = Specification { choice, ..self.specification.clone() };
                    simpler.priors.pop();
                    Regression { specification: &simpler, ..*self }.maximise_linked()?
                }
            }
            _ => return Ok(found),
        };
        Ok(self.unless_limit_does_as_well(found, limit))
    }

    pub(super) fn unless_limit_does_as_well(&self, inner: Estimate, limit: Estimate) -> Estimate {
        let gain = (limit.cost() - inner.cost()) * self.rows();
        let noise = 1e3 * f64::EPSILON * limit.cost().abs() * self.rows();
        if limit.converged() && gain <= MIN_GAIN * self.mean_weight() + noise {
            limit
        } else {
            inner
        }
    }

    /// Fisher's discriminant, which least squares gives for free. It saves a logistic fit about two
    /// passes, unless the classes are lopsided or nearly separate, when it overshoots.
    fn discriminant(&self, choice: Choice) -> Result<Option<Linear>> {
        let (specification, (means, share)) = (self.specification, self.means());
        let is_plain =
            self.has_intercept() && !(specification.has_offset || specification.has_trials);
        // Among hundreds of levels, that solve would cost more than the passes.
        let is_costly = (means.len() as f64).powi(2) > self.rows().max(1e4);
        if choice.family != Name::Binomial
            || !is_plain
            || is_costly
            || specification.has_priors()
            || !(0.1 < share && share < 0.9)
        {
            return Ok(None);
        }
        let coefficients = self.least_squares()?;
        let (noise, variance) = (
            self.statistics.residual_norm(&coefficients).powi(2) / self.weight(),
            share * (1.0 - share),
        );
        let at_origin =
            (share / (1.0 - share)).ln() - (0.5 - share) * (noise.recip() - variance.recip());
        let coef: Vec<f64> = coefficients.coef.iter().map(|coef| coef.hi / noise).collect();
        Ok((noise > 0.4 * variance).then(|| Linear::through(at_origin.into(), &means, &coef)))
    }
}
