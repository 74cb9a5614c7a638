//! A small matrix whose products with vectors use the panel kernels.

use super::products::{add_inner_products, combine};
use super::{Panel, Runs};

pub struct Dense(Panel);

impl Clone for Dense {
    /// A copy of the storage could lose its alignment.
    fn clone(&self) -> Self {
        Self::from_fn(self.0.rows(), self.0.columns(), |i, j| self.column(j)[i])
    }
}

impl Dense {
    pub fn from_fn(rows: usize, columns: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        Self(Panel::from_fn(rows, columns, value))
    }

    pub fn column(&self, column: usize) -> &[f64] {
        &self.0.column(column)[..self.0.rows()]
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; self.0.padded_rows()];
        combine(&mut product, &self.0, 0.0, vector, Runs::NONE);
        product.truncate(self.0.rows());
        product
    }

    pub fn transposed_times(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.resize(self.0.padded_rows(), 0.0);
        let mut product = vec![0.0; self.0.columns()];
        add_inner_products(&mut product, &self.0, &vector, Runs::NONE);
        product
    }
}
