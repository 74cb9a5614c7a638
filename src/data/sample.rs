//! A few of the rows, spread over them all, and copies of them.

use super::{Matrix, NARROW, OwnedCompressed, Predictors, Rows};

/// Rows in memory of their own. Each stands for one row.
pub struct OwnedRows {
    x: OwnedPredictors,
    y: Vec<f64>,
    weights: Option<Vec<f64>>,
    offset: Option<Vec<f64>>,
    trials: Option<Vec<f64>>,
}

enum OwnedPredictors {
    /// By rows, of so many columns.
    Dense(Vec<f64>, usize),
    Sparse(OwnedCompressed),
}

impl OwnedRows {
    pub fn view(&self) -> Rows<'_> {
        fn column(values: &[f64]) -> Matrix<'_> {
            Matrix::from_rows(values, 1)
        }

        Rows {
            x: match &self.x {
                OwnedPredictors::Dense(x, columns) => {
                    Predictors::Array(Matrix::with_shape(x, [self.y.len(), *columns]))
                }
                OwnedPredictors::Sparse(x) => Predictors::Compressed(x.view()),
            },
            y: column(&self.y),
            weights: self.weights.as_deref().map(column),
            offset: self.offset.as_deref().map(column),
            trials: self.trials.as_deref().map(column),
            frequencies: None,
        }
    }
}

impl Rows<'_> {
    /// How many equal rows one stands for.
    pub fn frequency(&self, row: usize) -> f64 {
        self.frequencies.map_or(1.0, |frequencies| frequencies.get(row, 0))
    }

    /// The weight of one of those.
    pub fn single_weight(&self, row: usize) -> f64 {
        self.weight(row) / self.frequency(row).max(1.0)
    }

    /// The rows that have a say in the fit.
    pub fn counted(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).filter(|&row| self.weight(row) != 0.0)
    }

    /// The indices of up to `most` rows that count. One that stands for several may come as often.
    pub fn sample(&self, most: usize) -> Vec<usize> {
        let total = match self.weights {
            None => self.count() as u64,
            Some(_) => self.counted().map(|row| self.frequency(row) as u64).sum(),
        };
        let most = total.min(most as u64);
        // One from each stretch. Multiples of the golden ratio fall in step with no period.
        let bound = |k: u64| (u128::from(k) * u128::from(total) / u128::from(most)) as u64;
        let pick = |k: u64| {
            bound(k)
                + ((k as f64 * 0.618_033_988_7).fract() * (bound(k + 1) - bound(k)) as f64) as u64
        };
        if self.weights.is_none() {
            return (0..most).map(|k| pick(k) as usize).collect();
        }
        let (mut picks, mut passed, mut found) = ((0..most).map(pick).peekable(), 0, Vec::new());
        for row in self.counted() {
            passed += self.frequency(row) as u64;
            while picks.next_if(|&pick| pick < passed).is_some() {
                found.push(row);
            }
        }
        found
    }

    pub fn take(&self, indices: &[usize]) -> OwnedRows {
        let column = |values: Matrix<'_>| indices.iter().map(|&row| values.get(row, 0)).collect();
        let row = |&row: &usize| (0..self.predictors()).map(move |column| self.x.get(row, column));
        OwnedRows {
            x: if self.x.is_sparse() && self.predictors() > NARROW {
                OwnedPredictors::Sparse(self.x.compress(indices))
            } else {
                OwnedPredictors::Dense(indices.iter().flat_map(row).collect(), self.predictors())
            },
            y: column(self.y),
            weights: self
                .weights
                .map(|_| indices.iter().map(|&row| self.single_weight(row)).collect()),
            offset: self.offset.map(column),
            trials: self.trials.map(column),
        }
    }
}
