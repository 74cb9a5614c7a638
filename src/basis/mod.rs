//! The columns that a term makes from one value of each of its factors.

mod extent;
mod points;
mod polynomials;
mod splines;

pub use extent::Extent;
use faer::Mat;
pub use points::Points;
pub use polynomials::Recurrence;
pub use splines::{BSplines, NaturalSplines};

use crate::numeric::{Double, exp_in_place};

pub enum Coding {
    Plain,
    Powers { degree: usize },
    Orthogonal(Recurrence),
    Radial { centres: Vec<f64>, width: f64 },
    BSplines(BSplines),
    Natural(NaturalSplines),
}

impl Coding {
    pub fn size(&self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Powers { degree } => *degree,
            Self::Orthogonal(recurrence) => recurrence.centres.len(),
            Self::Radial { centres, .. } => centres.len(),
            Self::BSplines(splines) => splines.size(),
            Self::Natural(splines) => splines.size(),
        }
    }

    /// Rows by functions. A value that is not finite has NaN for all.
    pub fn columns(&self, x: &[f64]) -> Mat<f64> {
        let mut columns = match self {
            Self::Plain => return by_column(x, 1, |_, x| x),
            Self::Powers { degree } => {
                // Raw powers are nearly dependent, so each is rounded only once.
                let mut powers = vec![Double::from(1.0); x.len()];
                let mut columns = Mat::zeros(x.len(), *degree);
                for column in columns.col_iter_mut() {
                    for ((value, power), &x) in column.iter_mut().zip(&mut powers).zip(x) {
                        *power = *power * x;
                        *value = power.hi;
                    }
                }
                columns
            }
            Self::Orthogonal(recurrence) => recurrence.columns(x),
            Self::Radial { centres, width } => {
                let mut columns =
                    by_column(x, centres.len(), |k, x| -0.5 * ((x - centres[k]) / width).powi(2));
                (0..centres.len()).for_each(|k| exp_in_place(columns.col_as_slice_mut(k)));
                columns
            }
            Self::BSplines(splines) => splines.columns(x, false),
            Self::Natural(splines) => splines.columns(x, false),
        };
        for row in (0..x.len()).filter(|&row| !x[row].is_finite()) {
            columns.row_mut(row).fill(f64::NAN);
        }
        columns
    }

    /// The derivatives of those functions.
    pub fn slopes(&self, x: &[f64]) -> Mat<f64> {
        match self {
            Self::Plain | Self::Powers { .. } => {
                by_column(x, self.size(), |k, x| (k + 1) as f64 * x.powi(k as i32))
            }
            Self::Orthogonal(recurrence) => recurrence.slopes(x),
            Self::Radial { centres, width } => {
                let columns = self.columns(x);
                Mat::from_fn(x.len(), self.size(), |row, k| {
                    columns[(row, k)] * (centres[k] - x[row]) / width / width
                })
            }
            Self::BSplines(splines) => splines.columns(x, true),
            Self::Natural(splines) => splines.columns(x, true),
        }
    }
}

/// A function of the column and the value, in loops that vectorise.
fn by_column(x: &[f64], size: usize, function: impl Fn(usize, f64) -> f64) -> Mat<f64> {
    let mut columns = Mat::zeros(x.len(), size);
    for k in 0..size {
        columns
            .col_as_slice_mut(k)
            .iter_mut()
            .zip(x)
            .for_each(|(value, &x)| *value = function(k, x));
    }
    columns
}

/// All products of a column of each, the `first` varying fastest.
pub fn crossed(first: Mat<f64>, second: Mat<f64>) -> Mat<f64> {
    let size = first.ncols();
    let mut products = Mat::zeros(first.nrows(), size * second.ncols());
    for k in 0..products.ncols() {
        let pairs = first.col_as_slice(k % size).iter().zip(second.col_as_slice(k / size));
        products
            .col_as_slice_mut(k)
            .iter_mut()
            .zip(pairs)
            .for_each(|(product, (a, b))| *product = a * b);
    }
    products
}
