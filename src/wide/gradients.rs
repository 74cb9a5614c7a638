//! Preconditioned conjugate gradients.

use super::subset::{add_multiple, inner_product};
use crate::error::Result;
use crate::runtime::Job;

pub struct ConjugateGradients<'a> {
    /// Of the matrix's diagonal. A zero holds its variable at zero.
    pub inverses: &'a [f64],
    /// It ends once the residuals' squares, times these, sum to less than the `target`'s.
    pub weights: &'a [f64],
    pub target: f64,
}

impl ConjugateGradients<'_> {
    /// Solves the equations whose matrix `times` multiplies by, taking steps from the `budget`.
    /// It says whether it reached the target.
    pub fn solve(
        &self,
        mut times: impl FnMut(&[f64]) -> Result<Vec<f64>>,
        mut residuals: Vec<f64>,
        budget: &mut usize,
        job: &Job,
    ) -> Result<(Vec<f64>, bool)> {
        let (mut solution, mut direction) =
            (vec![0.0; residuals.len()], vec![0.0; residuals.len()]);
        let (mut squares, mut before) = (solution.clone(), f64::INFINITY);
        loop {
            job.check()?;
            squares
                .iter_mut()
                .zip(&residuals)
                .for_each(|(square, residual)| *square = residual * residual);
            let is_solved = inner_product(&squares, self.weights) <= self.target * self.target;
            if is_solved || *budget == 0 {
                return Ok((solution, is_solved));
            }
            *budget -= 1;
            let size = inner_product(&squares, self.inverses);
            let kept = size / before;
            direction.iter_mut().for_each(|value| *value *= kept);
            add_multiple(&mut direction, &residuals, 1.0, Some(self.inverses));
            let change = times(&direction)?;
            let length = size / inner_product(&direction, &change);
            if !(length > 0.0 && length.is_finite()) {
                return Ok((solution, false));
            }
            add_multiple(&mut solution, &direction, length, None);
            add_multiple(&mut residuals, &change, -length, None);
            before = size;
        }
    }
}
