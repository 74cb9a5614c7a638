//! Orthogonal transformations of a least-squares system whose rows and columns may differ in scale
//! by any factor.

use faer::{ColRef, Mat, MatRef, Side};
use pulp::Simd;

use super::{largest, position_of_largest, safe_norm};
use crate::error::{Error, Refusal, Result};
use crate::numeric::arch;
use crate::runtime::Job;
use crate::statistics::tall;

/// Up to this ratio of singular values, the usual SVD finds the small ones to eleven digits.
const ORDINARY_CONDITION: f64 = 1e5;
/// Up to this ratio of eigenvalues, the rows' own products give the small ones to ten digits.
const SQUARED_CONDITION: f64 = 1e6;
/// Jacobi's method converges quadratically, and takes about five.
const MAX_SWEEPS: usize = 60;

/// The equations `rows x = target`.
pub struct System {
    pub rows: Vec<Vec<f64>>,
    pub target: Vec<f64>,
    pub columns: usize,
}

/// The same equations, as `values * (right' x) = target`.
pub struct Decomposition {
    pub values: Vec<f64>,
    pub target: Vec<f64>,
    /// Its columns are orthonormal. Any beyond the values span the null space.
    pub right: Mat<f64>,
}

/// As [`System::decompose`], with no null space, for rows that may be very long. Each is a column of
/// `transposed`, whose memory the singular vectors take over.
pub fn decompose_thinly(
    mut transposed: Mat<f64>,
    target: Vec<f64>,
    job: &Job,
) -> Result<Decomposition> {
    let (length, count) = transposed.shape();
    let add = |sums: &mut _, piece| tall::add_cross_products(sums, transposed.get(piece, ..));
    let products = tall::sum_pieces(count, length, job, add)?;
    if (1e-200..1e200).contains(&products.norm_max()) && products.is_all_finite() {
        let eigen =
            job.abandonable(8 * count.pow(3), move || products.self_adjoint_eigen(Side::Lower))?;
        let eigen = eigen.map_err(|_| Error::NotFinite)?;
        let (squares, left) = (eigen.S().column_vector(), eigen.U());
        let rotated = |left: MatRef<'_, f64>| {
            (left.transpose() * ColRef::from_slice(&target)).iter().copied().collect()
        };
        if squares[count - 1] <= SQUARED_CONDITION * squares[0] {
            let values: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
            let over_values = Mat::from_fn(count, count, |i, k| left[(i, k)] / values[k]);
            tall::multiply_in_place(transposed.as_mut(), over_values.as_ref(), job)?;
            return Ok(Decomposition { values, target: rotated(left), right: transposed });
        }
        if squares[count - 1] <= ORDINARY_CONDITION.powi(2) * squares[0] {
            let svd = job.abandonable(8 * length * count * count, move || transposed.thin_svd())?;
            let svd = svd.map_err(|_| Error::NotFinite)?;
            let values = svd.S().column_vector().iter().copied().collect();
            return Ok(Decomposition {
                values,
                target: rotated(svd.V()),
                right: svd.U().to_owned(),
            });
        }
    }
    let rows = (0..count).map(|k| transposed.col_as_slice(k).to_vec()).collect();
    drop(transposed);
    System { rows, target, columns: length }.decompose_by_jacobi(false, job)
}

impl System {
    /// Makes `column` zero below row `pivot`. faer's QR would instead drop a column that is close
    /// to the span of others.
    pub fn eliminate(&mut self, pivot: usize, column: usize, job: &Job) -> Result<()> {
        job.check()?;
        for row in pivot + 1..self.rows.len() {
            let (kept, removed) = (self.rows[pivot][column], self.rows[row][column]);
            if removed != 0.0 {
                let length = kept.hypot(removed).copysign(kept);
                let (cos, sin) = (kept / length, removed / length);
                let reflection = [-cos, -sin, -sin, cos];
                self.mix([pivot, row], reflection, reflection);
                self.rows[row][column] = 0.0;
            }
        }
        Ok(())
    }

