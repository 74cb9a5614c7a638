//! Rows that several effects or predictors together can fit perfectly, at infinity.

use std::ops::Range;

use super::Affine;
use super::factors::RowLists;
use super::pass::{Scratch, State};
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job};

/// A step that moves no linear predictor by this much may be rounding.
const MIN_MOVE: f64 = 1e-4;
/// A step separates if it moves no row the wrong way by more than this share of the largest move.
const WRONG_WAY: f64 = 1e-7;
/// A row has a part in it above this share. Any others show once those are gone.
const INVOLVED: f64 = 1e-3;

pub struct Separated {
    pub rows: Vec<usize>,
    pub largest_move: f64,
    pub is_complete: bool,
}

impl State<'_> {
    /// All rows that the effects of some two factors separate.
    ///
    /// With one factor's effects negated, a row whose loss falls in one direction only lets one of
    /// its levels rise above the other, and any other row ties them. That makes a directed graph,
    /// and the rows between its strongly connected components are the separated ones.
    pub fn separated_by_pairs(&self, job: &Job) -> Result<Vec<usize>> {
        let (factors, rows, mut found) = (self.factors, &self.rows, Vec::new());
        let lists = RowLists::of(factors, &self.roles);
        let sign =
            |row: usize| self.support().separation_sign(rows.y.get(row, 0), rows.trials_of(row));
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
                        let reached = own.filter(|&row| sign(row) * outwards >= 0.0);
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
