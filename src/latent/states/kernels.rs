//! Vector kernels for Gaussian emissions, on the columns of one cell.
//!
//! Rows are taken about the state's own mean, so that a tight cluster far from the origin keeps its
//! digits. Up to four columns stay in registers.

#![allow(clippy::needless_range_loop, reason = "iterators' closures may lose the instruction set")]

use pulp::Simd;

use crate::numeric::gram::add_gram;
use crate::numeric::{Lanes, Panel, Runs, Square, Triangle, widest};
use crate::runtime::Job;

/// Rows of the inverse root that are applied together.
const TILE: usize = 4;
/// A wide cell's products skip the rows that have less than this share of their weight in it.
const NEGLIGIBLE: f64 = 1e-18;

#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub values: &'a Panel,
    pub first: usize,
    pub means: &'a [f64],
}

impl<'a> Columns<'a> {
    #[inline(always)]
    fn get(&self, j: usize, length: usize) -> &'a [f64] {
        &self.values.column(self.first + j)[..length]
    }
}

/// Takes half of each row's squared Mahalanobis distance from `logs`.
#[pulp::with_simd(subtract_distances = widest())]
#[inline(always)]
pub fn subtract_distances_with<S: Simd>(
    simd: S,
    columns: Columns<'_>,
    inverse_root: &Square,
    logs: &mut [f64],
) {
    match columns.means.len() {
        1 => narrow_distances::<S, 1>(simd, columns, inverse_root, logs),
        2 => narrow_distances::<S, 2>(simd, columns, inverse_root, logs),
        3 => narrow_distances::<S, 3>(simd, columns, inverse_root, logs),
        4 => narrow_distances::<S, 4>(simd, columns, inverse_root, logs),
        _ => wide_distances(simd, columns, inverse_root, logs),
    }
}

#[inline(always)]
fn narrow_distances<S: Simd, const D: usize>(
    simd: S,
    columns: Columns<'_>,
    inverse_root: &Square,
    logs: &mut [f64],
) {
    let zero = Lanes::splat(simd, 0.0);
    let (mut values, mut means, mut root) = ([&[][..]; D], [zero; D], [[zero; D]; D]);
    for i in 0..D {
        (values[i], means[i]) = (columns.get(i, logs.len()), zero.constant(columns.means[i]));
        for j in 0..=i {
            root[i][j] = zero.constant(inverse_root[(i, j)]);
        }
    }
    for index in 0..logs.len() / S::F64_LANES {
        let (mut deviations, mut square) = ([zero; D], zero);
        for i in 0..D {
            deviations[i] = Lanes::load(simd, values[i], index) - means[i];
            let mut whitened = deviations[0] * root[i][0];
            for j in 1..i + 1 {
                whitened = deviations[j].mul_add(root[i][j], whitened);
            }
            square = whitened.mul_add(whitened, square);
        }
        square.mul_add(zero.constant(-0.5), Lanes::load(simd, logs, index)).store(logs, index);
    }
}

#[inline(always)]
fn wide_distances<S: Simd>(simd: S, columns: Columns<'_>, inverse_root: &Square, logs: &mut [f64]) {
    let (size, zero) = (columns.means.len(), Lanes::<S, 2>::zeros(simd));
    // The root in the order of use: by tile, then by column.
    let mut tiles = Vec::with_capacity(size * size / TILE);
    for first in (0..size).step_by(TILE) {
        for j in 0..size.min(first + TILE) {
            let entry =
                |i: usize| if first + i < size { inverse_root[(first + i, j)] } else { 0.0 };
            tiles.push(std::array::from_fn::<f64, TILE, _>(entry));
        }
    }
    let values = Vec::from_iter((0..size).map(|j| columns.get(j, logs.len())));
    let mut deviations = vec![zero; size];
    for index in 0..logs.len() / Lanes::<S, 2>::WIDTH {
        for ((deviation, column), &mean) in deviations.iter_mut().zip(&values).zip(columns.means) {
            *deviation = Lanes::load_group(simd, column, index) - mean;
        }
        let (mut square, mut rest) = (zero, &tiles[..]);
        for first in (0..size).step_by(TILE) {
            let (own, later) = rest.split_at(size.min(first + TILE));
            let mut whitened = [zero; TILE];
            for (entries, deviation) in own.iter().zip(&deviations) {
                for i in 0..TILE {
                    whitened[i] = deviation.mul_add(zero.constant(entries[i]), whitened[i]);
                }
            }
            for value in whitened {
                square = value.mul_add(value, square);
            }
            rest = later;
        }
        let before = Lanes::load_group(simd, logs, index);
        square.mul_add(zero.constant(-0.5), before).store(logs, index);
    }
}

