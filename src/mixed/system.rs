//! The precision of the effects given the rows, `A = I + F' Z'WZ F`, where `F F'` is their
//! covariance. Vectors here are of the effects divided by `F`, in the order of the sparse factor.

use std::sync::Arc;

use faer::Mat;

use super::blocks::{by_rows, sized, total, transform};
use super::covariance::Covariance;
use super::sparse::{Factor, Pattern};
use super::sums::GroupSums;
use crate::error::Result;
use crate::runtime::Job;

#[derive(Clone)]
pub struct System {
    pub factor: Factor,
    /// Each group's `F`.
    pub factors: Vec<Mat<f64>>,
    pub log_determinant: f64,
    /// Each pair's blocks of `A - I`.
    blocks: Vec<Vec<f64>>,
}

impl System {
    pub fn new(sums: &GroupSums, job: &Job) -> Result<Self> {
        let (factor, blocks) = (Factor::new(Arc::new(Pattern::of(sums, job)?)), Vec::new());
        Ok(Self { factor, factors: Vec::new(), log_determinant: 0.0, blocks })
    }

    pub fn pattern(&self) -> &Pattern {
        &self.factor.pattern
    }

    /// Whether each thread can afford a copy.
    pub fn is_small(&self) -> bool {
        self.pattern().entries() < 1 << 22
    }

    /// False if `A` is not positive definite.
    pub fn factorise(&mut self, sums: &GroupSums, factors: &[Mat<f64>], job: &Job) -> Result<bool> {
        let Factor { pattern, values, .. } = &mut self.factor;
        values.fill(0.0);
        self.blocks.resize(sums.pairs.len(), Vec::new());
        for ((pair, blocks), slots) in sums.pairs.iter().zip(&mut self.blocks).zip(&pattern.slots) {
            job.check()?;
            let [left, right] = pair.groups.map(|f| factors[f].as_ref());
            blocks.clone_from(&pair.products);
            transform(blocks, left, right);
            slots.iter().zip(blocks).for_each(|(&slot, entry)| values[slot as usize] = *entry);
        }
        (0..pattern.size).for_each(|column| values[pattern.diagonal(column)] += 1.0);
        let found = self.factor.factorise(job)?;
        self.factors = if found.is_some() { factors.to_vec() } else { Vec::new() };
        self.log_determinant = found.unwrap_or(f64::NAN);
        Ok(found.is_some())
    }

    /// `F'` times each group's table of levels by its columns by `width`.
    pub fn gather(&self, tables: &[Vec<f64>], width: usize) -> Vec<f64> {
        let mut found = vec![0.0; self.pattern().size * width];
        for ((factor, table), positions) in
            self.factors.iter().zip(tables).zip(&self.pattern().positions)
        {
            let (k, factor) = (factor.nrows(), by_rows(factor.as_ref()));
            sized!(k, width => for (level, &position) in positions.iter().enumerate() {
                let from = &table[level * k * width..][..k * width];
                let to = &mut found[position as usize * width..][..k * width];
                for a in 0..k {
                    for j in 0..width {
                        to[a * width + j] = total(k, |c| factor[c * k + a] * from[c * width + j]);
                    }
                }
            });
        }
        found
    }

    /// For each group, its levels by its columns, with each of `factors` applied.
    pub fn effects(&self, factors: &[Mat<f64>], vector: &[f64]) -> Vec<Vec<f64>> {
        let of_group = |(factor, positions): (&Mat<f64>, &Vec<u32>)| {
            let (k, factor) = (factor.nrows(), by_rows(factor.as_ref()));
            let mut found = vec![0.0; positions.len() * k];
            sized!(k => for (to, &position) in found.chunks_exact_mut(k).zip(positions) {
                let from = &vector[position as usize..][..k];
                (0..k).for_each(|a| to[a] = total(k, |c| factor[a * k + c] * from[c]));
            });
            found
        };
        factors.iter().zip(&self.pattern().positions).map(of_group).collect()
    }

