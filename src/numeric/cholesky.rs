//! Cholesky factors of a Gram matrix that leave out dependent columns, in two precisions.
//!
//! Column `j` is dependent when changing each column `k` by `tolerance[k]` in norm could make it
//! a combination of earlier ones. Row `j` of the inverse factor holds that combination over the
//! norm of its residual, so the test is that row's norm, weighted by the tolerances.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Col, Mat, MatRef, Par};

use super::{Double, Triangle, dot_double, norm};
use crate::error::Result;
use crate::runtime::Job;

/// A column may be left out with a residual of this many tolerances.
const TOLERATED_GROWTH: f64 = 100.0;

/// Float64 loses the square of the amplification: up to this, nine digits are left.
pub const PLAIN_AMPLIFICATION: f64 = 1e3;

/// `gram = lower lower'`, where `lower` has one column for each independent column.
pub struct Factor {
    /// The independent columns, in the order of the factor's own columns.
    pub kept: Vec<usize>,
    pub lower: Mat<f64>,
    /// The inverse of the kept rows of `lower`.
    pub inverse: Mat<f64>,
    /// For each column left out, the combination of all columns that vanishes.
    pub dependencies: Vec<Vec<f64>>,
    /// The rows and the columns of `inverse` in double-double, if it was found that way.
    precise_inverse: Option<[Vec<Vec<Double>>; 2]>,
}

impl Factor {
    /// The float64 factor, unless it would be inaccurate or a nonzero column may be dependent.
    pub fn plain(gram: &Triangle<Double>, tolerance: &[f64], job: &Job) -> Result<Option<Self>> {
        let size = gram.size();
        let (kept, zero): (Vec<usize>, Vec<usize>) =
            (0..size).partition(|&j| gram[(j, j)].hi != 0.0);
        let rank = kept.len();
        let (part, mut square) = (gram.part(&kept), Mat::zeros(rank, rank));
        for first in (0..rank).step_by(8) {
            // Eight rows fill a cache line of each column.
            let rows = first..rank.min(first + 8);
            for j in 0..rows.end {
                let column = square.col_as_slice_mut(j);
                (first.max(j)..rows.end).for_each(|i| column[i] = part.row(i)[j].hi);
            }
        }
        let Some((mut square, inverse)) =
            job.abandonable(rank.pow(3), || factor_and_invert(square))?
        else {
            return Ok(None);
        };
        (1..rank).for_each(|j| square.col_as_slice_mut(j)[..j].fill(0.0));
        let mut lower = square;
        if rank < size {
            let square = std::mem::replace(&mut lower, Mat::zeros(size, rank));
            for j in 0..rank {
                (j..rank).for_each(|i| lower[(kept[i], j)] = square[(i, j)]);
            }
        }
        let unit = |column: usize| (0..size).map(|j| f64::from(j == column)).collect();
        let dependencies = zero.into_iter().map(unit).collect();
        let factor = Self { kept, lower, inverse, dependencies, precise_inverse: None };
        // The whole inverse bounds each of its rows.
        let accurate = factor.amplification(&gram.norms()) <= PLAIN_AMPLIFICATION;
        Ok((accurate && factor.amplification(tolerance) < 1.0).then_some(factor))
    }

    /// The double-double factor. Of dependent columns, it keeps the earlier ones if it safely can.
    pub fn double(gram: &Triangle<Double>, tolerance: &[f64], job: &Job) -> Result<Self> {
        let (factor, lossy) = Self::in_order(gram, tolerance, (0..gram.size()).collect(), job)?;
        if !lossy {
            return Ok(factor);
        }
        // Barely independent early columns make any later one look dependent, at the cost of a
        // real part of it. Taking the most independent columns first loses nothing that matters.
        Ok(Self::in_order(gram, tolerance, pivot_order(gram, job)?, job)?.0)
    }

