//! The forward and backward recursions, on one segment in each lane. They know no emission type.
//!
//! A long sequence is done exactly in pieces. Each segment's steps are first multiplied into one
//! matrix, and a short recursion over those gives the messages at the segments' ends.

#![allow(clippy::needless_range_loop, reason = "iterators' closures may lose the instruction set")]

use pulp::Simd;

use super::Densities;
use crate::latent::blocks::{Blocks, LANES};
use crate::latent::conjugate::choose;
use crate::latent::prediction::Scratch;
use crate::numeric::{Lanes, Panel, widest};
use crate::runtime::Random;

/// A value for each of a block's segments.
pub type Across = [f64; LANES];

/// Declares `$name` as a slice of `$states` copies of `$value`, or of their `squared` number. If
/// `K` is that number the slice can stay in registers, and if it is zero the slice is on the heap.
macro_rules! vectors {
    ($name:ident, $value:expr, $states:expr) => {
        let (mut fixed, mut grown) = ([$value; K], vec![$value; if K == 0 { $states } else { 0 }]);
        let $name = if K == 0 { &mut grown[..] } else { &mut fixed[..] };
    };
    ($name:ident, $value:expr, $states:expr, squared) => {
        let mut fixed = [[$value; K]; K];
        let mut grown = vec![$value; if K == 0 { $states * $states } else { 0 }];
        let $name = if K == 0 { &mut grown[..] } else { fixed.as_flattened_mut() };
    };
}

macro_rules! by_states {
    ($states:expr, $function:ident $arguments:tt) => {
        match $states {
            2 => $function::<S, 2> $arguments,
            3 => $function::<S, 3> $arguments,
            4 => $function::<S, 4> $arguments,
            _ => $function::<S, 0> $arguments,
        }
    };
}

/// What the rest of their sequences tell the segments of one block.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    /// One where a segment opens its sequence, and zero elsewhere.
    pub opens: Across,
    /// For each state, its filtered probability just before the segment.
    pub before: &'a [Across],
    /// For each state at the segment's last step, the likelihood of the later rows.
    pub after: &'a [Across],
}

#[derive(Clone, Copy)]
pub struct Recursion<'a> {
    pub densities: &'a Densities<'a>,
    /// One where a place holds a row.
    pub live: &'a [f64],
    pub ends: Ends<'a>,
}

/// The same for all blocks, one after another.
pub struct Messages {
    states: usize,
    before: Vec<Across>,
    after: Vec<Across>,
}

impl Messages {
    /// Those of whole sequences.
    pub fn new(states: usize, blocks: usize) -> Self {
        let ones = vec![[1.0; LANES]; states * blocks];
        Self { states, before: ones.clone(), after: ones }
    }

