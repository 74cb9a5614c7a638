//! A square matrix whose products cost only its non-zeros, where those are few.

use crate::numeric::Dense;

/// A listed entry costs about this many times one of a dense matrix.
const ENTRY_COST: usize = 6;

#[derive(Clone)]
pub struct Operator {
    dense: Dense,
    /// The non-zeros of each column, with their rows.
    sparse: Option<Vec<Vec<(usize, f64)>>>,
}

impl Operator {
    pub fn from_fn(size: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let dense = Dense::from_fn(size, size, value);
        let entries = |j| dense.column(j).iter().copied().enumerate().filter(|one| one.1 != 0.0);
        let count: usize = (0..size).map(|j| entries(j).count()).sum();
        let sparse = (ENTRY_COST * (count + 2 * size) < size * size)
            .then(|| (0..size).map(|j| entries(j).collect()).collect());
        Self { dense, sparse }
    }

    pub fn is_sparse(&self) -> bool {
        self.sparse.is_some()
    }

    pub fn column(&self, column: usize) -> &[f64] {
        self.dense.column(column)
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let Some(columns) = &self.sparse else { return self.dense.times(vector) };
        let mut product = vec![0.0; vector.len()];
        for (entries, factor) in columns.iter().zip(vector) {
            entries.iter().for_each(|&(row, entry)| product[row] += entry * factor);
        }
        product
    }

    pub fn transposed_times(&self, vector: Vec<f64>) -> Vec<f64> {
        let Some(columns) = &self.sparse else { return self.dense.transposed_times(vector) };
        columns.iter().map(|entries| sparse_dot(entries, &vector)).collect()
    }
}

pub fn sparse_dot(entries: &[(usize, f64)], vector: &[f64]) -> f64 {
    entries.iter().map(|&(place, entry)| entry * vector[place]).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::irregular;

    #[test]
    fn an_arrow_is_sparse_and_has_the_dense_products() {
        let arrow = |i, j| if i == j || j > 97 { irregular(100 * i + j) } else { 0.0 };
        let (matrix, x) = (Operator::from_fn(100, arrow), Vec::from_iter((0..100).map(irregular)));
        assert!(matrix.is_sparse());
        let found = [matrix.times(&x), matrix.transposed_times(x.clone())].concat();
        let expected = [matrix.dense.times(&x), matrix.dense.transposed_times(x)].concat();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12));
    }
}
