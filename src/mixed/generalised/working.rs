//! The working linear model: each row's loss as a quadratic in its linear predictor.
//!
//! Laplace's approximation takes the quadratics at the effects' mode. Expectation propagation
//! matches them to the rows' posterior moments. Both then solve the same system.

use std::sync::Arc;

use faer::{ColRef, Mat};

use super::model::{Model, Part};
use super::responses::{ByAuxiliary, RowLoss, RowTerms};
use crate::data::{CrossProducts, DesignBlock};
use crate::error::Result;
use crate::mixed::blocks::{sized, table, total, transform};
use crate::mixed::sums::GroupSums;
use crate::mixed::system::System;
use crate::numeric::{Runs, dot, sum};
use crate::runtime::Job;

const MAX_NEWTON_STEPS: usize = 200;

#[derive(Clone)]
pub struct Working<'a> {
    pub model: Arc<Model<'a>>,
    pub blocks: Vec<Block>,
    /// Under the quadratics' curvatures.
    pub sums: GroupSums,
    pub system: System,
    pub effects: Vec<f64>,
    /// The rows' loss and the effects' own, as they were last moved.
    pub value: f64,
    /// The derivatives of the criterion by the auxiliaries' logarithms.
    pub by_auxiliary: ByAuxiliary,
}

/// The state of a [`Part`]'s rows.
#[derive(Clone)]
pub struct Block {
    /// The linear predictor without the effects, and with them.
    pub fixed: Vec<f64>,
    pub predictor: Vec<f64>,
    /// Its slopes and curvatures are the quadratics', at `predictor`.
    pub terms: RowTerms,
    /// Of the predictor, given the parameters.
    pub variance: Vec<f64>,
    /// The derivative of the criterion by `fixed`.
    pub score: Vec<f64>,
}

impl Part {
    /// Adds each row's effects. Those of a group are levels by columns.
    pub fn add_effects(&self, effects: &[Vec<f64>], values: &mut [f64]) {
        for ((effects, levels), z) in effects.iter().zip(&self.groups.cells).zip(&self.groups.z) {
            let k = z.len() / levels.len();
            sized!(k => for ((value, &level), z) in values.iter_mut().zip(levels).zip(z.chunks_exact(k)) {
                let own = &effects[level as usize * k..][..k];
                *value += total(k, |a| z[a] * own[a]);
            });
        }
    }
}

impl<'a> Working<'a> {
    pub fn new(model: Model<'a>, sums: GroupSums, job: &Job) -> Result<Self> {
        let block = |Part { responses, .. }: &Part| Block {
            fixed: responses.zeros(),
            predictor: responses.zeros(),
            terms: responses.terms(model.auxiliaries().len()),
            variance: responses.zeros(),
            score: responses.zeros(),
        };
        let (blocks, system) = (model.parts.iter().map(block).collect(), System::new(&sums, job)?);
        let effects = vec![0.0; system.pattern().size];
        Ok(Self {
            model: Arc::new(model),
            blocks,
            sums,
            system,
            effects,
            value: f64::NAN,
            by_auxiliary: Default::default(),
        })
    }

    /// Maps the blocks. Other threads help only if the rows are many.
    pub fn each<T: Default + Send>(
        &mut self,
        job: &Job,
        work: impl Fn(&Part, &mut Block) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (model, alone) = (&*self.model, Job::sequential());
        job.check()?;
        let job = if model.rows.count() < 1 << 14 { &alone } else { job };
        let mut found = Vec::from_iter(self.blocks.iter_mut().map(|block| (block, T::default())));
        job.each(&mut found, |index, (block, own)| {
            *own = work(&model.parts[index], block);
            Ok(())
        })?;
        Ok(found.into_iter().map(|(_, own)| own).collect())
    }

    pub fn set_by_auxiliary(&mut self, shares: impl Iterator<Item = ByAuxiliary>) {
        self.by_auxiliary = ByAuxiliary::default();
        shares.for_each(|share| self.by_auxiliary.add(share.0.into_iter()));
    }

