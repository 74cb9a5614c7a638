//! How each training row sits against a model, at one value of its parameters.

use super::{LinearPredictor, Predictive};
use crate::data::{Linear, Matrix, Rows};
use crate::error::{Refusal, Result};
use crate::family::{Choice, Kind, Support, Weights, censoring};
use crate::numeric::quantile;
use crate::numeric::special::normal_quantile;
use crate::reduction::reweighted;
use crate::robust::Whitening;
use crate::runtime::Job;

/// Its methods give a value for each row that counts.
pub struct Influence<'a> {
    pub choice: Choice,
    pub intercept: bool,
    /// Of each linear predictor.
    pub coefficients: &'a [Linear],
    /// None under a loss that has no scale.
    pub auxiliaries: &'a [f64],
    pub rows: Rows<'a>,
    pub job: &'a Job,
}

impl Influence<'_> {
    /// Whether the residuals all have one distribution, which is symmetric.
    fn is_additive(&self) -> bool {
        self.choice.link().is_identity() && self.choice.is_plain()
    }

    fn trials(&self, row: usize) -> f64 {
        if self.choice.censored { 1.0 } else { self.rows.trials_of(row) }
    }

    /// A function of each row's position among those that count, and among all.
    fn each(&self, value: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        self.rows.counted().enumerate().map(|(k, row)| value(k, row)).collect()
    }

    /// The linear predictor, less any `response`.
    fn linear(&self, response: Option<Matrix<'_>>) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.rows.count()];
        self.coefficients[0].evaluate(
            &self.rows.x,
            self.rows.offset,
            response,
            &mut values,
            self.job,
        )?;
        Ok(self.each(|_, row| values[row]))
    }

    /// Asks the family's distribution about known linear predictors.
    fn ask<T>(
        &self,
        loc: &[f64],
        question: impl FnOnce(&Predictive<'_>) -> Result<T>,
    ) -> Result<T> {
        let (scale, trials) = (&vec![0.0; loc.len()], self.each(|_, row| self.trials(row)));
        let (mut others, mut values) = (Vec::new(), vec![0.0; self.rows.count()]);
        for coefficients in &self.coefficients[1..] {
            coefficients.evaluate(&self.rows.x, None, None, &mut values, self.job)?;
            others.extend(self.each(|_, row| values[row]));
        }
        let linear = LinearPredictor::Normal { loc, scale, others: &others };
        let (choice, trials) = (self.choice.uncensored(), Some(Matrix::from_rows(&trials, 1)));
        question(&Predictive::new(choice, linear, &[self.auxiliaries.to_vec()], trials, None))
    }

    /// Of the response at weight one.
    fn sds(&self, linear: &[f64]) -> Result<Vec<f64>> {
        let moments = self.ask(linear, |noise| noise.moments(self.job))?;
        Ok(moments.iter().map(|[.., sd]| sd.max(1e-100)).collect())
    }

    /// The mean response for one trial or, with ordered classes, the linear predictor.
    pub fn fitted(&self) -> Result<Vec<f64>> {
        let linear = self.linear(None)?;
        match self.choice.link().is_identity() || self.choice.classes > 0 {
            true => Ok(linear),
            false => self.ask(&linear, |noise| noise.means(self.job)),
        }
    }

    /// Those of rows with precisions are scaled to weight one.
    pub fn residuals(&self) -> Result<Vec<f64>> {
        let rows = &self.rows;
        let mut excess = if self.is_additive() {
            self.linear(Some(rows.y))?
        } else {
            let means = self.fitted()?;
            self.each(|k, row| means[k] * self.trials(row) - rows.y.get(row, 0))
        };
        if self.choice.weights() == Weights::Precision {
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
    /// the `uniforms` places a count within its step of the distribution function, or a
    /// censored value within its tail.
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
        Ok(self.each(|k, row| {
            let [below, above] = match censoring::side(self.rows.trials_of(row)) {
                1.0 if self.choice.censored => [shares[k], 1.0],
                -1.0 if self.choice.censored => [0.0, shares[k]],
                _ => [*shares.get(count + k).unwrap_or(&shares[k]), shares[k]],
            };
            let share = below + uniforms[k] * (above - below);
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
                information[row] *= (self.trials(row) * slope / sd).powi(2);
            }
        }
        let statistics = reweighted(rows, &information, self.intercept, job)?;
        let whitening = Whitening::of(&statistics, self.intercept, job)?;
        let leverage = whitening.leverage(rows, |row| information[row], job)?;
        Ok(self.each(|_, row| leverage[row]))
    }
}
