//! Minima of the losses that are no likelihoods: powers of the residual, quantiles', and Huber's.

use super::query::SampleQuery;
use super::standardised::TOLERANCE;
use super::{Estimate, Query, Regression, Source, StandardisedModel, first_non_zero, power_of_two};
use crate::data::Linear;
use crate::error::{Refusal, Result};
use crate::family::Kind;
use crate::model::Prior;
use crate::numeric::quantile;
use crate::numeric::special::{normal_cdf, normal_log_density, normal_quantile};

/// Keeps 95% of the efficiency of least squares under Normal noise.
const HUBER_THRESHOLD: f64 = 1.345;
/// The smoothing falls by this factor at each stage, to this share of the typical residual.
const STAGE_RATIO: f64 = 0.1;
const FINAL_SMOOTHING: f64 = 1e-11;
const ROUGH_SMOOTHING: f64 = 2e-3;
const MAX_RESCALINGS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossChoice {
    Huber,
    Power(f64),
    /// A rough one is near enough to estimate a density by.
    Quantile {
        level: f64,
        is_rough: bool,
    },
}

impl LossChoice {
    pub const SQUARES: Self = Self::Power(2.0);

    /// That of the residual which the loss grows as.
    fn power(self) -> f64 {
        if let Self::Power(power) = self { power } else { 1.0 }
    }

    /// For any but Huber's.
    fn kind(self, smoothing: f64) -> Kind {
        match self {
            Self::Quantile { level, .. } => Kind::Absolute { smoothing, tilt: 1.0 - 2.0 * level },
            Self::Power(1.0) => Kind::Absolute { smoothing, tilt: 0.0 },
            _ => Kind::Power { power: self.power(), smoothing },
        }
    }
}

/// The scales of the response, by a sample of the rows.
pub(super) struct Scales {
    pub centre: f64,
    pub spread: f64,
    /// Smaller residuals may be the rounding of the response.
    pub resolution: f64,
    /// The centre is subtracted exactly, so residuals are resolved down to this.
    finest: f64,
}

/// The root mean square of the loss's derivative over the root of its mean curvature.
fn error_length(sizes: &[f64], unit: f64, power: f64) -> f64 {
    let largest = first_non_zero([sizes.iter().copied().fold(0.0, f64::max) / unit, 1e-100]);
    let moment = |power: f64| -> f64 {
        sizes.iter().map(|size| (size / unit / largest).max(1e-3).powf(power)).sum()
    };
    let ratio = moment(2.0 * power - 2.0) / ((power - 1.0) * moment(power - 2.0));
    (largest.powf(power / 2.0) * ratio.sqrt()).max(1e-140)
}

/// The last stage, with the history of them all.
fn joined(mut stages: Vec<Estimate>) -> Estimate {
    let history = stages.iter().flat_map(|stage| stage.history.clone()).collect();
    Estimate { history, ..stages.pop().expect("there is a stage") }
}

