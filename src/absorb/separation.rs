//! Rows that several effects or predictors together can fit perfectly, at infinity.

use std::ops::Range;

use super::factors::RowLists;
use super::pass::{Scratch, State};
use super::system::{Equations, System};
use super::{Affine, LANES, reciprocal};
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job};

/// A step that moves no linear predictor by this much may be rounding.
const MIN_MOVE: f64 = 1e-4;
/// A step separates if it moves no row the wrong way by more than this share of the largest move.
const WRONG_WAY: f64 = 1e-7;
/// A row has a part in it above this share. Any others show once those are gone.
const INVOLVED: f64 = 1e-3;
const MAX_STEPS: usize = 100;
/// The squared error of a step, which separated rows give a length of one each.
const STEP_TOLERANCE: f64 = 1e-18;

pub struct Separated {
    pub rows: Vec<usize>,
    pub largest_move: f64,
    pub is_complete: bool,
}

impl State<'_> {
    /// The direction in which a row's loss falls for ever, or zero.
    pub(super) fn sign(&self, row: usize) -> f64 {
        self.support().separation_sign(self.rows.y.get(row, 0), self.rows.trials_of(row))
    }

    /// Rows that the effects alone separate, if there are any. `None` if that stays in doubt.
    pub fn separated_by_effects(&self, job: &Job) -> Result<Option<Vec<usize>>> {
        let found = self.separated_by_pairs(job)?;
        if found.is_empty() && self.factors.count() > 2 {
            return self.separated_by_all(job);
        }
        Ok(Some(found))
    }

    /// Newton's method on a loss of the effects that has a minimum just if the model's does.
    ///
    /// Where a row's own loss falls for ever, this one falls as `-log(1 + x)`. Separated rows then
    /// run off together, doubling at each step. Under the model's exponential tails, some would
    /// lose all their weight while others had yet to start.
    fn separated_by_all(&self, job: &Job) -> Result<Option<Vec<usize>>> {
        let (factors, count) = (self.factors, self.roles.len());
        let solved = || (0..count).filter(|&row| self.roles[row].is_solved());
        let (mut system, mut linear) = (System::new(factors, &self.roles), vec![0.0; count]);
        // The negated derivative of a row's loss, and its curvature.
        let terms = |row: usize, linear: f64| match self.sign(row) {
            sign if sign * linear > 0.0 => [(sign + linear).recip(), (sign + linear).powi(-2)],
            sign => [sign - linear, 1.0],
        };
        for _ in 0..MAX_STEPS {
            let (mut step, mut weights) =
                (vec![[0.0; LANES]; factors.levels()], vec![0.0; factors.levels()]);
            for row in solved() {
                let [score, weight] = terms(row, linear[row]);
                system.set_weights(row, &self.roles[row..], &[weight]);
                for level in factors.levels_of(row) {
                    step[level][0] += score;
                    weights[level] += weight;
                }
            }
            system.inverses = weights.into_iter().map(reciprocal).collect();
            let tolerance = [STEP_TOLERANCE; LANES];
            if !system
                .solve(vec![Equations { values: &mut step, tolerance, reduction: 0.0 }], job)?
            {
                break;
            }
            let moved = |row: usize| factors.levels_of(row).map(|at| step[at][0]).sum::<f64>();
            let (mut worst, mut best, mut used) = (0.0f64, 0.0f64, 0.0f64);
            for row in solved() {
                let ([score, weight], sign) = (terms(row, linear[row]), self.sign(row));
                let gain = if sign == 0.0 { -moved(row).abs() } else { sign * moved(row) };
                (worst, best) = (worst.min(gain), best.max(gain));
                used = used.max(if gain > 0.0 { gain * weight / score.abs() } else { 0.0 });
            }
            // What the step leaves of the scores sums to zero in every level. If none has lost
            // its sign, no direction can help some rows and harm none (Stiemke's lemma).
            if used < 0.9 {
                return Ok(Some(Vec::new()));
            }
            if worst >= -WRONG_WAY * best {
                let is_involved = |&row: &usize| self.sign(row) * moved(row) > INVOLVED * best;
                return Ok(Some(solved().filter(is_involved).collect()));
            }
            let descent = |length: f64| -> f64 {
                let each = solved().map(|row| (row, moved(row)));
                each.map(|(row, by)| by * terms(row, linear[row] + length * by)[0]).sum()
            };
            let mut lengths = (0..20).map(|halvings| 0.5f64.powi(halvings));
            let Some(length) = lengths.find(|&length| descent(length) >= 0.0) else {
                break;
            };
            solved().for_each(|row| linear[row] += length * moved(row));
        }
        Ok(None)
    }

    /// All rows that the effects of some two factors separate.
    ///
    /// With one factor's effects negated, a row whose loss falls in one direction only lets one of
    /// its levels rise above the other, and any other row ties them. That makes a directed graph,
    /// and the rows between its strongly connected components are the separated ones.
    fn separated_by_pairs(&self, job: &Job) -> Result<Vec<usize>> {
        let (factors, rows, mut found) = (self.factors, &self.rows, Vec::new());
        let lists = RowLists::of(factors, &self.roles);
        for pair in (0..factors.count()).flat_map(|j| (0..j).map(move |i| [i, j])) {
            // Kosaraju's algorithm. A search gives each new level that it reaches the mark of its
            // start, and lists them as it leaves them.
            let search = |starts: &[usize], direction: f64| {
                let (mut marks, mut left, mut path) =
                    (vec![None; factors.levels()], vec![], vec![]);
                let enter = |level: usize| {
                    let side = usize::from(factors.range(pair[1]).contains(&level));
                    (level, side, lists.rows(pair[side], level))
                };
                for &start in starts.iter().rev() {
                    if marks[start].is_none() {
                        marks[start] = Some(start);
                        path.push(enter(start));
                    }
                    while let Some((level, side, own)) = path.last_mut() {
                        let outwards = if *side == 0 { direction } else { -direction };
                        let reached = own.filter(|&row| self.sign(row) * outwards >= 0.0);
                        let mut reached = reached.map(|row| factors.level(pair[1 - *side], row));
                        if let Some(next) = reached.find(|&next| marks[next].is_none()) {
                            marks[next] = Some(start);
                            path.push(enter(next));
                        } else {
                            left.push(*level);
                            path.pop();
                        }
                    }
                }
                (marks, left)
            };
            job.check()?;
            let levels: Vec<usize> =
                pair.iter().flat_map(|&factor| factors.range(factor)).collect();
            let (marks, _) = search(&search(&levels, 1.0).1, -1.0);
            let mark = |side: usize, row: usize| marks[factors.level(pair[side], row)];
            let solved = (0..rows.count()).filter(|&row| self.roles[row].is_solved());
            found.extend(solved.filter(|&row| mark(0, row) != mark(1, row)));
        }
        Ok(found)
    }

    /// The rows whose loss falls for ever along `step`, if no other row's rises.
    pub fn separated_along(&self, step: &Affine, job: &Job) -> Result<Option<Separated>> {
        let columns = self.columns();
        // Each move is over its row's size, so that no far row drowns the rest.
        let typical = self.rows.medians(|j, value| (value - self.shift[j]).abs() * self.scale[j]);
        let gains = |scratch: &Scratch, rows: Range<usize>| {
            let (Scratch { panel, terms, .. }, mut gains) = (scratch, [0.0; BLOCK_ROWS]);
            self.evaluate(step, panel, rows.clone(), &mut gains);
            let mut sizes = [1.0; BLOCK_ROWS];
            for (j, &typical) in typical[..columns].iter().enumerate() {
                let unit = if typical > 0.0 { typical.recip() } else { 1.0 };
                sizes.iter_mut().zip(panel.column(j)).for_each(|(sum, x)| *sum += x.abs() * unit);
            }
            for (i, gain) in gains.iter_mut().enumerate() {
                let sign = self.support().separation_sign(terms.y[i], terms.trials[i]);
                *gain = if sign == 0.0 { -gain.abs() } else { sign * *gain } / sizes[i];
                if terms.weight[i] == 0.0 {
                    *gain = f64::NAN;
                }
            }
            gains
        };
        let widen = |ends: &mut [f64; 2], [low, high]: [f64; 2]| {
            *ends = [ends[0].min(low), ends[1].max(high)]
        };
        let add = |ends: &mut [f64; 2], scratch: &mut Scratch, rows| {
            gains(scratch, rows).into_iter().for_each(|gain| widen(ends, [gain; 2]));
            Ok(())
        };
        let [worst, best] = self.sum(1, || [f64::INFINITY, 0.0], add, widen, job)?;
        if best < MIN_MOVE || worst < -WRONG_WAY * best {
            return Ok(None);
        }
        let add = |found: &mut Vec<usize>, scratch: &mut Scratch, rows: Range<usize>| {
            let each = rows.clone().zip(gains(scratch, rows));
            found.extend(each.filter(|&(_, gain)| gain > INVOLVED * best).map(|(row, _)| row));
            Ok(())
        };
        let rows = self.sum(1, Vec::new, add, |found, more| found.extend(more), job)?;
        Ok(Some(Separated { rows, largest_move: best, is_complete: worst > WRONG_WAY * best }))
    }
}
