//! The coefficients' robust covariance, and the variances of rows' linear predictors.
//!
//! The projected predictors give the same scores for the coefficients as the whole design would.

use std::ops::Range;

use faer::{Mat, MatRef, Side};

use super::inverse::Inverse;
use super::pass::{Column, Scratch, weigh};
use super::rank::NullSpace;
use super::{Codes, Estimate, Factors, LANES, Role};
use crate::data::Predictors;
use crate::error::{Error, Refusal, Result};
use crate::numeric::products::combine;
use crate::numeric::{Panel, Runs, Triangle, gram};
use crate::robust::{Correction, Sandwich};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Closer to one than this, leverage is one but for rounding.
const FULL_LEVERAGE: f64 = 1.0 - 1e-9;
/// Below this share of the usual one, the variance of a column's scores is rounding.
const VANISHED: f64 = 1e-12;

pub struct Robust<'a> {
    pub correction: Correction,
    pub clusters: Option<Codes<'a>>,
}

/// The rows or clusters in which a column leaves its typical value.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Nowhere,
    One(usize),
    Several,
}

impl Spread {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nowhere, found) | (found, Self::Nowhere) => found,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

struct Meat {
    /// Each cluster's total score, by rows.
    totals: Vec<f64>,
    /// Without clusters, the whitened scores' products.
    products: Triangle<f64>,
    whitened: Panel,
    spreads: Vec<Spread>,
    /// Of the gradients' squares, and of the curvatures.
    sums: [f64; 2],
}

