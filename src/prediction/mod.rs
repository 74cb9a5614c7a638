//! The distribution of the response in some rows, with the parameters' uncertainty averaged over.
//!
//! That is a mixture for each row: over draws of the parameters, or over the nodes of a Normal
//! linear predictor. Rows go through a family's formulas a few at a time, and no table of rows by
//! draws is ever kept.

mod densest;
mod effects;
mod empirical;
mod influence;
mod mean;
mod mixture;
mod quadrature;
mod quantile;
mod recurrence;
mod simulation;
mod totals;

pub use effects::GroupDraws;
pub use empirical::Question;
pub use influence::Influence;
pub use simulation::{Cell, describe};

use self::mixture::Mixture;
use crate::data::{Matrix, Predictors};
use crate::diagnostics::leave_one_out;
use crate::error::Result;
use crate::family::{Choice, Component, Values, WIDTH, Weights, component};
use crate::numeric::products::{LINES, line_group};
use crate::runtime::Job;

pub struct Predictive<'a> {
    choice: Choice,
    linear: LinearPredictor<'a>,
    /// The family at each draw of its auxiliaries, or at their one value.
    components: Vec<Box<dyn Component>>,
    trials: Option<Matrix<'a>>,
    weights: Option<Matrix<'a>>,
    /// With classes, the one whose probability is each row's mean response.
    pub classes: Option<Matrix<'a>>,
}

pub enum LinearPredictor<'a> {
    Draws(Draws<'a>),
    /// Any further linear predictors are known. They lie end to end.
    Normal {
        loc: &'a [f64],
        scale: &'a [f64],
        others: &'a [f64],
    },
}

pub struct Draws<'a> {
    /// End to end, by draw: each linear predictor's value at `origin`, and then its coefficients.
    pub coefficients: &'a [f64],
    pub linear_predictors: usize,
    pub origin: &'a [f64],
    pub x: Predictors<'a>,
    pub offset: Option<Matrix<'a>>,
    pub effects: Vec<GroupDraws<'a>>,
}

impl Draws<'_> {
    pub fn count(&self) -> usize {
        self.coefficients.len() / self.length()
    }

    fn length(&self) -> usize {
        self.linear_predictors * (self.origin.len() + 1)
    }

    /// One linear predictor's intercept and coefficients, in a group of draws from `first` on.
    #[inline(always)]
    fn lines(&self, first: usize, group: usize, index: usize) -> [&[f64]; LINES] {
        let (own, length) = (self.origin.len() + 1, self.length());
        line_group(&self.coefficients[first * length..], length, group)
            .map(|draw| &draw[index * own..][..own])
    }
}

impl<'a> Predictive<'a> {
    /// `auxiliaries` has a list of values for each draw, or one list for all.
    pub fn new(
        choice: Choice,
        linear: LinearPredictor<'a>,
        auxiliaries: &[Vec<f64>],
        trials: Option<Matrix<'a>>,
        weights: Option<Matrix<'a>>,
    ) -> Self {
        let choice =
            if trials.is_some() || weights.is_some() { choice } else { choice.uncensored() };
        let components = auxiliaries.iter().map(|values| component(choice, values)).collect();
        Self { choice, linear, components, trials, weights, classes: None }
    }

    pub fn rows(&self) -> usize {
        match &self.linear {
            LinearPredictor::Draws(draws) => draws.x.rows(),
            LinearPredictor::Normal { loc, .. } => loc.len(),
        }
    }

    /// About how many multiplications one value for each row takes.
    pub fn cost(&self) -> usize {
        let per_row = match &self.linear {
            LinearPredictor::Draws(draws) => draws.coefficients.len() + 100 * draws.count(),
            LinearPredictor::Normal { .. } => 500,
        };
        self.rows().saturating_mul(per_row)
    }

    fn component(&self, draw: usize) -> &dyn Component {
        &*self.components[draw.min(self.components.len() - 1)]
    }

    fn class(&self, row: usize) -> f64 {
        self.classes.map_or(0.0, |classes| classes.get(row, 0))
    }

    fn trials(&self, row: usize) -> f64 {
        self.trials.map_or(1.0, |trials| trials.get(row, 0))
    }

