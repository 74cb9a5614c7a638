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
        let mut product = Vec::new();
        self.write_times(vector, &mut product);
        product
    }

    pub fn write_times(&self, vector: &[f64], product: &mut Vec<f64>) {
        product.resize(self.0.padded_rows(), 0.0);
        combine(product, &self.0, 0.0, vector, Runs::NONE);
        product.truncate(self.0.rows());
    }

    pub fn transposed_times(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let mut product = vec![0.0; self.0.columns()];
        self.add_transposed_times(&mut vector, &mut product);
        product
    }

    /// For as many columns as there are `sums`. It pads `vector` for the while.
    pub fn add_transposed_times(&self, vector: &mut Vec<f64>, sums: &mut [f64]) {
        vector.resize(self.0.padded_rows(), 0.0);
        add_inner_products(sums, &self.0, vector, Runs::NONE);
        vector.truncate(self.0.rows());
    }
}