impl Estimate<'_> {
    /// For each whitened coordinate, its multiples of the standardised columns.
    fn whitening(&self) -> Vec<Vec<f64>> {
        let kept = &self.factor.kept;
        let coordinate = |i: usize| {
            let mut coef = vec![0.0; self.state.columns()];
            (0..=i).for_each(|k| coef[kept[k]] = self.factor.inverse[(i, k)]);
            coef
        };
        (0..kept.len()).map(coordinate).collect()
    }

    fn inverse(&self, job: &Job) -> Result<Inverse<'_>> {
        Inverse::of(&self.system, &self.null_space, job)
    }

    /// The variance of each new row's linear predictor, if the noise is one. The data must fix it.
    pub fn variances(&self, x: &Predictors<'_>, new: &Factors<'_>, job: &Job) -> Result<Vec<f64>> {
        let (state, inverse, whitening) = (&self.state, self.inverse(job)?, self.whitening());
        let (columns, mut variances) = (state.columns(), vec![0.0; x.rows()]);
        job.fill(&mut variances, |span, variances| {
            let mut panel = Panel::new(BLOCK_ROWS, columns);
            let mut whitened = Panel::new(BLOCK_ROWS, whitening.len());
            for (rows, variances) in blocks(span).zip(variances.chunks_mut(BLOCK_ROWS)) {
                job.check()?;
                panel.set_rows(rows.len());
                x.read(rows.clone(), &state.shift[..columns], &mut panel);
                for j in 0..columns {
                    let projections = &state.projections[j / LANES];
                    for (value, row) in panel.column_mut(j).iter_mut().zip(rows.clone()) {
                        let part: f64 =
                            new.levels_of(row).map(|at| projections[at][j % LANES]).sum();
                        *value = *value * state.scale[j] - part;
                    }
                }
                whiten(&whitening, &panel, &mut whitened);
                let found = row_variances(&inverse, new, rows, &whitened);
                variances
                    .iter_mut()
                    .zip(found)
                    .for_each(|(own, one)| *own = one / state.mean_weight);
            }
            Ok(())
        })?;
        Ok(variances)
    }

    /// The kept rows must outnumber the parameters.
    pub fn sandwich(&self, robust: &Robust<'_>, job: &Job) -> Result<Sandwich> {
        let (rank, count) = (self.factor.kept.len(), self.totals.count);
        let mut parameters = rank + self.absorbed_rank().0;
        if count <= parameters as f64 {
            return Err(Refusal::ExactFit.into());
        }
        let (meat, columns) = (self.meat(robust, job)?, self.state.columns());
        let (mut factor, mut clusters) = (1.0, None);
        let mut products = Mat::from_fn(rank, rank, |i, j| meat.products[(i, j)]);
        if let Some(codes) = robust.clusters {
            let present =
                Factors::new(vec![codes]).present(&self.state.roles, |role| role == Role::Kept);
            let groups = present.iter().filter(|&&present| present).count();
            if groups < 2 {
                return Err(Refusal::OneCluster.into());
            }
            let whitening = self.whitening();
            let totals = MatRef::from_row_major_slice(&meat.totals, codes.levels, columns)
                * Mat::from_fn(columns, rank, |j, k| whitening[k][j]);
            products = totals.transpose() * &totals;
            (factor, clusters) = (groups as f64 / (groups - 1) as f64, Some(groups));
            parameters = rank + self.rank_across(codes, job)?;
        }
        if robust.correction == Correction::Hc1 {
            factor *= (count - f64::from(clusters.is_some())) / (count - parameters as f64);
        }

        let rests_on_one = |&j: &usize| {
            let own = self.factor.lower.row(j);
            let usual = own.squared_norm_l2() * meat.sums[0] / meat.sums[1];
            meat.spreads[j] != Spread::Several
                || own * &products * own.transpose() < VANISHED * usual
        };
        let unknown = self.factor.kept.iter().copied().filter(rests_on_one).collect();
        if rank == 0 {
            return Ok(Sandwich { whitened_root: products, clusters, unknown });
        }
        let eigen = products.self_adjoint_eigen(Side::Lower).map_err(|_| Error::NotFinite)?;
        let sd = |k: usize| (eigen.S()[k].max(0.0) * factor).sqrt() * self.state.residual_unit();
        let whitened_root = Mat::from_fn(rank, rank, |i, k| eigen.U()[(i, k)] * sd(k));
        Ok(Sandwich { whitened_root, clusters, unknown })
    }

    /// How many effects the correction for clusters counts. A factor whose levels each lie within
    /// one cluster costs nothing that the number of clusters has not already paid for.
    fn rank_across(&self, clusters: Codes<'_>, job: &Job) -> Result<usize> {
        let (factors, roles) = (self.state.factors, &self.state.roles);
        let is_nested = |factor: &Codes<'_>| {
            let mut seen = vec![u32::MAX; factor.levels];
            (0..roles.len()).filter(|&row| roles[row] == Role::Kept).all(|row| {
                let cluster = clusters.codes[row];
                let before = std::mem::replace(&mut seen[factor.codes[row] as usize], cluster);
                before == cluster || before == u32::MAX
            })
        };
        let across: Vec<_> = factors.each.iter().copied().filter(|one| !is_nested(one)).collect();
        if across.len() == factors.count() {
            return Ok(self.absorbed_rank().0);
        }
        if across.is_empty() {
            return Ok(1);
        }
        let kept = roles.iter().map(|&role| if role == Role::Kept { role } else { Role::Absent });
        let rank =
            NullSpace::of(&Factors::new(across), &kept.collect::<Vec<_>>(), None, job)?.rank();
        Ok(rank.min(self.absorbed_rank().0))
    }

    fn meat(&self, robust: &Robust<'_>, job: &Job) -> Result<Meat> {
        let (state, whitening, columns) = (&self.state, self.whitening(), self.state.columns());
        let power = i32::from(robust.correction.leverage_power());
        let inverse = (power > 0).then(|| self.inverse(job)).transpose()?;
        let groups = robust.clusters.map_or(0, |clusters| clusters.levels);
        let zero = || Meat {
            totals: vec![0.0; groups * columns],
            products: Triangle::zeros(whitening.len()),
            whitened: Panel::new(BLOCK_ROWS, whitening.len()),
            spreads: vec![Spread::Nowhere; columns],
            sums: [0.0; 2],
        };
        let add = |meat: &mut Meat, scratch: &mut Scratch, rows: Range<usize>| {
            let is_kept = |&(_, row): &(usize, usize)| state.roles[row] == Role::Kept;
            let kept = || rows.clone().enumerate().filter(is_kept);
            for &j in &self.factor.kept {
                let (values, spread) = (scratch.panel.column(j), &mut meat.spreads[j]);
                if *spread == Spread::Several {
                    continue;
                }
                for (_, row) in kept().filter(|&(i, _)| values[i] != 0.0) {
                    *spread = spread.and(match robust.clusters {
                        Some(clusters) => Spread::One(clusters.codes[row] as usize),
                        None if state.rows.frequency(row) > 1.0 => Spread::Several,
                        None => Spread::One(row),
                    });
                }
            }
            state.project(scratch, rows.clone());
            let (panel, terms, mut scores) = (&scratch.panel, &scratch.terms, [0.0; BLOCK_ROWS]);
            for (i, _) in kept() {
                scores[i] = terms.gradient[i];
                meat.sums =
                    [meat.sums[0] + scores[i] * scores[i], meat.sums[1] + terms.curvature[i]];
            }
            if let Some(clusters) = robust.clusters {
                for j in 0..columns {
                    let each =
                        clusters.codes[rows.clone()].iter().zip(panel.column(j)).zip(&scores);
                    for ((&code, value), score) in each {
                        meat.totals[code as usize * columns + j] += value * score;
                    }
                }
                return Ok(());
            }
            whiten(&whitening, panel, &mut meat.whitened);
            let variances = inverse.as_ref().map_or([0.0; BLOCK_ROWS], |inverse| {
                row_variances(inverse, state.factors, rows.clone(), &meat.whitened)
            });
            for (i, row) in kept() {
                // Each of the equal rows that one stands for has a share of its score and weight.
                let copies = state.rows.frequency(row);
                scores[i] *= match variances[i] * terms.curvature[i] / copies {
                    leverage if leverage > FULL_LEVERAGE => 0.0,
                    leverage if power > 0 => scores[i] / (copies * (1.0 - leverage).powi(power)),
                    _ => scores[i] / copies,
                };
            }
            weigh(&mut meat.whitened, &scores);
            gram::add_gram(&mut meat.products, &meat.whitened, Runs::NONE, job)
        };
        let merge = |meat: &mut Meat, other: Meat| {
            meat.totals.iter_mut().zip(other.totals).for_each(|(sum, term)| *sum += term);
            meat.products = other.products.plus(&meat.products);
            meat.spreads.iter_mut().zip(other.spreads).for_each(|(own, one)| *own = own.and(one));
            meat.sums = [0, 1].map(|k| meat.sums[k] + other.sums[k]);
        };
        state.sum(groups, zero, add, merge, job)
    }
}

fn whiten(whitening: &[Vec<f64>], panel: &Panel, whitened: &mut Panel) {
    whitened.set_rows(panel.rows());
    for (k, coef) in whitening.iter().enumerate() {
        combine(whitened.column_mut(k), panel, 0.0, coef, Runs::NONE);
    }
}

/// The effects' part and the coefficients', which projecting has made independent.
fn row_variances(
    inverse: &Inverse<'_>,
    factors: &Factors<'_>,
    rows: Range<usize>,
    whitened: &Panel,
) -> Column {
    let (mut variances, mut levels) = ([0.0; BLOCK_ROWS], Vec::new());
    for (variance, row) in variances.iter_mut().zip(rows) {
        levels.clear();
        levels.extend(factors.levels_of(row));
        *variance = inverse.at(&levels);
    }
    for k in 0..whitened.columns() {
        variances.iter_mut().zip(whitened.column(k)).for_each(|(sum, value)| *sum += value * value);
    }
    variances
}