    /// Multiplies a pair of rows, and their targets, by 2 by 2 matrices.
    fn mix(&mut self, pair: [usize; 2], of_rows: [f64; 4], [a, b, c, d]: [f64; 4]) {
        let [first, second] = self.rows.get_disjoint_mut(pair).expect("the rows differ");
        mix(first, second, of_rows);
        let [first, second] = self.target.get_disjoint_mut(pair).expect("the rows differ");
        (*first, *second) = (a * *first + b * *second, c * *first + d * *second);
    }

    /// The rows must be finite, and no more than the columns.
    pub fn decompose(self, job: &Job) -> Result<Decomposition> {
        let unit = largest(self.rows.iter().flatten().map(|value| value.abs()));
        if unit > 0.0 {
            let matrix = Mat::from_fn(self.rows.len(), self.columns, |i, j| self.rows[i][j] / unit);
            let cost = 16 * self.rows.len() * self.columns.pow(2);
            let svd = job.abandonable(cost, move || matrix.svd())?.map_err(|_| Error::NotFinite)?;
            let values: Vec<f64> = svd.S().column_vector().iter().map(|one| one * unit).collect();
            if values[0] <= ORDINARY_CONDITION * values[values.len() - 1] {
                let target = svd.U().transpose() * ColRef::from_slice(&self.target);
                let target = target.iter().copied().collect();
                return Ok(Decomposition { values, target, right: svd.V().to_owned() });
            }
        }
        self.decompose_by_jacobi(true, job)
    }

    /// One-sided Jacobi rotations, after a QR factorisation with complete pivoting, keep every
    /// singular value accurate whatever the scales (Drmač and Veselić, 2008).
    fn decompose_by_jacobi(mut self, with_null: bool, job: &Job) -> Result<Decomposition> {
        let mut order = self.triangularise(job)?;
        let (rank, size) = (order.len(), self.columns);
        let mut values = self.orthogonalise(rank, job)?;
        values.resize(self.rows.len(), 0.0);
        if !with_null {
            let entry = |i, k: usize| if k < rank { self.rows[k][i] } else { 0.0 };
            let right = Mat::from_fn(size, values.len(), entry);
            return Ok(Decomposition { values, target: self.target, right });
        }

        // In the pivots' order, the reflections keep the small entries of the null space accurate.
        let others: Vec<usize> = (0..size).filter(|column| !order.contains(column)).collect();
        order.extend(others);
        let mut right =
            Mat::from_fn(size, size, |i, k| if k < rank { self.rows[k][i] } else { 0.0 });
        if rank < size {
            let span = Mat::from_fn(size, rank, |i, k| self.rows[k][order[i]]);
            let whole = job.abandonable(4 * rank * size * size, move || span.qr().compute_Q())?;
            for k in rank..size {
                order.iter().enumerate().for_each(|(i, &row)| right[(row, k)] = whole[(i, k)]);
            }
        }
        Ok(Decomposition { values, target: self.target, right })
    }

    /// Eliminates below the largest entry that is left, until none is. Gives those entries' columns.
    fn triangularise(&mut self, job: &Job) -> Result<Vec<usize>> {
        let mut pivots = Vec::new();
        for step in 0..self.rows.len() {
            let sizes: Vec<f64> =
                self.rows[step..].iter().map(|row| ColRef::from_slice(row).norm_max()).collect();
            let row = step + position_of_largest(sizes.into_iter());
            let column = position_of_largest(self.rows[row].iter().map(|value| value.abs()));
            if self.rows[row][column] == 0.0 {
                break;
            }
            self.rows.swap(step, row);
            self.target.swap(step, row);
            self.eliminate(step, column, job)?;
            pivots.push(column);
        }
        Ok(pivots)
    }