    pub fn ends(&self, blocks: &Blocks<'_>, index: usize) -> Ends<'_> {
        let (mut opens, own) = ([1.0; LANES], index * self.states..(index + 1) * self.states);
        opens.iter_mut().zip(blocks.lanes(index)).for_each(|(to, one)| *to = f64::from(one.opens));
        Ends { opens, before: &self.before[own.clone()], after: &self.after[own] }
    }

    /// From each segment's matrix. With `random`, the states at the joins are drawn, and the
    /// messages are then certain of them.
    pub fn join(
        &mut self,
        blocks: &Blocks<'_>,
        matrices: &[Across],
        mut random: Option<&mut Random>,
    ) {
        let states = self.states;
        let entry = |slot: usize, i: usize, j: usize| {
            matrices[(slot / LANES * states + i) * states + j][slot % LANES]
        };
        let write = |messages: &mut [Across], slot: usize, values: &[f64]| {
            let own = messages[slot / LANES * states..].iter_mut();
            own.zip(values).for_each(|(across, &value)| across[slot % LANES] = value);
        };
        let (mut message, mut next) = (vec![1.0; states], vec![0.0; states]);
        let pieces = || blocks.segments.iter().filter(|segment| !segment.is_whole());
        for segment in pieces() {
            write(&mut self.before, segment.slot, &message);
            for (j, value) in next.iter_mut().enumerate() {
                *value = (0..states).map(|i| message[i] * entry(segment.slot, i, j)).sum();
            }
            rescale(&next, &mut message);
        }
        let mut filtered = vec![0.0; states];
        for segment in pieces().rev() {
            let slot = segment.slot;
            for (i, value) in filtered.iter_mut().enumerate() {
                *value = self.before[slot / LANES * states + i][slot % LANES];
            }
            if segment.closes {
                message.fill(1.0);
            }
            write(&mut self.after, slot, &message);
            for (i, value) in next.iter_mut().enumerate() {
                *value = (0..states).map(|j| entry(slot, i, j) * message[j]).sum();
            }
            rescale(&next, &mut message);
            if let Some(random) = random.as_deref_mut() {
                filtered.iter_mut().zip(&message).for_each(|(value, later)| *value *= later);
                message.fill(0.0);
                message[choose(&filtered, random)] = 1.0;
                write(&mut self.before, slot, &message);
            }
        }
    }
}

fn rescale(values: &[f64], found: &mut [f64]) {
    let factor = values.iter().sum::<f64>().recip();
    found.iter_mut().zip(values).for_each(|(found, value)| *found = value * factor);
}

/// The chance of a segment's rows and of each last state, given each state before it, to a factor.
#[pulp::with_simd(multiply_steps = widest())]
#[inline(always)]
pub fn multiply_steps_with<S: Simd>(
    simd: S,
    recursion: Recursion<'_>,
    table: &Panel,
    matrix: &mut [Across],
) {
    by_states!(table.columns(), multiply(simd, recursion, table, matrix));
}

#[inline(always)]
fn multiply<S: Simd, const K: usize>(
    simd: S,
    Recursion { densities, live, ends }: Recursion<'_>,
    table: &Panel,
    found: &mut [Across],
) {
    let (states, zero) = (if K == 0 { table.columns() } else { K }, Lanes::splat(simd, 0.0));
    let (transitions, vectors) = (&densities.transitions[..states * states], LANES / S::F64_LANES);
    vectors!(matrix, zero, states, squared);
    vectors!(emitted, zero, states);
    vectors!(row, zero, states);
    for vector in 0..vectors {
        let opens = Lanes::load(simd, &ends.opens, vector);
        for j in 0..states {
            let density = Lanes::load(simd, table.column(j), vector);
            for i in 0..states {
                let later = zero.constant(transitions[i * states + j]);
                matrix[i * states + j] =
                    opens.if_equal(0.0, later, zero.constant(densities.initial[j])) * density;
            }
        }
        for index in (vectors + vector..live.len() / S::F64_LANES).step_by(vectors) {
            // The rows are within 1e50 of each other, so the first one's sum can scale them all.
            let (is_live, mut total) = (Lanes::load(simd, live, index), matrix[0]);
            for j in 1..states {
                total = total + matrix[j];
            }
            let factor = total.recip();
            for j in 0..states {
                emitted[j] = Lanes::load(simd, table.column(j), index) * factor;
            }
            for i in 0..states {
                let own = &mut matrix[i * states..][..states];
                advance(own, transitions, row);
                for j in 0..states {
                    own[j] = is_live.if_equal(0.0, own[j], row[j] * emitted[j]);
                }
            }
        }
        for (found, value) in found.iter_mut().zip(&*matrix) {
            value.store(found, vector);
        }
    }
}

/// A row vector times the transitions.
#[inline(always)]
fn advance<S: Simd>(from: &[Lanes<S>], transitions: &[f64], to: &mut [Lanes<S>]) {
    let states = to.len();
    for j in 0..states {
        to[j] = from[0] * transitions[j];
    }
    for i in 1..states {
        for (to, &chance) in to.iter_mut().zip(&transitions[i * states..][..states]) {
            *to = from[i].mul_add(from[i].constant(chance), *to);
        }
    }
}

/// Replaces the densities by filtered probabilities, and the totals by each row's density given the
/// earlier ones. After a segment's end, its last probabilities repeat.
#[pulp::with_simd(filter = widest())]
#[inline(always)]
pub fn filter_with<S: Simd>(simd: S, recursion: Recursion<'_>, scratch: &mut Scratch) {
    by_states!(scratch.table.columns(), forwards(simd, recursion, scratch));
}

#[inline(always)]
fn forwards<S: Simd, const K: usize>(
    simd: S,
    Recursion { densities, live, ends }: Recursion<'_>,
    Scratch { table, totals, .. }: &mut Scratch,
) {
    let (states, zero) = (if K == 0 { table.columns() } else { K }, Lanes::splat(simd, 0.0));
    let (transitions, vectors) = (&densities.transitions[..states * states], LANES / S::F64_LANES);
    let (values, stride) = table.columns_from_mut(0);
    let stride = stride / S::F64_LANES;
    vectors!(filtered, zero, states);
    vectors!(joint, zero, states);
    for vector in 0..vectors {
        for j in 0..states {
            filtered[j] = Lanes::load(simd, &ends.before[j], vector);
        }
        advance(filtered, transitions, joint);
        let opens = Lanes::load(simd, &ends.opens, vector);
        for j in 0..states {
            joint[j] = opens.if_equal(0.0, joint[j], zero.constant(densities.initial[j]));
        }
        for index in (vector..live.len() / S::F64_LANES).step_by(vectors) {
            let (is_live, mut total) = (Lanes::load(simd, live, index), zero);
            for j in 0..states {
                joint[j] = joint[j] * Lanes::load(simd, values, j * stride + index);
                total = if j == 0 { joint[j] } else { total + joint[j] };
            }
            total.store(totals, index);
            let factor = total.recip();
            for j in 0..states {
                filtered[j] = is_live.if_equal(0.0, filtered[j], joint[j] * factor);
                filtered[j].store(values, j * stride + index);
            }
            advance(filtered, transitions, joint);
        }
    }
}

/// Replaces filtered probabilities by smoothed ones or, given `uniforms`, by the indicators of one
/// drawn path. It adds the first states and the transitions to their `counts`.
#[pulp::with_simd(smooth = widest())]
#[inline(always)]
pub fn smooth_with<S: Simd>(
    simd: S,
    recursion: Recursion<'_>,
    table: &mut Panel,
    uniforms: Option<(&[f64], &Across)>,
    counts: [&mut [f64]; 2],
) {
    by_states!(table.columns(), backwards(simd, recursion, table, uniforms, counts));
}

#[inline(always)]
fn backwards<S: Simd, const K: usize>(
    simd: S,
    Recursion { densities, live, ends }: Recursion<'_>,
    table: &mut Panel,
    uniforms: Option<(&[f64], &Across)>,
    [first_counts, transition_counts]: [&mut [f64]; 2],
) {
    let (states, zero) = (if K == 0 { table.columns() } else { K }, Lanes::splat(simd, 0.0));
    let (transitions, vectors) = (&densities.transitions[..states * states], LANES / S::F64_LANES);
    let (values, stride) = table.columns_from_mut(0);
    let (stride, steps) = (stride / S::F64_LANES, live.len() / LANES);
    vectors!(smoothed, zero, states);
    vectors!(earlier, zero, states);
    vectors!(ratios, zero, states);
    vectors!(found, zero, states);
    vectors!(counts, zero, states, squared);
    for vector in 0..vectors {
        let (opens, mut total) = (Lanes::load(simd, &ends.opens, vector), zero);
        for j in 0..states {
            smoothed[j] = Lanes::load(simd, values, j * stride + (steps - 1) * vectors + vector)
                * Lanes::load(simd, &ends.after[j], vector);
            total = total + smoothed[j];
        }
        for j in 0..states {
            smoothed[j] = smoothed[j] / total;
        }
        if let Some((_, last)) = uniforms {
            pick(smoothed, Lanes::load(simd, last, vector));
        }
        for step in (0..steps).rev() {
            let index = step * vectors + vector;
            let is_live = Lanes::load(simd, live, index);
            // Whether a transition leads here.
            let follows = if step == 0 { is_live - is_live * opens } else { is_live };
            for j in 0..states {
                smoothed[j].unless_zero(is_live).store(values, j * stride + index);
                earlier[j] = match step {
                    0 => Lanes::load(simd, &ends.before[j], vector),
                    _ => Lanes::load(simd, values, j * stride + index - vectors),
                };
                ratios[j] = smoothed[j] * follows;
            }
            if uniforms.is_none() {
                advance(earlier, transitions, found);
                for j in 0..states {
                    ratios[j] = ratios[j] / found[j];
                }
            }
            for i in 0..states {
                let mut later = ratios[0] * transitions[i * states];
                for j in 1..states {
                    later = ratios[j].mul_add(zero.constant(transitions[i * states + j]), later);
                }
                found[i] = earlier[i] * later;
            }
            if let Some((uniforms, _)) = uniforms {
                pick(found, Lanes::load(simd, uniforms, index));
                earlier.copy_from_slice(found);
            }
            for i in 0..states {
                for j in 0..states {
                    counts[i * states + j] = earlier[i].mul_add(ratios[j], counts[i * states + j]);
                }
                smoothed[i] = follows.if_equal(0.0, smoothed[i], found[i]);
            }
        }
        let counts_first = opens * Lanes::load(simd, live, vector);
        for j in 0..states {
            first_counts[j] += smoothed[j].unless_zero(counts_first).sum();
        }
    }
    for ((sum, count), chance) in transition_counts.iter_mut().zip(&*counts).zip(transitions) {
        *sum += if uniforms.is_some() { count.sum() } else { count.sum() * chance };
    }
}

/// Replaces weights by the indicators of one that is drawn.
#[inline(always)]
fn pick<S: Simd>(weights: &mut [Lanes<S>], uniform: Lanes<S>) {
    let (zero, one) = (uniform.constant(0.0), uniform.constant(1.0));
    let mut total = zero;
    for &weight in &*weights {
        total = total + weight;
    }
    let mut before = uniform * total;
    for weight in weights {
        let after = before - *weight;
        (*weight, before) = (before.if_below(0.0, zero, after.if_below(0.0, one, zero)), after);
    }
}
