//! A copy of some standardised columns, each of which can be read by itself.

use faer::Mat;
use pulp::Simd;

use crate::numeric::{dot_lanes, widest};

pub enum Subset {
    Dense(Mat<f64>),
    Sparse {
        /// How many rows there are.
        length: usize,
        /// Where each column's entries begin, and where the last one's end.
        starts: Vec<usize>,
        rows: Vec<u32>,
        values: Vec<f64>,
    },
}

impl Subset {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(columns) => columns.nrows(),
            Self::Sparse { length, .. } => *length,
        }
    }

    /// The rows and the values of a sparse column.
    pub fn entries(&self, column: usize) -> (&[u32], &[f64]) {
        let Self::Sparse { starts, rows, values, .. } = self else { unreachable!("it is sparse") };
        let own = starts[column]..starts[column + 1];
        (&rows[own.clone()], &values[own])
    }

    #[inline]
    pub fn dot(&self, column: usize, vector: &[f64]) -> f64 {
        if let Self::Dense(columns) = self {
            return inner_product(columns.col_as_slice(column), vector);
        }
        let ((rows, values), mut sums) = (self.entries(column), [0.0; 4]);
        let ((rows, last_rows), (values, last_values)) =
            (rows.as_chunks::<4>(), values.as_chunks::<4>());
        for (rows, values) in rows.iter().zip(values) {
            (0..4).for_each(|k| sums[k] += values[k] * vector[rows[k] as usize]);
        }
        let rest =
            last_rows.iter().zip(last_values).map(|(&row, value)| value * vector[row as usize]);
        rest.sum::<f64>() + (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// Adds a multiple of a column to `sums`, times any `weights`.
    #[inline]
    pub fn add(&self, column: usize, factor: f64, weights: Option<&[f64]>, sums: &mut [f64]) {
        if let Self::Dense(columns) = self {
            return add_multiple(sums, columns.col_as_slice(column), factor, weights);
        }
        let (rows, values) = self.entries(column);
        let each = rows.iter().map(|&row| row as usize).zip(values);
        match weights {
            Some(weights) => {
                each.for_each(|(row, value)| sums[row] += factor * value * weights[row])
            }
            None => each.for_each(|(row, value)| sums[row] += factor * value),
        }
    }

    /// The sum of some columns' multiples.
    pub fn combine(&self, factors: impl Iterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut sums = vec![0.0; self.rows()];
        factors
            .filter(|&(_, factor)| factor != 0.0)
            .for_each(|(j, factor)| self.add(j, factor, None, &mut sums));
        sums
    }
}

/// The sum of some vectors, of which there is at least one.
pub fn sum_parts(mut parts: Vec<Vec<f64>>) -> Vec<f64> {
    let mut sums = parts.swap_remove(0);
    parts.iter().for_each(|part| add_multiple(&mut sums, part, 1.0, None));
    sums
}

#[pulp::with_simd(inner_product = widest())]
#[inline(always)]
pub fn inner_product_with<S: Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    dot_lanes(simd, left, right)
}

#[pulp::with_simd(add_multiple = widest())]
#[inline(always)]
pub fn add_multiple_with<S: Simd>(
    _simd: S,
    sums: &mut [f64],
    values: &[f64],
    factor: f64,
    weights: Option<&[f64]>,
) {
    let each = sums.iter_mut().zip(values);
    match weights {
        Some(weights) => {
            each.zip(weights).for_each(|((sum, value), weight)| *sum += factor * value * weight)
        }
        None => each.for_each(|(sum, value)| *sum += factor * value),
    }
}

/// A column's inner products with `slopes` and `weights`, and that of its squares with `weights`.
#[pulp::with_simd(moments = widest())]
#[inline(always)]
pub fn moments_with<S: Simd>(
    simd: S,
    column: &[f64],
    slopes: &[f64],
    weights: &[f64],
    space: &mut [f64],
) -> [f64; 3] {
    space.iter_mut().zip(column).for_each(|(square, value)| *square = value * value);
    [
        dot_lanes(simd, column, slopes),
        dot_lanes(simd, column, weights),
        dot_lanes(simd, &space[..column.len()], weights),
    ]
}