    /// Rotates the first `count` rows until they are orthogonal. They are held as unit vectors,
    /// apart from the norms that this gives, so that no square leaves the range of float64.
    fn orthogonalise(&mut self, count: usize, job: &Job) -> Result<Vec<f64>> {
        let (mut norms, mut widest) = (vec![1.0; count], f64::INFINITY);
        for _ in 0..MAX_SWEEPS {
            for (row, norm) in self.rows.iter_mut().zip(&mut norms) {
                let length = safe_norm(row.iter().copied());
                row.iter_mut().for_each(|value| *value /= length);
                *norm *= length;
            }
            if widest <= 4.0 * f64::EPSILON * (self.columns as f64).sqrt() {
                return Ok(norms);
            }
            widest = 0.0;
            for j in 0..count {
                job.check()?;
                for k in j + 1..count {
                    let pair = if norms[j] >= norms[k] { [j, k] } else { [k, j] };
                    widest = widest.max(self.rotate(pair, &mut norms).abs());
                }
            }
        }
        Err(Refusal::PosteriorOverflow.into())
    }

    /// Makes two rows orthogonal, and gives the cosine that they had.
    fn rotate(&mut self, [long, short]: [usize; 2], norms: &mut [f64]) -> f64 {
        let cosine = inner_product(&self.rows[long], &self.rows[short]);
        let ratio = norms[short] / norms[long];
        let gap = (1.0 - ratio) * (1.0 + ratio);
        // A cosine far below rounding matters if the norms are as far apart, and so the priors.
        if cosine.abs() <= f64::EPSILON * ratio {
            return cosine;
        }
        let step = 2.0 * cosine / (gap + (gap * gap + (2.0 * cosine * ratio).powi(2)).sqrt());
        let tan = step * ratio;
        let cos = (1.0 + tan * tan).sqrt().recip();
        let [gain, loss] = [1.0 + tan * ratio * cosine, 1.0 - step * cosine].map(f64::sqrt);
        let of_units = [cos / gain, cos * tan * ratio / gain, -cos * step / loss, cos / loss];
        self.mix([long, short], of_units, [cos, cos * tan, -cos * tan, cos]);
        norms[long] *= gain;
        norms[short] *= loss;
        cosine
    }
}

#[pulp::with_simd(mix = arch())]
#[inline(always)]
fn mix_with<S: Simd>(_simd: S, first: &mut [f64], second: &mut [f64], matrix: [f64; 4]) {
    let [a, b, c, d] = matrix;
    for (x, y) in first.iter_mut().zip(second) {
        (*x, *y) = (a * *x + b * *y, c * *x + d * *y);
    }
}

fn inner_product(left: &[f64], right: &[f64]) -> f64 {
    ColRef::from_slice(left).transpose() * ColRef::from_slice(right)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::irregular;

    fn system(rows: Vec<Vec<f64>>) -> System {
        let target = (0..rows.len()).map(|row| 1.0 + row as f64).collect();
        System { columns: rows[0].len(), rows, target }
    }

    #[test]
    fn tiny_values_and_tiny_entries_keep_their_digits() {
        // To first order in 1e-200, the second vector is orthogonal to the first row.
        let rows = vec![vec![3e100, 1e-100], vec![4e100, 2e-100]];
        let found = system(rows).decompose(&Job::sequential()).unwrap();
        let entry = -found.right[(0, 1)] / found.right[(1, 1)];
        for (found, expected) in
            [(found.values[0], 5e100), (found.values[1], 0.4e-100), (entry, 0.44e-200)]
        {
            assert!((found / expected - 1.0).abs() < 1e-14, "{found}");
        }
    }

    #[test]
    fn jacobi_agrees_with_the_usual_method_on_a_wide_system() {
        let rows = || (0..7).map(|i| (0..11).map(|j| irregular(11 * i + j)).collect()).collect();
        let least_norm_solution = |found: &Decomposition| {
            let steps = faer::Col::from_fn(7, |k| found.target[k] / found.values[k]);
            found.right.subcols(0, 7) * steps
        };
        let usual = system(rows()).decompose(&Job::sequential()).unwrap();
        let found = system(rows()).decompose_by_jacobi(true, &Job::sequential()).unwrap();
        assert!((least_norm_solution(&found) - least_norm_solution(&usual)).norm_max() < 1e-12);
        let products = found.right.transpose() * &found.right;
        assert!((products - Mat::<f64>::identity(11, 11)).norm_max() < 1e-14);
    }
}