    /// A pair's blocks of the inverse. These and the rest need the factor to be inverted.
    pub fn inverse_blocks(&self, pair: usize) -> Vec<f64> {
        self.pattern().slots[pair].iter().map(|&slot| self.factor.inverse[slot as usize]).collect()
    }

    /// For each group, the effects' conditional sds, levels by columns, under each of `factors`.
    pub fn sds(&self, factors: &[Mat<f64>]) -> Vec<Vec<f64>> {
        let of_group = |(f, factor): (usize, &Mat<f64>)| {
            let (k, mut blocks) = (factor.nrows(), self.inverse_blocks(f));
            transform(&mut blocks, factor.transpose(), factor.transpose());
            let diagonals =
                blocks.chunks_exact(k * k).flat_map(|block| block.iter().step_by(k + 1));
            diagonals.map(|variance| variance.max(0.0).sqrt()).collect()
        };
        factors.iter().enumerate().map(of_group).collect()
    }

    /// Each pair's blocks of `Z' V^-1 Z` along the axes. Times the sds, that is `I - A^-1`.
    pub fn precisions(&self, sums: &GroupSums, covariance: &Covariance<'_>) -> Vec<Vec<f64>> {
        let pattern = self.pattern();
        // Where the rows say little, `1 - A^-1` would cancel. It is also `(A - I) A^-1`.
        let (mut explained, mut found) = (vec![0.0; pattern.size], Vec::new());
        for (index, pair) in sums.pairs.iter().enumerate() {
            let ([f, g], mut blocks) = (pair.groups, self.inverse_blocks(index));
            let [left, right] = [f, g].map(|group| &covariance.sds[group]);
            let (k, l) = (left.len(), right.len());
            let factors =
                Vec::from_iter((0..k * l).map(|ab| -1.0 / (left[ab / l] * right[ab % l])));
            sized!(k, l => {
                let both = blocks.chunks_exact_mut(k * l).zip(self.blocks[index].chunks_exact(k * l));
                for ((block, own), &[i, j]) in both.zip(&pair.cells) {
                    let (i, j) = (pattern.position(f, i), pattern.position(g, j));
                    for ab in 0..k * l {
                        explained[i + ab / l] += block[ab] * own[ab];
                        if f != g {
                            explained[j + ab % l] += block[ab] * own[ab];
                        }
                        block[ab] *= factors[ab];
                    }
                }
            });
            found.push(blocks);
        }
        for ((blocks, sds), positions) in
            found.iter_mut().zip(&covariance.sds).zip(&pattern.positions)
        {
            let (k, precisions) = (sds.len(), Vec::from_iter(sds.iter().map(|sd| sd.powi(-2))));
            sized!(k => for (block, &position) in blocks.chunks_exact_mut(k * k).zip(positions) {
                for a in 0..k {
                    let complement = precisions[a] + block[a * k + a];
                    block[a * k + a] = match complement < 0.1 * precisions[a] {
                        true => explained[position as usize + a] * precisions[a],
                        false => complement,
                    };
                }
            });
        }
        found
    }

    /// Adds `scale` times the levels' outer products of two vectors, each over the sds.
    pub fn add_outer(
        &self,
        slopes: &mut [Mat<f64>],
        covariance: &Covariance<'_>,
        [left, right]: [&[f64]; 2],
        scale: f64,
    ) {
        for ((slope, sds), positions) in
            slopes.iter_mut().zip(&covariance.sds).zip(&self.pattern().positions)
        {
            for (a, b) in (0..sds.len()).flat_map(|a| (0..sds.len()).map(move |b| (a, b))) {
                let products =
                    positions.iter().map(|&at| left[at as usize + a] * right[at as usize + b]);
                slope[(a, b)] += products.sum::<f64>() * scale / (sds[a] * sds[b]);
            }
        }
    }
}