    /// What a row's weight multiplies its noise by, and its log density by.
    fn weighting(&self, row: usize) -> [f64; 2] {
        let weight = self.weights.map_or(1.0, |weights| weights.get(row, 0));
        match self.choice.weights() {
            Weights::Precision => [weight.sqrt().recip(), 1.0],
            Weights::Power => [1.0, weight],
        }
    }

    /// Answers some questions about each row. `arguments` and the result are questions by rows.
    fn for_each_value<T: Copy + Send>(
        &self,
        arguments: &[f64],
        job: &Job,
        answer: impl Fn(&Mixture<'_>, &[Values]) -> Result<Vec<[T; WIDTH]>> + Sync,
    ) -> Result<Vec<T>> {
        // A few rows share their questions out among the lanes, as if they were many.
        let rows = self.rows();
        let length = if rows < WIDTH { arguments.len() } else { rows };
        let questions = arguments.len() / length.max(1);
        let mut groups = vec![Vec::new(); length.div_ceil(WIDTH)];
        job.begin("predicting", length);
        job.each(&mut groups, |index, found| {
            // A group that overhangs repeats its last row.
            let places: [usize; WIDTH] =
                std::array::from_fn(|lane| (index * WIDTH + lane).min(length - 1));
            let asked: Vec<Values> =
                (0..questions).map(|k| places.map(|place| arguments[k * length + place])).collect();
            *found = answer(&self.mixture(places.map(|place| place % rows), job), &asked)?;
            job.advance(WIDTH);
            Ok(())
        })?;
        let mut answers = Vec::with_capacity(questions * length + WIDTH);
        for k in 0..questions {
            groups.iter().for_each(|found| answers.extend_from_slice(&found[k]));
            answers.truncate((k + 1) * length);
        }
        Ok(answers)
    }

    fn for_each_row<T: Copy + Send>(
        &self,
        job: &Job,
        answer: impl Fn(&Mixture<'_>) -> Result<[T; WIDTH]> + Sync,
    ) -> Result<Vec<T>> {
        self.for_each_value(&vec![0.0; self.rows()], job, |mixture, _| Ok(vec![answer(mixture)?]))
    }

    /// For each row: the mean, and the standard deviations of the mean response and of the noise.
    pub fn moments(&self, job: &Job) -> Result<Vec<[f64; 3]>> {
        self.for_each_row(job, |mixture| mixture.moments())
    }

    /// For one trial.
    pub fn means(&self, job: &Job) -> Result<Vec<f64>> {
        self.for_each_row(job, |mixture| Ok(mixture.mean()))
    }

    /// For each value: its log density, and the Monte Carlo error of that. Each draw's density is
    /// first multiplied by the exponential of any `log_factors`.
    pub fn log_densities(
        &self,
        values: &[f64],
        log_factors: Option<&[f64]>,
        job: &Job,
    ) -> Result<Vec<[f64; 2]>> {
        self.for_each_value(values, job, |mixture, values| {
            values.iter().map(|y| mixture.log_density(y, log_factors)).collect()
        })
    }

    pub fn cdf(&self, values: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.for_each_value(values, job, |mixture, values| {
            values.iter().map(|y| mixture.cdf(y)).collect()
        })
    }

    /// Of probabilities strictly between zero and one.
    pub fn quantiles(&self, probabilities: &[f64], job: &Job) -> Result<Vec<f64>> {
        match self.interpolated_quantiles(probabilities, job)? {
            Some(found) => Ok(found),
            None => {
                self.for_each_value(probabilities, job, |mixture, asked| mixture.quantiles(asked))
            }
        }
    }

    /// The shortest intervals of a continuous response, or NaN where an end is on a bound.
    pub fn densest(&self, level: f64, job: &Job) -> Result<Vec<[f64; 2]>> {
        self.for_each_row(job, |mixture| mixture.densest(level))
    }

    /// For each row, what [`leave_one_out`] makes of its log-likelihood in each draw.
    pub fn leave_one_out(
        &self,
        y: &[f64],
        log_weights: &[f64],
        efficiency: f64,
        job: &Job,
    ) -> Result<Vec<[f64; 4]>> {
        self.for_each_value(y, job, |mixture, y| {
            let logs = mixture.log_terms(&y[0])?;
            let of_lane = |lane: usize| {
                let column: Vec<f64> = logs.iter().map(|values| values[lane]).collect();
                leave_one_out(&column, log_weights, efficiency)
            };
            Ok(vec![std::array::from_fn(of_lane)])
        })
    }
}
