//! A weighted sum of squares of `y - X b - Z u`, as a function of the coefficients and the effects.
//!
//! The response, the coefficients' lines and the effects are all in the model's unit.

use faer::Mat;

use super::coefficients::{Coefficients, LeastSquares};
use crate::mixed::GroupSums;
use crate::mixed::blocks::{by_rows, sized};
use crate::mixed::fixed::about;
use crate::numeric::{Double, dot_double};

/// For each group and level, where its first effect is in a vector of them all.
pub type Positions = [Vec<u32>];

/// All of it but `Z'WZ`. Its columns are the coefficients' coordinates, and then the response.
#[derive(Clone)]
pub struct Quadratic {
    pub width: usize,
    /// Their products with each effect's column, by position.
    pub border: Vec<f64>,
    /// Their products with each other.
    pub gram: Vec<f64>,
}

impl Quadratic {
    pub fn new(
        coefficients: &Coefficients,
        (plain, sums): (&LeastSquares, &GroupSums),
        positions: &Positions,
    ) -> Self {
        let Coefficients { origin, centre, basis, unit, .. } = coefficients;
        let (rank, last) = (basis.ncols(), origin.len());
        let mut lines = about(basis, origin, &sums.shift[..last]);
        lines.resize_with(last + 2, rank + 1, |_, _| 0.0);
        let gaps =
            Vec::from_iter((0..last).map(|j| Double::from(sums.shift[j]) - origin[j].into()));
        let slopes = Vec::from_iter(centre[1..].iter().map(|&slope| Double::from(slope)));
        let height = Double::from(sums.shift[last]) - centre[0].into() - dot_double(&gaps, &slopes);
        let residual =
            [height.hi].into_iter().chain(centre[1..].iter().map(|slope| -slope)).chain([1.0]);
        residual.enumerate().for_each(|(i, entry)| lines[(i, rank)] = entry);

        let (tables, width) = (sums.times(&(lines / *unit)), rank + 1);
        let mut border = vec![0.0; tables.iter().map(Vec::len).sum()];
        for ((table, group), positions) in tables.iter().zip(&sums.groups).zip(positions) {
            for (own, &position) in table.chunks_exact(group.width() * width).zip(positions) {
                border[position as usize * width..][..own.len()].copy_from_slice(own);
            }
        }
        let root: Mat<f64> = plain.in_coordinates(coefficients);
        Self { width, border, gram: by_rows((root.transpose() * &root).as_ref()) }
    }
}

/// Writes `Z'WZ u`. It skips the pairs of groups whose effects are both `zero`.
pub fn write_products(
    (sums, positions): (&GroupSums, &Positions),
    effects: &[f64],
    zero: &[usize],
    products: &mut [f64],
) {
    products.fill(0.0);
    for pair in sums.pairs.iter().filter(|pair| !pair.groups.iter().all(|f| zero.contains(f))) {
        let ([f, g], [k, l]) = (pair.groups, pair.groups.map(|f| sums.groups[f].width()));
        let (left, right) = (&positions[f][..], &positions[g][..]);
        sized!(k, l => for (block, &[i, j]) in pair.products.chunks_exact(k * l).zip(&pair.cells) {
            let (i, j) = (left[i as usize] as usize, right[j as usize] as usize);
            for a in 0..k {
                for b in 0..l {
                    products[i + a] += block[a * l + b] * effects[j + b];
                    if f != g {
                        products[j + b] += block[a * l + b] * effects[i + a];
                    }
                }
            }
        });
    }
}
