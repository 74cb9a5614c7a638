//! `d' (D'WD)^- d` for any row `d`: the effects' part of its leverage, and of its variance.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::inverse::{inverse, inverse_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};

use super::laplacian::{Edge, Merger};
use super::rank::NullSpace;
use super::system::System;
use crate::error::{Refusal, Result};
use crate::runtime::{Job, blocks_of};

/// The most levels that the smaller factors may have in all. Three square matrices of them are held.
pub const MAX_INVERTED: usize = 4000;
/// A pivot below this share of its level's weight is a dependence. One of `HELD` takes its place,
/// which holds that effect at zero.
const DEPENDENCE: f64 = 1e-10;
const HELD: f64 = 1e40;
const PANEL_COLUMNS: usize = 64;

pub struct Inverse<'a> {
    system: &'a System<'a>,
    /// The lower triangle of a generalised inverse of the Schur complement.
    matrix: Mat<f64>,
    /// For each level of the largest factor, the shares of the other levels in its weight.
    shares: Vec<Vec<Edge>>,
    /// Their quadratic forms.
    squares: Vec<f64>,
}

impl<'a> Inverse<'a> {
    pub fn of(system: &'a System<'a>, space: &NullSpace, job: &Job) -> Result<Self> {
        let size = system.size();
        assert!(size <= MAX_INVERTED);
        let (mut matrix, mut merger) = (Mat::<f64>::zeros(size, size), Merger::new(size));
        let mut shares = Vec::new();
        for (group, places) in system.groups() {
            job.check()?;
            let mut own = Vec::new();
            for (weight, levels) in system.rows(places) {
                for (slot, &i) in levels.iter().enumerate() {
                    own.push((i, weight));
                    levels[..=slot]
                        .iter()
                        .for_each(|&j| matrix[(i as usize, j as usize)] += weight);
                }
            }
            merger.merge(&mut own);
            own.sort_unstable_by_key(|edge| edge.0);
            for first in 0..own.len() {
                let (j, share) = (own[first].0 as usize, own[first].1 * system.inverses[group]);
                let column = matrix.col_as_slice_mut(j);
                own[first..].iter().for_each(|&(i, weight)| column[i as usize] -= weight * share);
                own[first].1 = share;
            }
            own.shrink_to_fit();
            shares.push(own);
        }

        let units: Vec<f64> = system.inverses[..size].iter().map(|one| one.sqrt()).collect();
        let equilibrate = |matrix: &mut Mat<f64>| {
            for (j, unit) in units.iter().enumerate() {
                let column = matrix.col_as_slice_mut(j).iter_mut();
                column.zip(&units).for_each(|(entry, other)| *entry *= unit * other);
            }
        };
        equilibrate(&mut matrix);
        let groups = system.inverses[size..].iter().filter(|&&inverse| inverse > 0.0).count();
        let rank = groups + size - factor_holding(&mut matrix, job)?;
        if rank > space.rank() || (rank < space.rank() && space.is_whole) {
            return Err(Refusal::VarianceOverflow.into());
        }
        let mut matrix = job.abandonable(size.pow(3), || invert(matrix))?;
        equilibrate(&mut matrix);
        let mut whole = Self { system, matrix, shares, squares: Vec::new() };
        let mut squares = vec![0.0; whole.shares.len()];
        job.each(&mut squares, |group, square| {
            let own = &whole.shares[group];
            *square = own.iter().map(|&(i, share)| share * whole.times(i as usize, own)).sum();
            Ok(())
        })?;
        whole.squares = squares;
        Ok(whole)
    }

    fn get(&self, i: usize, j: usize) -> f64 {
        self.matrix[(i.max(j), i.min(j))]
    }

    fn times(&self, level: usize, shares: &[Edge]) -> f64 {
        shares.iter().map(|&(other, share)| share * self.get(level, other as usize)).sum()
    }

    /// For a row of these levels, which the data must fix.
    pub fn at(&self, levels: &[usize]) -> f64 {
        let (size, largest) = (self.system.size(), levels[self.system.factors.largest]);
        let others = || levels.iter().copied().filter(|&level| level < size);
        let mut sum = self.squares[largest - size];
        for level in others() {
            sum += others().map(|other| self.get(level, other)).sum::<f64>();
            sum -= 2.0 * self.times(level, &self.shares[largest - size]);
        }
        self.system.inverses[largest] + sum.max(0.0)
    }
}

/// Turns a lower triangle into its Cholesky factor, and returns how many effects that holds at zero.
fn factor_holding(matrix: &mut Mat<f64>, job: &Job) -> Result<usize> {
    let (size, mut held) = (matrix.nrows(), 0);
    for columns in blocks_of(0..size, PANEL_COLUMNS) {
        job.check()?;
        let (done, mut panel) = matrix
            .submatrix_mut(columns.start, 0, size - columns.start, columns.end)
            .split_at_col_mut(columns.start);
        let (done, one) = (done.as_ref(), Par::Seq);
        matmul(
            panel.as_mut(),
            Accum::Add,
            done,
            done.subrows(0, columns.len()).transpose(),
            -1.0,
            one,
        );
        for j in 0..columns.len() {
            let (done, rest) =
                panel.as_mut().subrows_mut(j, size - columns.start - j).split_at_col_mut(j);
            let (done, mut own) = (done.as_ref(), rest.col_mut(0));
            matmul(own.as_mut(), Accum::Add, done, done.row(0).transpose(), -1.0, one);
            if own[0] < DEPENDENCE {
                (own[0], held) = (HELD, held + 1);
            }
            let scale = own[0].sqrt().recip();
            own.iter_mut().for_each(|entry| *entry *= scale);
        }
    }
    Ok(held)
}

fn invert(factor: Mat<f64>) -> Mat<f64> {
    let size = factor.nrows();
    let mut scratch = MemBuffer::new(inverse_scratch::<f64>(size, Par::Seq));
    let mut found = Mat::zeros(size, size);
    inverse(found.as_mut(), factor.as_ref(), Par::Seq, MemStack::new(&mut scratch));
    found
}
