//! One fused pass over the rows at one point: densities, shares and sums, a block at a time.

use std::cell::Cell;

use rand::{RngExt, SeedableRng};

use super::markov::{Messages, Recursion, filter, multiply_steps, smooth};
use super::mixture::{
    deal_out, exponentiate, fill_uniform, log_likelihood, share_out, write_log_densities,
};
use super::{Densities, Parts};
use crate::error::Result;
use crate::latent::blocks::{Block, Blocks, LANES};
use crate::latent::prediction::{RowModel, Scratch};
use crate::numeric::sum;
use crate::runtime::{Job, Random};

thread_local! {
    /// Kept from one step to the next, since a small table's step costs little more than making it.
    static SCRATCH: Cell<Option<Scratch>> = const { Cell::new(None) };
}

pub struct Pass<'a> {
    densities: &'a Densities<'a>,
    blocks: &'a Blocks<'a>,
    messages: Messages,
    /// If the states are to be drawn. Each block then has a stream of its own.
    seed: Option<u64>,
    /// Whether a table of probabilities should ignore later rows.
    pub is_filtered: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        densities: &'a Densities<'a>,
        blocks: &'a Blocks<'a>,
        mut random: Option<&mut Random>,
        job: &Job,
    ) -> Result<Self> {
        let states = densities.shape.states;
        let messages = Messages::new(states, blocks.segments.len().div_ceil(LANES));
        let seed = random.as_mut().map(|random| random.random());
        let mut pass = Self { densities, blocks, messages, seed, is_filtered: false };
        let pieces = blocks.segments.iter().filter(|segment| !segment.is_whole()).count();
        if pieces == 0 {
            return Ok(pass);
        }
        let multiply = |indices: std::ops::Range<usize>| {
            let (mut spare, mut scratch) = (None, SCRATCH.take());
            let mut matrices = vec![[0.0; LANES]; indices.len() * states * states];
            for (index, matrix) in indices.zip(matrices.chunks_mut(states * states)) {
                job.check()?;
                let block = blocks.get(index, &mut spare);
                let scratch = pass.fitting(&mut scratch, block);
                pass.emit(block, scratch);
                multiply_steps(pass.recursion(index, block), &scratch.table, matrix);
            }
            SCRATCH.set(scratch);
            Ok(matrices)
        };
        let join = |first: Vec<_>, second| [first, second].concat();
        let matrices = Blocks::reduce(pieces.div_ceil(LANES), multiply, join, job)?;
        pass.messages.join(blocks, &matrices, random);
        Ok(pass)
    }

    fn fitting<'s>(&self, scratch: &'s mut Option<Scratch>, block: &Block) -> &'s mut Scratch {
        let (rows, states) = (block.weights.len(), self.densities.shape.states);
        scratch.take_if(|one| (one.peaks.len(), one.table.columns()) != (rows, states));
        scratch.get_or_insert_with(|| Scratch::new(rows, states))
    }

    fn emit(&self, block: &Block, scratch: &mut Scratch) {
        self.densities.write_logs(block, &mut scratch.table);
        exponentiate(scratch);
    }

    fn recursion<'s>(&'s self, index: usize, block: &'s Block) -> Recursion<'s> {
        let ends = self.messages.ends(self.blocks, index);
        Recursion { densities: self.densities, live: &block.weights, ends }
    }

    /// In the layout of [`Shape::sums`](super::Shape::sums).
    pub fn sums(&self, job: &Job) -> Result<Vec<f64>> {
        let shape = self.densities.shape;
        let each = |indices: std::ops::Range<usize>| {
            let (mut spare, mut scratch) = (None, SCRATCH.take());
            let mut sums = vec![0.0; shape.sums_size()];
            for index in indices {
                job.check()?;
                let block = self.blocks.get(index, &mut spare);
                let scratch = self.fitting(&mut scratch, block);
                self.add_block(index, block, scratch, &mut shape.sums_mut(&mut sums));
            }
            SCRATCH.set(scratch);
            Ok(sums)
        };
        let add = |mut first: Vec<f64>, second: Vec<f64>| {
            first.iter_mut().zip(second).for_each(|(sum, term)| *sum += term);
            first
        };
        Blocks::reduce(self.blocks.count(), each, add, job)
    }

    fn add_block(
        &self,
        index: usize,
        block: &Block,
        scratch: &mut Scratch,
        sums: &mut Parts<&mut [f64]>,
    ) {
        let Densities { shape, emissions, .. } = self.densities;
        let mut random =
            self.seed.map(|seed| Random::seed_from_u64(seed.wrapping_add(index as u64)));
        self.emit(block, scratch);
        if shape.is_markov {
            filter(self.recursion(index, block), scratch);
        }
        if random.is_none() {
            sums.totals[0] += log_likelihood(scratch, block);
        }
        if shape.is_markov {
            let mut last = [0.0; LANES];
            if let Some(random) = &mut random {
                fill_uniform(&mut scratch.peaks, random);
                fill_uniform(&mut last, random);
            }
            let uniforms = random.is_some().then_some((&scratch.peaks[..], &last));
            let counts = [&mut *sums.weights, &mut *sums.transitions];
            smooth(self.recursion(index, block), &mut scratch.table, uniforms, counts);
        } else {
            match &mut random {
                Some(random) => deal_out(scratch, block, random),
                None => share_out(scratch, &block.weights),
            }
            for (state, count) in sums.weights.iter_mut().enumerate() {
                *count += sum(scratch.table.column(state));
            }
        }
        for gap in &block.gaps {
            let row = block.row(gap.place);
            for state in 0..shape.states {
                let share = std::mem::take(&mut scratch.table.column_mut(state)[gap.place]);
                if share > 0.0 {
                    let row = (&row[..], &gap.columns[..]);
                    emissions.add_incomplete((state, share), row, sums, random.as_mut());
                }
            }
        }
        emissions.add_sums(block, &scratch.table, sums);
    }

    /// The filtered probabilities at the end of the last sequence.
    pub fn last_state(&self) -> Vec<f64> {
        let slot = self.blocks.segments.last().map_or(0, |segment| segment.slot);
        let (index, mut spare, mut scratch) = (slot / LANES, None, None);
        let block = self.blocks.get(index, &mut spare);
        let scratch = self.fitting(&mut scratch, block);
        self.emit(block, scratch);
        filter(self.recursion(index, block), scratch);
        let place = block.weights.len() - LANES + slot % LANES;
        (0..scratch.table.columns()).map(|state| scratch.table.column(state)[place]).collect()
    }
}

impl RowModel for Pass<'_> {
    fn evaluate(&self, index: usize, block: &Block, scratch: &mut Scratch, wants_table: bool) {
        let shape = self.densities.shape;
        self.emit(block, scratch);
        if shape.is_markov {
            filter(self.recursion(index, block), scratch);
        }
        if !wants_table {
            write_log_densities(scratch);
        } else if !shape.is_markov {
            share_out(scratch, &block.weights);
        } else if !self.is_filtered {
            let mut unused = vec![0.0; shape.states * (1 + shape.states)];
            let counts = unused.split_at_mut(shape.states).into();
            smooth(self.recursion(index, block), &mut scratch.table, None, counts);
        }
    }
}
