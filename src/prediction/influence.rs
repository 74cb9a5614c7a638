//! How each training row sits against a model, at one value of its parameters.

use super::{LinearPredictor, Predictive, component, quantile};
use crate::data::{Linear, Matrix, Rows};
use crate::error::{Refusal, Result};
use crate::family::{Choice, Kind, Support, Weights};
use crate::numeric::special::normal_quantile;
use crate::reduction::reweighted;
use crate::robust::Whitening;
use crate::runtime::Job;

/// Its methods give a value for each row that counts.
pub struct Influence<'a> {
    pub choice: Choice,
    pub intercept: bool,
    pub coefficients: &'a Linear,
    /// None under a loss that has no scale.
    pub auxiliaries: &'a [f64],
    pub rows: Rows<'a>,
    pub job: &'a Job,
}

impl Influence<'_> {
    fn is_additive(&self) -> bool {
        self.choice.link().is_identity()
    }

    /// A function of each row's position among those that count, and among all.
    fn each(&self, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        self.rows.counted().enumerate().map(|(k, row)| value(k, row)).collect()
    }

    /// The linear predictor, less any `response`.
    fn linear(&self, response: Option<Matrix<'_>>) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.rows.count()];
        self.coefficients.evaluate(
            &self.rows.x,
            self.rows.offset,
            response,
            &mut values,
            self.job,
        )?;
        Ok(self.each(|_, row| values[row]))
    }

    /// Asks the family's distribution about known linear predictors.
    fn ask<T>(&self, loc: &[f64], question: impl FnOnce(&Predictive<'_>) -> T) -> T {
        let (scale, trials) = (&vec![0.0; loc.len()], self.each(|_, row| self.rows.trials_of(row)));
        let (linear, trials) =
            (LinearPredictor::Normal { loc, scale }, Matrix::from_rows(&trials, 1));
        question(&Predictive::new(
            self.choice,
            linear,
            &[self.auxiliaries.to_vec()],
            Some(trials),
            None,
        ))
    }

    /// Of the response at weight one.
    fn sds(&self, linear: &[f64]) -> Result<Vec<f64>> {
        let moments = self.ask(linear, |noise| noise.moments(self.job))?;
        Ok(moments.iter().map(|[.., sd]| sd.max(1e-100)).collect())
    }

    /// The mean response, for one trial.
    pub fn fitted(&self) -> Result<Vec<f64>> {
        let mut values = self.linear(None)?;
        (self.choice.link().inverse)(&mut values);
        if !self.is_additive() {
            let ratio = component(self.choice, self.auxiliaries).mean_ratio();
            values.iter_mut().for_each(|value| *value *= ratio);
        }
        Ok(values)
    }

    /// Those of rows with precisions are scaled to weight one.
    pub fn residuals(&self) -> Result<Vec<f64>> {
        let rows = &self.rows;
        let mut excess = if self.is_additive() {
            self.linear(Some(rows.y))?
        } else {
            let means = self.fitted()?;
            self.each(|k, row| means[k] * rows.trials_of(row) - rows.y.get(row, 0))
        };
        if self.choice.declaration().weights == Weights::Precision {
            excess = self.each(|k, row| excess[k] * rows.weight(row).sqrt());
        }
        Ok(excess.iter().map(|excess| -excess).collect())
    }

    /// Each residual over its standard deviation, or over sigma.
    pub fn pearson(&self) -> Result<Vec<f64>> {
        let residuals = self.residuals()?;
        if !self.is_additive() {
            let sds = self.sds(&self.linear(None)?)?;
            return Ok(self.each(|k, row| residuals[k] / sds[k] * self.rows.weight(row).sqrt()));
        }
        let sigma = self.auxiliaries.first().copied().unwrap_or_else(|| {
            quantile(&mut self.each(|k, _| residuals[k].abs()), 0.5) / normal_quantile(0.75)
        });
        match sigma > 0.0 {
            true => Ok(residuals.iter().map(|residual| residual / sigma).collect()),
            false => Err(Refusal::ExactFit.into()),
        }
    }

    /// Quantile residuals (Dunn and Smyth, 1996): standard Normal, if the model is right. Each of
    /// the `uniforms` places a count within its step of the distribution function.
    pub fn quantile_residuals(&self, uniforms: &[f64]) -> Result<Vec<f64>> {
        if Kind::Family(self.choice).is_gaussian() {
            return self.pearson();
        }
        if self.is_additive() {
            // By symmetry, since only a lower tail's probability keeps its digits.
            let residuals = self.residuals()?;
            let below = self.each(|k, _| -residuals[k].abs());
            let tails = self.ask(&vec![0.0; below.len()], |noise| noise.cdf(&below, self.job))?;
            return Ok(
                self.each(|k, _| normal_quantile(tails[k].max(1e-300)).copysign(residuals[k]))
            );
        }
        let mut ends = self.each(|_, row| self.rows.y.get(row, 0));
        let count = ends.len();
        match self.choice.declaration().support {
            Support::NonNegative => {
                ends.extend(self.each(|k, _| ends[k] - f64::from(ends[k] == 0.0)))
            }
            support if support.is_discrete() => ends.extend(self.each(|k, _| ends[k].ceil() - 1.0)),
            _ => (),
        }
        let shares = self.ask(&self.linear(None)?, |noise| noise.cdf(&ends, self.job))?;
        Ok(self.each(|k, _| {
            let below = shares.get(count + k).unwrap_or(&shares[k]);
            let share = below + uniforms[k] * (shares[k] - below);
            normal_quantile(share.clamp(f64::EPSILON, 1.0 - f64::EPSILON))
        }))
    }

    /// The hat values of the rows under their Fisher information. A prior plays no part.
    pub fn leverage(&self) -> Result<Vec<f64>> {
        let (rows, job) = (&self.rows, self.job);
        let mut information: Vec<f64> = (0..rows.count()).map(|row| rows.weight(row)).collect();
        if !self.is_additive() {
            let linear = self.linear(None)?;
            for ((row, &linear), sd) in rows.counted().zip(&linear).zip(self.sds(&linear)?) {
                let slope = (self.choice.link().log_derivative)(linear).exp();
                information[row] *= (rows.trials_of(row) * slope / sd).powi(2);
            }
        }
        let statistics = reweighted(rows, &information, self.intercept, job)?;
        let whitening = Whitening::of(&statistics, self.intercept, job)?;
        let leverage = whitening.leverage(rows, |row| information[row], job)?;
        Ok(self.each(|_, row| leverage[row]))
    }
}
