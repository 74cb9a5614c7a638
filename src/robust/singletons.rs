//! The parameters that move the fit of just one row or cluster.
//!
//! The fit makes that one's score zero along them, so a sandwich would see no variance there.

use std::f64::consts::TAU;
use std::hash::{DefaultHasher, Hash, Hasher};

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::whitening::{FULL_LEVERAGE, Whitening};
use crate::error::{Error, Result};
use crate::numeric::{difference, matrix_format};
use crate::reduction::{Dataset, Partition, Reduction};
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Below this share, a parameter's part in a direction may be rounding.
const NEGLIGIBLE: f64 = 1e-5;

/// A matrix that keeps the length of just the directions that lie within one row or cluster.
///
/// For rows it is the products of those of leverage one. For clusters it is all the products, each
/// cluster's turned by an angle of its own, so that a sum over several comes out shorter.
#[derive(Serialize, Deserialize)]
pub struct TurnedProducts(Whitening);

#[derive(Serialize, Deserialize)]
pub struct Products(#[serde(with = "matrix_format")] Mat<f64>);

impl Reduction for TurnedProducts {
    const NAME: &'static str = "turned products";

    type Output = Products;

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Products> {
        let (Self(design), Partition { rows, groups, labels }) = (self, partition);
        let products = |factor: &dyn Fn(usize) -> f64| {
            let mut multiples = vec![0.0; rows.count()];
            rows.counted().for_each(|row| multiples[row] = (rows.weight(row) * factor(row)).sqrt());
            design.scores(rows, &multiples).products(job)
        };
        let Some(groups) = groups else {
            let leverage = design.leverage(rows, |row| rows.single_weight(row), job)?;
            return products(&|row| f64::from(leverage[row] == 1.0)).map(Products);
        };
        let angle = |row: usize| {
            let (group, mut hasher) = (groups.get(row, 0) as usize, DefaultHasher::new());
            match labels.get(group) {
                Some(label) => label.hash(&mut hasher),
                None => group.hash(&mut hasher),
            }
            TAU * (hasher.finish() as f64 / u64::MAX as f64)
        };
        // A product cannot count negatively, so each is raised by one that is then taken away.
        let plain = products(&|_| 1.0)?;
        let cosines = products(&|row| 1.0 + angle(row).cos())? - &plain;
        let sines = products(&|row| 1.0 + angle(row).sin())? - &plain;
        Ok(Products(faer::concat![[cosines], [sines]]))
    }

    fn merge(&self, first: Products, second: Products) -> Products {
        Products(first.0 + second.0)
    }
}

/// Those parameters, and an orthonormal basis of their directions under `whitening`.
pub fn resting_on_one(
    whitening: &Whitening,
    dataset: &Dataset<'_>,
    statistics: &Statistics,
    job: &Job,
) -> Result<(Vec<usize>, Mat<f64>)> {
    let turned = TurnedProducts(Whitening::of(statistics, whitening.intercept, job)?);
    let svd = dataset.reduce(&turned, job)?.0.thin_svd().map_err(|_| Error::NotFinite)?;
    let count = svd.S().column_vector().iter().filter(|&&size| size > FULL_LEVERAGE).count();
    let (design, root) = (turned.0, &whitening.root);
    if count == 0 {
        return Ok((Vec::new(), Mat::zeros(root.ncols(), 0)));
    }
    let moves = &design.root * svd.V().subcols(0, count);
    let [named, every] = [&moves, &design.root].map(|one| design.shifted(one, &design.origin));
    let is_moved = |&j: &usize| named.row(j).norm_l2() > NEGLIGIBLE * every.row(j).norm_l2();
    let parameters = (0..root.nrows()).filter(is_moved).collect();

    let moves = design.shifted(&moves, &difference(&design.origin, &whitening.origin));
    let units: Vec<f64> = root.row_iter().map(|row| row.norm_l2()).collect();
    let in_units = |matrix: &Mat<f64>| {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |j, k| match units[j] {
            0.0 => matrix[(j, k)],
            unit => matrix[(j, k)] / unit,
        })
    };
    let inverse = in_units(root).thin_svd().map_err(|_| Error::NotFinite)?.pseudoinverse();
    Ok((parameters, (inverse * in_units(&moves)).qr().compute_thin_Q()))
}