    /// The factor row by row, and whether a column left out was still far from those kept.
    fn in_order(
        gram: &Triangle<Double>,
        tolerance: &[f64],
        order: Vec<usize>,
        job: &Job,
    ) -> Result<(Self, bool)> {
        let size = gram.size();
        let column_norm = |j: usize| gram[(j, j)].hi.abs().sqrt();
        let (mut kept, mut lossy) = (Vec::<usize>::new(), false);
        let mut dependencies = vec![None; size];
        let mut lower: Vec<Vec<Double>> = vec![Vec::new(); size];
        let mut inverse_rows: Vec<Vec<Double>> = Vec::new();
        // Each from the diagonal down.
        let mut inverse_columns: Vec<Vec<Double>> = Vec::new();
        for column in order {
            job.check()?;
            let rank = kept.len();
            let mut row: Vec<Double> = Vec::with_capacity(rank + 1);
            for (k, &earlier) in kept.iter().enumerate() {
                let remainder = gram[(column, earlier)] - dot_double(&row, &lower[earlier]);
                row.push(remainder * inverse_columns[k][0]);
            }
            let residual_square = gram[(column, column)] - dot_double(&row, &row);
            let mut combination: Vec<Double> =
                (0..rank).map(|k| -dot_double(&row[k..], &inverse_columns[k])).collect();
            combination.push(1.0.into());
            kept.push(column);
            let slack = norm(kept.iter().zip(&combination).map(|(&k, c)| c.hi * tolerance[k]));

            if residual_square.hi > slack * slack {
                let pivot = residual_square.sqrt();
                let reciprocal = Double::from(1.0) / pivot;
                row.push(pivot);
                inverse_columns.push(Vec::new());
                for (entry, inverse_column) in combination.iter_mut().zip(&mut inverse_columns) {
                    *entry = *entry * reciprocal;
                    inverse_column.push(*entry);
                }
                inverse_rows.push(combination);
            } else {
                let mut dependency = vec![0.0; size];
                for (&k, entry) in kept.iter().zip(&combination) {
                    dependency[k] = entry.hi;
                }
                dependencies[column] = Some(dependency);
                let coarsest =
                    kept.iter().map(|&k| tolerance[k] / column_norm(k)).fold(0.0, f64::max);
                lossy |=
                    residual_square.hi.sqrt() > TOLERATED_GROWTH * coarsest * column_norm(column);
                kept.pop();
            }
            lower[column] = row;
        }
        let rounded = |rows: &[Vec<Double>]| {
            Mat::from_fn(rows.len(), kept.len(), |i, j| {
                rows[i].get(j).map_or(0.0, |entry| entry.hi)
            })
        };
        let (lower, inverse) = (rounded(&lower), rounded(&inverse_rows));
        let precise_inverse = Some([inverse_rows, inverse_columns]);
        let dependencies = dependencies.into_iter().flatten().collect();
        Ok((Self { kept, lower, inverse, dependencies, precise_inverse }, lossy))
    }

    /// The factor of a positive definite matrix in the precision that it needs, or `None`.
    pub fn positive_definite(matrix: &Triangle<Double>, job: &Job) -> Result<Option<Self>> {
        let tolerance: Vec<f64> = matrix.norms().iter().map(|norm| 1e-13 * norm).collect();
        if !tolerance.iter().all(|&tolerance| tolerance > 0.0 && tolerance.is_finite()) {
            return Ok(None);
        }
        let plain = Self::plain(matrix, &tolerance, job)?;
        let double =
            || Result::Ok(Self::in_order(matrix, &tolerance, (0..matrix.size()).collect(), job)?.0);
        let factor = plain.map_or_else(double, Ok)?;
        Ok(factor.dependencies.is_empty().then_some(factor))
    }

    /// The Frobenius norm of the inverse factor for columns in units of `norms`: with the
    /// columns' own norms, a bound on the condition number of the scaled design.
    pub fn amplification(&self, norms: &[f64]) -> f64 {
        norm(
            self.kept
                .iter()
                .enumerate()
                .map(|(k, &column)| norms[column] * self.inverse.get(k.., k).norm_l2()),
        )
    }

    /// `inverse` times a vector over the kept columns, to the precision of the factor.
    pub fn solve_lower(&self, right_side: &[Double]) -> Vec<Double> {
        match &self.precise_inverse {
            Some([rows, _]) => rows.iter().map(|row| dot_double(row, right_side)).collect(),
            None => rounded_product(self.inverse.as_ref(), right_side),
        }
    }