impl Regression<'_> {
    pub(super) fn scales(&self) -> Result<Scales> {
        let query = SampleQuery::ResponseScales { intercept: self.has_intercept() };
        let [centre, spread, offset] = self.ask(&Query::OfSample(query))?[..] else {
            unreachable!("three scales")
        };
        let spread = if spread > 0.0 { spread } else { self.sds().1 };
        let rounding = |size: f64| 64.0 * f64::EPSILON * first_non_zero([size]);
        Ok(Scales {
            centre,
            spread,
            resolution: rounding(centre.abs() + spread),
            finest: rounding(spread + offset),
        })
    }

    /// Of the sample's residuals, in increasing order.
    pub(super) fn residual_sizes(&self, coefficients: &Linear) -> Result<Vec<f64>> {
        let mut sizes = self.ask(&Query::OfSample(SampleQuery::Excess(coefficients.clone())))?;
        sizes.iter_mut().for_each(|size| *size = size.abs());
        sizes.sort_unstable_by(f64::total_cmp);
        Ok(sizes)
    }

    /// A robust estimate of the noise's standard deviation about a fit, above zero.
    pub(super) fn noise_about(&self, coefficients: &Linear, scales: &Scales) -> Result<f64> {
        let mut sizes = self.residual_sizes(coefficients)?;
        // A fit that passes through some rows says nothing about their noise.
        let passed =
            self.layout().linear().len().min(sizes.len() - 1) * sizes.len() / self.rows() as usize;
        let spare = &mut sizes[passed..];
        let (median, upper) = (quantile(spare, 0.5), quantile(spare, 0.9));
        // With many ties, most residuals may be zero although the noise is not.
        let typical = if median > 1e-3 * upper { median } else { upper };
        Ok((typical / normal_quantile(0.75)).max(scales.resolution))
    }

    pub(super) fn minimise_loss(&self, loss: LossChoice) -> Result<Estimate> {
        let scales = self.scales()?;
        match loss {
            LossChoice::Quantile { is_rough: true, .. } => {
                self.low_power(&scales, loss, ROUGH_SMOOTHING)
            }
            LossChoice::Power(..=2.0) | LossChoice::Quantile { .. } => {
                self.low_power(&scales, loss, FINAL_SMOOTHING)
            }
            LossChoice::Power(power) => self.high_power(&scales, power),
            LossChoice::Huber if self.rows() == self.rank() => Err(Refusal::NoSpareRows.into()),
            LossChoice::Huber => {
                let coefficients = self.resistant_coefficients(&scales)?;
                let scale = self.noise_about(&coefficients, &scales)?;
                let model = self.huber_model(&scales, scale)?;
                self.newton(&model, &model.values_of(&coefficients, &[scale]), TOLERANCE)
            }
        }
    }

    /// For evaluating the loss, with no search.
    pub(super) fn loss_model(&self, loss: LossChoice) -> Result<StandardisedModel> {
        if loss == LossChoice::SQUARES {
            return self.squares_model(1.0);
        }
        let scales = self.scales()?;
        match loss {
            LossChoice::Huber => self.huber_model(&scales, scales.spread),
            _ => self.power_model(loss, scales.spread, scales.centre),
        }
    }

    fn power_model(&self, loss: LossChoice, size: f64, centre: f64) -> Result<StandardisedModel> {
        let unit = power_of_two(size);
        let model = self.standardise(loss.kind(0.0), &[], unit, centre)?;
        let share = if let LossChoice::Quantile { .. } = loss { 0.5 } else { 1.0 };
        Ok(StandardisedModel { cost_scale: share * unit.powf(loss.power()), ..model })
    }

    fn huber_model(&self, scales: &Scales, size: f64) -> Result<StandardisedModel> {
        let (c, unit) = (HUBER_THRESHOLD, power_of_two(size));
        let outside = 2.0 * normal_cdf(-c);
        // The mean of half the clipped square of a standard Normal, less the fit's share of the rows.
        let clipped_square =
            1.0 - outside - 2.0 * c * normal_log_density(c).exp() + c * c * outside;
        let consistency = clipped_square / 2.0 * (self.rows() - self.rank()) / self.rows();
        let scale = (Prior::ABSENT.within(scales.resolution, f64::INFINITY), unit);
        let model = self.standardise(
            Kind::Huber { threshold: c, consistency },
            &[scale],
            unit,
            scales.centre,
        )?;
        Ok(StandardisedModel { cost_scale: unit, ..model })
    }

    /// Coefficients that wild responses have not dragged away: about those of the least
    /// absolute deviations.
    pub(super) fn resistant_coefficients(&self, scales: &Scales) -> Result<Linear> {
        Ok(self.low_power(scales, LossChoice::Power(1.0), 0.3)?.coefficients())
    }

    /// Follows the minimum of a smoothed loss from least squares down to no smoothing.
    fn low_power(
        &self,
        scales: &Scales,
        loss: LossChoice,
        final_smoothing: f64,
    ) -> Result<Estimate> {
        let (mut model, power) =
            (self.power_model(loss, scales.spread, scales.centre)?, loss.power());
        let coefficients = self.least_squares()?;
        let mut start = model.values_of(&coefficients, &[]);
        let mut smoothing = self.statistics.residual_norm(&coefficients) / self.weight().sqrt();
        let mut stages: Vec<Estimate> = Vec::new();
        loop {
            smoothing = smoothing.max(scales.finest);
            let relative = smoothing / model.unit();
            model.kind = loss.kind(relative);
            let last = self.newton(&model, &start, 1e-3 * relative.powf(power / 2.0))?;
            let enough = final_smoothing * self.noise_about(&last.coefficients(), scales)?;
            let is_done = smoothing <= enough.max(scales.finest) || !last.converged();
            // Near its end the path is straight, so the last two stages point to the next.
            let before = &stages.last().unwrap_or(&last).values;
            start = last
                .values
                .iter()
                .zip(before)
                .map(|(now, then)| now + STAGE_RATIO * (now - then))
                .collect();
            stages.push(last);
            if is_done {
                break;
            }
            smoothing *= STAGE_RATIO;
        }
        let mut last = joined(stages);
        if power > 1.0 {
            last.model.error_length =
                error_length(&self.residual_sizes(&last.coefficients())?, model.unit(), power);
        }
        Ok(last)
    }

    /// Newton's method in units of the largest residual, again if that shrinks much. Far from its
    /// minimum a high power sees only the worst row, so it starts from a lower one's.
    fn high_power(&self, scales: &Scales, power: f64) -> Result<Estimate> {
        let Source::Memory { rows, .. } = self.source else {
            unreachable!("Python refuses partitions")
        };
        let mut coefficients = if power <= 4.0 {
            self.least_squares()?
        } else {
            self.high_power(scales, power / 2.0)?.coefficients()
        };
        let (mut stages, mut excess) = (Vec::<Estimate>::new(), vec![0.0; rows.count()]);
        for _ in 0..MAX_RESCALINGS {
            coefficients.evaluate(&rows.x, rows.offset, Some(rows.y), &mut excess, self.job)?;
            let sizes: Vec<f64> = rows.counted().map(|row| excess[row].abs()).collect();
            let largest = sizes.iter().copied().fold(scales.resolution, f64::max);
            if let Some(last) = stages.last_mut() {
                last.model.error_length = error_length(&sizes, last.model.unit(), power);
                if !last.converged() || last.distance <= self.scaled(&last.model, 10.0 * TOLERANCE)
                {
                    break;
                }
            }
            let mut model =
                self.power_model(LossChoice::Power(power), 2.0 * largest, scales.centre)?;
            model.error_length = error_length(&sizes, model.unit(), power);
            stages.push(self.newton(&model, &model.values_of(&coefficients, &[]), TOLERANCE)?);
            coefficients = stages[stages.len() - 1].coefficients();
            if largest <= scales.resolution {
                break;
            }
        }
        Ok(joined(stages))
    }
}