    /// Reads the predictors part by part, with so many `spare` columns.
    fn with_design(
        model: &Model<'_>,
        job: &Job,
        spare: usize,
        mut work: impl FnMut(usize, &mut DesignBlock<'_>) -> Result<()>,
    ) -> Result<()> {
        let x = model.rows.x;
        let mut design = DesignBlock::new(x, &model.shift, x.block_rows(), spare);
        for (index, part) in model.parts.iter().enumerate() {
            job.check()?;
            design.read(part.range.clone());
            model.rows.weights.inspect(|_| design.clear_absent(&part.responses.weight));
            work(index, &mut design)?;
        }
        Ok(())
    }

    pub fn set_coefficients(&mut self, coordinates: &[f64], job: &Job) -> Result<()> {
        let model = &*self.model;
        let line = Vec::from_iter((&model.basis * ColRef::from_slice(coordinates)).iter().copied());
        Self::with_design(model, job, 0, |index, design| {
            let (part, fixed) = (&model.parts[index], &mut self.blocks[index].fixed);
            design.combine(fixed, line[0], &line[1..], Runs::NONE);
            let Some(offset) = model.rows.offset else { return Ok(()) };
            for ((value, row), &weight) in
                fixed.iter_mut().zip(part.range.clone()).zip(&part.responses.weight)
            {
                *value += if weight == 0.0 { 0.0 } else { offset.get(row, 0) };
            }
            Ok(())
        })
    }

    /// From the blocks' scores.
    pub fn by_coefficients(&self, job: &Job) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; self.model.basis.nrows()];
        Self::with_design(&self.model, job, 0, |index, design| {
            let score = &self.blocks[index].score;
            sums[0] += score.iter().sum::<f64>();
            design.add_inner_products(&mut sums[1..], score, Runs::NONE);
            Ok(())
        })?;
        Ok(self
            .model
            .basis
            .col_iter()
            .map(|line| line.transpose() * ColRef::from_slice(&sums))
            .collect())
    }

    /// The information of the coefficients' coordinates, with the effects eliminated. It also
    /// brings the sums' products with the predictors up to date.
    pub fn information(&mut self, job: &Job) -> Result<Mat<f64>> {
        let (model, mut products) = (&*self.model, None);
        self.sums.groups.iter_mut().for_each(|group| group.with_fixed.fill(0.0));
        Self::with_design(model, job, 1, |index, design| {
            let (part, block) = (&model.parts[index], &self.blocks[index]);
            self.sums.add_fixed(&part.groups, design, &block.fixed, &block.terms.curvature);
            let roots = Vec::from_iter(block.terms.curvature.iter().map(|w| w.max(0.0).sqrt()));
            design.for_each(|row, _, value| *value *= roots[row]);
            let ones = design.panel.column_mut(design.dense_columns());
            ones.copy_from_slice(&roots[..ones.len()]);
            products.get_or_insert_with(|| CrossProducts::<f64>::zeros(design)).add(
                design,
                Runs::NONE,
                job,
            )
        })?;
        let (triangle, size) =
            (products.expect("there are rows").into_triangle(), model.basis.nrows());
        let gram = Mat::from_fn(size, size, |i, j| {
            triangle[((i + size - 1) % size, (j + size - 1) % size)]
        });
        let (effects, rank) = (self.effects.len(), model.basis.ncols());
        let shared = self.system.gather(&self.sums.times(&model.basis), rank);
        let mut solved = shared.clone();
        self.system.factor.solve(&mut solved, rank);
        let explained = table(&shared, effects, rank).transpose() * table(&solved, effects, rank);
        Ok(model.basis.transpose() * gram * &model.basis - explained)
    }

    /// `F' Z'` times a value for each row.
    pub fn gather(&self, value: impl Fn(&Block, usize) -> f64) -> Vec<f64> {
        let of_group = |(f, &k): (usize, &usize)| {
            let mut sums = vec![0.0; self.sums.groups[f].levels * k];
            for (part, block) in self.model.parts.iter().zip(&self.blocks) {
                let (levels, z) = (&part.groups.cells[f], &part.groups.z[f]);
                sized!(k => for (row, (&level, z)) in levels.iter().zip(z.chunks_exact(k)).enumerate() {
                    let (own, value) = (&mut sums[level as usize * k..][..k], value(block, row));
                    (0..k).for_each(|a| own[a] += z[a] * value);
                });
            }
            sums
        };
        let tables = Vec::from_iter(self.model.terms.widths.iter().enumerate().map(of_group));
        self.system.gather(&tables, 1)
    }

    /// Factorises under the quadratics' curvatures. If those give no minimum, the negative ones
    /// become zero, and it returns `Some(false)`.
    pub fn factorise(&mut self, factors: &[Mat<f64>], job: &Job) -> Result<Option<bool>> {
        for is_whole in [true, false] {
            if !is_whole {
                self.drop_negative_curvature();
            }
            self.sums.pairs.iter_mut().for_each(|pair| pair.products.fill(0.0));
            for (part, block) in self.model.parts.iter().zip(&self.blocks) {
                self.sums.add_pairs(&part.groups, &block.terms.curvature);
            }
            if self.system.factorise(&self.sums, factors, job)? {
                return Ok(Some(is_whole));
            }
        }
        Ok(None)
    }

    pub fn drop_negative_curvature(&mut self) {
        let curvatures = self.blocks.iter_mut().flat_map(|block| &mut block.terms.curvature);
        curvatures.for_each(|curvature| *curvature = curvature.max(0.0));
    }

    /// The effects at the minimum of the quadratics, once those are factorised.
    pub fn solve(&self) -> Vec<f64> {
        let mut effects = self.gather(|block, row| {
            let RowTerms { slope, curvature, .. } = &block.terms;
            curvature[row] * (block.predictor[row] - block.fixed[row]) - slope[row]
        });
        self.system.factor.solve(&mut effects, 1);
        effects
    }

    /// Takes the quadratics at some effects.
    fn expand_at(
        &mut self,
        effects: Vec<f64>,
        factors: &[Mat<f64>],
        loss: &dyn RowLoss,
        job: &Job,
    ) -> Result<()> {
        let by_level = self.system.effects(factors, &effects);
        let of_rows = self.each(job, |part, block| {
            block.predictor.copy_from_slice(&block.fixed);
            part.add_effects(&by_level, &mut block.predictor);
            loss.write(&part.responses, &block.predictor, &mut block.terms);
            sum(&block.terms.loss)
        })?;
        (self.value, self.effects) = (sum(&of_rows) + 0.5 * dot(&effects, &effects), effects);
        Ok(())
    }

    /// Newton's method for the effects, to within `error` conditional sds. It returns the last step,
    /// which is not taken, if it found a mode.
    pub fn find_mode(
        &mut self,
        factors: &[Mat<f64>],
        loss: &dyn RowLoss,
        error: f64,
        job: &Job,
    ) -> Result<Option<Vec<f64>>> {
        // The last quadratics usually lead almost to the new mode.
        let before = self.value;
        let is_ready = before.is_finite()
            && (self.system.factors == factors
                || self.system.factorise(&self.sums, factors, job)?);
        let guess = is_ready.then(|| self.solve());
        if let Some(guess) = guess.clone() {
            self.expand_at(guess, factors, loss, job)?;
        }
        if !(is_ready && self.value < before + 10.0) {
            let guessed = self.value;
            self.expand_at(vec![0.0; self.effects.len()], factors, loss, job)?;
            if let Some(guess) = guess.filter(|_| guessed < self.value) {
                self.expand_at(guess, factors, loss, job)?;
            }
        }
        let mut last = f64::INFINITY;
        for _ in 0..MAX_NEWTON_STEPS {
            let Some(is_whole) = self.factorise(factors, job)? else { break };
            let mut descent = self.gather(|block, row| -block.terms.slope[row]);
            descent.iter_mut().zip(&self.effects).for_each(|(entry, effect)| *entry -= effect);
            let mut step = descent.clone();
            self.system.factor.solve(&mut step, 1);
            let length = dot(&step, &descent).abs().sqrt();
            // Steps that no longer shrink are rounding error.
            if is_whole && (length < error || (length < 1e-4 && length > 0.5 * last)) {
                return Ok(Some(step));
            }
            let (start, value, mut share) = (self.effects.clone(), self.value, 1.0);
            loop {
                let trial = start.iter().zip(&step).map(|(from, by)| from + share * by).collect();
                self.expand_at(trial, factors, loss, job)?;
                if self.value < value || length < 1e-2 || share < 1e-12 {
                    break;
                }
                share *= 0.4;
            }
            if !(self.value.is_finite() && length.is_finite()) {
                break;
            }
            last = length;
        }
        self.value = f64::NAN;
        Ok(None)
    }

    /// Inverts the system, and gives each row the variance of its predictor.
    pub fn set_variances(&mut self, job: &Job) -> Result<()> {
        self.system.factor.invert(job)?;
        let covariances = |(index, pair): (usize, &crate::mixed::Pair)| {
            let (mut blocks, [f, g]) = (self.system.inverse_blocks(index), pair.groups);
            let left = &self.system.factors[f] * if f == g { 1.0 } else { 2.0 };
            transform(&mut blocks, left.transpose(), self.system.factors[g].transpose());
            (pair.groups, blocks)
        };
        let covariances = Vec::from_iter(self.sums.pairs.iter().enumerate().map(covariances));
        let widths = self.model.terms.widths.clone();
        self.each(job, |part, block| {
            block.variance.fill(0.0);
            for ((groups, blocks), cells) in covariances.iter().zip(&part.groups.cells) {
                let ([k, l], [left, right]) = (groups.map(|f| widths[f]), groups.map(|f| &part.groups.z[f]));
                sized!(k, l => {
                    let rows = cells.iter().zip(left.chunks_exact(k).zip(right.chunks_exact(l)));
                    for (variance, (&cell, (left, right))) in block.variance.iter_mut().zip(rows) {
                        let own = &blocks[cell as usize * k * l..][..k * l];
                        *variance += total(k, |a| left[a] * total(l, |b| own[a * l + b] * right[b]));
                    }
                });
            }
        })?;
        Ok(())
    }
}