/// Adds the weighted deviations to `first`, and their products to the lower triangle of `second`.
/// It returns the total of the `shares`.
#[pulp::with_simd(add_moments = widest())]
#[inline(always)]
pub fn add_moments_with<S: Simd>(
    simd: S,
    columns: Columns<'_>,
    shares: &[f64],
    sums: [&mut [f64]; 2],
    spare: &mut Option<Panel>,
) -> f64 {
    match columns.means.len() {
        1 => narrow_moments::<S, 1>(simd, columns, shares, sums),
        2 => narrow_moments::<S, 2>(simd, columns, shares, sums),
        3 => narrow_moments::<S, 3>(simd, columns, shares, sums),
        4 => narrow_moments::<S, 4>(simd, columns, shares, sums),
        size => {
            let panel = spare.get_or_insert_with(|| Panel::new(shares.len(), size + 1));
            wide_moments(simd, columns, shares, sums, panel)
        }
    }
}

#[inline(always)]
fn narrow_moments<S: Simd, const D: usize>(
    simd: S,
    columns: Columns<'_>,
    shares: &[f64],
    [first, second]: [&mut [f64]; 2],
) -> f64 {
    let zero = Lanes::splat(simd, 0.0);
    let (mut values, mut means) = ([&[][..]; D], [zero; D]);
    for i in 0..D {
        (values[i], means[i]) = (columns.get(i, shares.len()), zero.constant(columns.means[i]));
    }
    let (mut total, mut sums, mut products) = (zero, [zero; D], [[zero; D]; D]);
    for index in 0..shares.len() / S::F64_LANES {
        let (share, mut deviations) = (Lanes::load(simd, shares, index), [zero; D]);
        total = total + share;
        for i in 0..D {
            deviations[i] = Lanes::load(simd, values[i], index) - means[i];
            let weighted = share * deviations[i];
            sums[i] = sums[i] + weighted;
            for j in 0..i + 1 {
                products[i][j] = weighted.mul_add(deviations[j], products[i][j]);
            }
        }
    }
    for i in 0..D {
        first[i] += sums[i].sum();
        for j in 0..i + 1 {
            second[i * D + j] += products[i][j].sum();
        }
    }
    total.sum()
}

#[inline(always)]
fn wide_moments<S: Simd>(
    simd: S,
    columns: Columns<'_>,
    shares: &[f64],
    [first, second]: [&mut [f64]; 2],
    panel: &mut Panel,
) -> f64 {
    let (size, length) = (columns.means.len(), shares.len());
    let (mut places, mut count) = (vec![0; length], 0);
    for (place, &share) in shares.iter().enumerate() {
        places[count] = place;
        count += usize::from(share > NEGLIGIBLE);
    }
    // In many dimensions most rows belong to one state, and picking those out saves the rest.
    let is_sparse = 3 * count <= length;
    let places = &places[..count];
    let mut roots = match is_sparse {
        true => Vec::from_iter(places.iter().map(|&place| shares[place])),
        false => shares.to_vec(),
    };
    panel.set_rows(roots.len());
    roots.resize(panel.padded_rows(), 0.0);
    for index in 0..roots.len() / S::F64_LANES {
        Lanes::load(simd, &roots, index).sqrt().store(&mut roots, index);
    }
    panel.column_mut(size).copy_from_slice(&roots);
    for (j, &mean) in columns.means.iter().enumerate() {
        let (values, found) = (columns.get(j, length), panel.column_mut(j));
        if is_sparse {
            for ((found, &place), root) in found.iter_mut().zip(places).zip(&roots) {
                *found = (values[place] - mean) * root;
            }
        } else {
            for index in 0..length / S::F64_LANES {
                let deviation = Lanes::load(simd, values, index) - mean;
                (deviation * Lanes::load(simd, &roots, index)).store(found, index);
            }
        }
    }
    let mut gram = Triangle::zeros(size + 1);
    add_gram(&mut gram, panel, Runs::NONE, &Job::sequential()).expect("nothing cancels this job");
    for i in 0..size {
        first[i] += gram[(size, i)];
        for (sum, term) in second[i * size..].iter_mut().zip(gram.row(i)) {
            *sum += term;
        }
    }
    gram[(size, size)]
}
