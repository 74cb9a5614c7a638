//! What a generalised model keeps from one evaluation to the next, and the layout of its points.
//!
//! A point is the coefficients' coordinates, the auxiliaries, and the terms' matrices. An auxiliary
//! is its logarithm or, if it has a limit, its distance from that, which may be zero like a variance.

use std::ops::Range;
use std::sync::OnceLock;

use faer::Mat;

use super::responses::{Responses, RowLoss, row_loss};
use super::runs::Run;
use crate::data::Rows;
use crate::error::{Refusal, Result};
use crate::family::component;
use crate::family::{Choice, Support};
use crate::mixed::covariance::Terms;
use crate::mixed::fixed::{Fixed, about};
use crate::mixed::identification;
use crate::mixed::search::Space;
use crate::mixed::sums::{GroupBlock, GroupRows, GroupSums};
use crate::runtime::Job;

pub struct Model<'a> {
    pub fixed: &'a Fixed<'a>,
    pub rows: Rows<'a>,
    pub choice: Choice,
    pub parts: Vec<Part>,
    /// The rows in other orders, once an approximation asks for them.
    pub by_level: OnceLock<Vec<Run>>,
    pub by_site: OnceLock<Vec<Run>>,
    pub terms: Terms,
    pub space: Space,
    /// Of the linear predictor. Only an identity link gives it one.
    pub unit: f64,
    /// What the sums take from the predictors, and the orthonormal lines about that.
    pub shift: Vec<f64>,
    pub basis: Mat<f64>,
    /// The terms of the log-likelihood that hold no parameter.
    pub constant: f64,
    pub mean_response: f64,
    /// The least distance from a limit, at which derivatives still keep their digits.
    margin: f64,
}

/// A block of rows.
pub struct Part {
    pub range: Range<usize>,
    pub responses: Responses,
    pub groups: GroupBlock,
}

impl<'a> Model<'a> {
    /// It also gives the sums under the rows' own weights.
    pub fn new(
        fixed: &'a Fixed<'a>,
        (rows, groups): (Rows<'a>, &[GroupRows<'_>]),
        columns: &[Vec<Vec<usize>>],
        (choice, auxiliaries): (Choice, &[f64]),
        job: &Job,
    ) -> Result<(Self, GroupSums)> {
        let mut parts = Vec::new();
        let sums = GroupSums::of(&rows, groups, job, |range, block| {
            let responses = Responses::of(&rows, range.clone());
            parts.push(Part { range, responses, groups: block.clone() });
        })?;
        let (declared, family) = (choice.declaration(), component(choice, auxiliaries));
        let (mut constant, mut total, mut are_single) = (0.0, 0.0, true);
        for Responses { y, weight, trials, .. } in parts.iter().map(|part| &part.responses) {
            for row in (0..y.len()).filter(|&row| weight[row] != 0.0) {
                constant += weight[row] * family.constant(y[row], trials[row]);
                total += weight[row] * y[row];
                are_single &= trials[row] == 1.0;
            }
        }
        let has_scale = choice.auxiliaries().first().is_some_and(|one| one.is_scale);
        let unit = if has_scale { auxiliaries[0] } else { 1.0 };
        let terms = Terms::new(&sums, columns, fixed.weight() * unit * unit)?;
        let shift = sums.shift[..rows.predictors()].to_vec();
        let (basis, rank) = (about(&fixed.basis, &fixed.origin, &shift), fixed.rank());

        // A single trial or a class comes of a latent response, whose noise has no known size.
        let is_binary =
            (declared.support == Support::Successes && are_single) || choice.classes > 0;
        let noisy_rows = is_binary.then_some(fixed.weight());
        identification::check(&sums, &terms, (&sums.times(&basis), rank, rank), noisy_rows)?;
        if let Some(group) = (0..groups.len()).find(|&f| are_pure(&parts, &sums, f, choice)) {
            return Err(Refusal::PureLevels { group }.into());
        }

        let limited = usize::from(choice.limit().is_some());
        let space = Space {
            free: rank + auxiliaries.len() - limited,
            sizes: [&[1][..limited], &terms.space.sizes].concat(),
        };
        let mean_response = total / fixed.weight();
        let margin =
            1e-8 / if declared.support.is_discrete() { mean_response.max(1.0) } else { 1.0 };

        let model = Self {
            fixed,
            rows,
            choice,
            parts,
            by_level: OnceLock::new(),
            by_site: OnceLock::new(),
            terms,
            space,
            unit,
            shift,
            basis,
            constant,
            mean_response,
            margin,
        };
        Ok((model, sums))
    }

    pub fn auxiliaries(&self) -> Range<usize> {
        self.fixed.rank()..self.fixed.rank() + self.choice.auxiliaries().len()
    }

    pub fn variances<'p>(&self, point: &'p [f64]) -> &'p [f64] {
        &point[self.auxiliaries().end..]
    }

    fn limits(&self) -> impl Iterator<Item = Option<f64>> {
        let declared = self.choice.auxiliaries().iter();
        declared.map(|one| one.limit.as_ref().map(|limit| limit.value))
    }

    /// Each auxiliary's logarithm, and the derivative of that by its place in the point.
    pub fn logarithms(&self, point: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let one = |(limit, &own): (Option<f64>, &f64)| match limit {
            None => (own, 1.0),
            Some(limit) => {
                let (sign, distance) = (if limit == 0.0 { 1.0 } else { -1.0 }, own + self.margin);
                (sign * distance.ln(), sign / distance)
            }
        };
        self.limits().zip(&point[self.auxiliaries()]).map(one).unzip()
    }

    pub fn loss(&self, point: &[f64]) -> Box<dyn RowLoss> {
        row_loss(self.choice, &Vec::from_iter(self.logarithms(point).0.iter().map(|log| log.exp())))
    }

    pub fn values(&self, point: &[f64]) -> Vec<f64> {
        let each = self.limits().zip(&point[self.auxiliaries()]).zip(self.logarithms(point).0);
        each.map(|((limit, &own), log)| limit.filter(|_| own == 0.0).unwrap_or(log.exp())).collect()
    }

    pub fn point(&self, coefficients: &[f64], auxiliaries: &[f64], variances: &[f64]) -> Vec<f64> {
        let own = self.limits().zip(auxiliaries).map(|(limit, &value)| match limit {
            None => value.ln(),
            Some(limit) => {
                (if limit == 0.0 { value } else { value.recip() } - self.margin).max(0.0)
            }
        });
        [self.fixed.coordinates(coefficients), own.collect(), variances.to_vec()].concat()
    }
}

/// Whether each level's responses all lie at one end of their range. The likelihood then rises for
/// ever with the intercepts' sd.
fn are_pure(parts: &[Part], sums: &GroupSums, group: usize, choice: Choice) -> bool {
    let mut signs = vec![0.0; sums.groups[group].levels];
    let is_pure = |part: &Part| {
        let Responses { y, weight, trials, .. } = &part.responses;
        let mut counted =
            part.groups.cells[group].iter().enumerate().filter(|&(row, _)| weight[row] != 0.0);
        counted.all(|(row, &level)| {
            let sign = choice.separation_sign(y[row], trials[row]);
            sign != 0.0 && std::mem::replace(&mut signs[level as usize], sign) != -sign
        })
    };
    sums.groups[group].has_intercept && parts.iter().all(is_pure)
}
