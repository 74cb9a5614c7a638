//! Factor analysis of standardised columns. Every method needs only their correlations, so a step's
//! cost does not depend on the rows, unless some values are missing.

mod model;
mod rotation;
mod scores;

pub use model::{FactorModel, FactorPrior, Incomplete, MIN_UNIQUENESS};
pub use rotation::Rotation;
pub use scores::Scorer;

use faer::{Mat, MatRef};

use crate::numeric::Square;

/// A point holds the loadings by rows, the uniquenesses, the standardised means, and the factors'
/// second moments. A report has the first two, the columns' own means and sds, and the factors'
/// correlations.
#[derive(Clone, Copy)]
pub struct Shape {
    pub columns: usize,
    pub factors: usize,
}

impl Shape {
    pub fn point_size(&self) -> usize {
        self.columns * (self.factors + 2) + self.factors * self.factors
    }

    pub fn report_size(&self) -> usize {
        self.point_size() + self.columns
    }

    /// The loadings, the uniquenesses, the means and the rest.
    fn parts<'a>(&self, point: &'a [f64]) -> [&'a [f64]; 4] {
        let (loadings, rest) = point.split_at(self.columns * self.factors);
        let (uniquenesses, rest) = rest.split_at(self.columns);
        let (means, rest) = rest.split_at(self.columns);
        [loadings, uniquenesses, means, rest]
    }

    fn loadings<'a>(&self, point: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_row_major_slice(self.parts(point)[0], self.columns, self.factors)
    }
}

fn view(square: &Square) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(square.values(), square.size(), square.size())
}

fn square(matrix: Mat<f64>) -> Square {
    Square::from_fn(matrix.nrows(), |i, j| matrix[(i, j)])
}

fn by_rows(matrix: MatRef<'_, f64>) -> impl Iterator<Item = f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied())
}