    /// Solves the equations of the kept columns, to the precision of the factor.
    pub fn solve(&self, right_side: &[Double]) -> Vec<Double> {
        let half = self.solve_lower(right_side);
        match &self.precise_inverse {
            Some([_, columns]) => {
                (0..half.len()).map(|k| dot_double(&columns[k], &half[k..])).collect()
            }
            None => rounded_product(self.inverse.transpose(), &half),
        }
    }
}

/// The columns in the order of a Cholesky factorisation that pivots on the scaled diagonal.
fn pivot_order(gram: &Triangle<Double>, job: &Job) -> Result<Vec<usize>> {
    let mut waiting: Vec<(usize, Double, Vec<Double>)> =
        (0..gram.size()).map(|j| (j, gram[(j, j)], Vec::new())).collect();
    let share =
        |(j, left, _): &(usize, Double, Vec<Double>)| (left.hi / gram[(*j, *j)].hi).max(0.0);
    let mut order = Vec::new();
    loop {
        let largest = waiting.iter().map(share).fold(0.0, f64::max);
        // Among near equals the earliest goes first. What is left at the end is rounding error.
        let Some(next) =
            waiting.iter().position(|entry| share(entry) > (0.25 * largest).max(1e-28))
        else {
            order.extend(waiting.iter().map(|entry| entry.0));
            return Ok(order);
        };
        let (pivot, square, pivot_row) = waiting.remove(next);
        let reciprocal = Double::from(1.0) / square.sqrt();
        for (column, left, row) in &mut waiting {
            job.check()?;
            let entry = (gram[(*column, pivot)] - dot_double(row, &pivot_row)) * reciprocal;
            *left += -(entry * entry);
            row.push(entry);
        }
        order.push(pivot);
    }
}

fn factor_and_invert(mut square: Mat<f64>) -> Option<(Mat<f64>, Mat<f64>)> {
    let size = square.nrows();
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    cholesky_in_place(square.as_mut(), Default::default(), Par::Seq, stack, Default::default())
        .ok()?;
    let mut inverse = Mat::zeros(size, size);
    invert_lower_triangular(inverse.as_mut(), square.as_ref(), Par::Seq);
    Some((square, inverse))
}

fn rounded_product(matrix: MatRef<'_, f64>, vector: &[Double]) -> Vec<Double> {
    (matrix * Col::from_fn(vector.len(), |k| vector[k].hi))
        .iter()
        .map(|&value| value.into())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gram_of(columns: &[[f64; 4]]) -> Triangle<Double> {
        let dot =
            |i: usize, j: usize| (0..4).map(|row| columns[i][row] * columns[j][row]).sum::<f64>();
        Triangle::from_fn(columns.len(), |i, j| dot(i, j).into())
    }

    #[test]
    fn a_sum_of_earlier_columns_is_left_out() {
        let gram =
            gram_of(&[[1., 2., 0., 1.], [0., 1., 3., 1.], [1., 4., 6., 3.], [5., 0., 0., 1.]]);
        assert!(Factor::plain(&gram, &[1e-6; 4], &Job::sequential()).unwrap().is_none());
        let factor = Factor::double(&gram, &[1e-11; 4], &Job::sequential()).unwrap();
        assert_eq!(factor.kept, [0, 1, 3]);
        assert_eq!(factor.dependencies, [[-1.0, -2.0, 1.0, 0.0]]);
    }

    #[test]
    fn both_precisions_solve_around_a_column_of_zeros() {
        let gram = gram_of(&[[1., 2., 0., 1.], [0.; 4], [0., 1., 3., 1.]]);
        let plain = Factor::plain(&gram, &[1e-11; 3], &Job::sequential()).unwrap().unwrap();
        let double = Factor::double(&gram, &[1e-11; 3], &Job::sequential()).unwrap();
        for factor in [plain, double] {
            // [[6, 3], [3, 11]] times [2, -1]
            let solution = factor.solve(&[9.0.into(), (-5.0).into()]);
            assert!((solution[0].hi - 2.0).abs() + (solution[1].hi + 1.0).abs() < 1e-14);
            assert_eq!(factor.dependencies, [[0.0, 1.0, 0.0]]);
        }
    }
}
