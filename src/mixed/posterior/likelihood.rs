//! The likelihood and its gradient, at a cost that is linear in the rows or in their cells.

use std::ops::Range;

use super::coefficients::Coefficients;
use super::quadratic::{Positions, Quadratic, write_products};
use crate::data::{DesignBlock, Matrix, NARROW, Rows};
use crate::error::Result;
use crate::family::Choice;
use crate::family::component;
use crate::mixed::GroupSums;
use crate::mixed::blocks::{sized, total};
use crate::mixed::generalised::responses::{Responses, RowTerms, row_loss};
use crate::mixed::sums::GroupBlock;
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Dense, Runs, difference, dot, sum, sum_of};
use crate::runtime::Job;
use crate::statistics::Totals;

/// The parameters as a likelihood takes them. The effects are in the model's unit.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub coordinates: &'a [f64],
    pub line: &'a [f64],
    pub effects: &'a [f64],
    pub auxiliaries: &'a [f64],
}

/// A log-likelihood's derivatives, with room for finding them. Those by the coefficients are the
/// sum of two parts.
#[derive(Clone)]
pub struct Scores {
    pub by_coordinates: Vec<f64>,
    pub by_line: Vec<f64>,
    pub by_effects: Vec<f64>,
    pub by_logs: Vec<f64>,
    pub room: Option<(Vec<f64>, RowTerms)>,
}

pub enum Likelihood<'a> {
    Sums(OfSums<'a>),
    Rows(OfRows<'a>),
}

/// The Gaussian family's.
pub struct OfSums<'a> {
    pub sums: &'a GroupSums,
    pub positions: Vec<Vec<u32>>,
    pub quadratic: Quadratic,
    border: Dense,
    pub totals: Totals,
    pub unit: f64,
}

pub struct OfRows<'a> {
    pub rows: Rows<'a>,
    pub choice: Choice,
    pub parts: Vec<Part<'a>>,
    /// The predictors' shift, less the line's origin.
    gaps: Vec<f64>,
    unit: f64,
}

/// A block of rows.
pub struct Part<'a> {
    pub range: Range<usize>,
    pub responses: Responses,
    design: DesignBlock<'a>,
    offset: Vec<f64>,
    groups: Vec<Levels>,
}

/// A group in a block of rows.
enum Levels {
    /// An intercept alone, in long runs of one level. Each has its rows and its effect's position.
    Runs(Vec<(Range<usize>, usize)>),
    /// An intercept alone, with each row's position.
    Intercepts(Vec<u32>),
    /// The rows' positions and columns.
    Columns(Vec<u32>, Vec<f64>),
}

impl Likelihood<'_> {
    /// Without its [constant](Self::constant).
    pub fn evaluate(&self, point: Point<'_>, scores: &mut Scores, job: &Job) -> Result<f64> {
        match self {
            Self::Sums(own) => job.check().map(|()| own.evaluate(point, scores)),
            Self::Rows(own) => own.evaluate(point, scores, job),
        }
    }

    pub fn constant(&self) -> f64 {
        match self {
            Self::Sums(own) => own.constant(),
            Self::Rows(own) => own.parts.iter().flat_map(|part| own.constants(part)).sum(),
        }
    }

    /// About how many multiplications an evaluation is worth.
    pub fn cost(&self) -> usize {
        match self {
            Self::Sums(own) => own.cost(),
            Self::Rows(own) => {
                own.rows.count() * (12 + own.rows.x.cost() / 2 + 4 * own.parts[0].groups.len())
            }
        }
    }
}

impl<'a> OfSums<'a> {
    pub fn new(
        sums: &'a GroupSums,
        positions: &Positions,
        quadratic: Quadratic,
        totals: Totals,
        unit: f64,
    ) -> Self {
        let Quadratic { width, ref border, .. } = quadratic;
        let border = Dense::from_fn(border.len() / width, width, |i, j| border[i * width + j]);
        Self { sums, positions: positions.to_vec(), quadratic, border, totals, unit }
    }

    pub fn constant(&self) -> f64 {
        0.5 * self.totals.log_weight - self.totals.count as f64 * LOG_ROOT_TWO_PI
    }

    pub fn cost(&self) -> usize {
        let cells: usize = self.sums.pairs.iter().map(|pair| pair.products.len()).sum();
        4 * cells + self.quadratic.border.len()
    }

    /// The products of some effects' share of the rows with `[X y]`. It writes those with `Z`.
    pub fn products(&self, effects: &[f64], zero: &[usize], with_groups: &mut [f64]) -> Vec<f64> {
        write_products((self.sums, &self.positions), effects, zero, with_groups);
        self.border.transposed_times(effects.to_vec())
    }

    fn evaluate(&self, point: Point<'_>, scores: &mut Scores) -> f64 {
        let (Quadratic { width, gram, .. }, sigma) = (&self.quadratic, point.auxiliaries[0]);
        let residual = Vec::from_iter(point.coordinates.iter().map(|own| -own).chain([1.0]));
        let (with_groups, precision) = (self.border.times(&residual), (self.unit / sigma).powi(2));
        let shared = self.products(point.effects, &[], &mut scores.by_effects);
        let with_fixed = Vec::from_iter(
            gram.chunks(*width).zip(&shared).map(|(row, shared)| dot(row, &residual) - shared),
        );
        scores
            .by_effects
            .iter_mut()
            .zip(with_groups)
            .for_each(|(own, sum)| *own = (sum - *own) * precision);
        scores
            .by_coordinates
            .iter_mut()
            .zip(&with_fixed)
            .for_each(|(to, sum)| *to = sum * precision);
        scores.by_line.fill(0.0);
        let squares = (dot(&with_fixed, &residual) + self.rounding()) * precision
            - sum_of(&scores.by_effects, point.effects, |a, b| a * b);
        scores.by_logs[0] = squares - self.totals.count as f64;
        -0.5 * squares - self.totals.count as f64 * sigma.ln()
    }

    /// Added to each sum of squares, so that what cancels in it never passes for a perfect fit.
    pub fn rounding(&self) -> f64 {
        1e-13 * self.quadratic.gram[self.quadratic.gram.len() - 1]
    }
}

impl Levels {
    fn new(positions: Vec<u32>, z: Vec<f64>) -> Self {
        if z.len() != positions.len() || z.iter().any(|&value| value != 1.0) {
            return Self::Columns(positions, z);
        }
        let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
        for run in positions.chunk_by(|a, b| a == b) {
            let start = runs.last().map_or(0, |last| last.0.end);
            runs.push((start..start + run.len(), run[0] as usize));
        }
        // Row by row, each addition to a level's sum would wait for the last.
        if 6 * runs.len() < positions.len() {
            Self::Runs(runs)
        } else {
            Self::Intercepts(positions)
        }
    }

    fn add_effects(&self, effects: &[f64], unit: f64, values: &mut [f64]) {
        match self {
            Self::Runs(runs) => {
                for (rows, position) in runs {
                    let effect = effects[*position] * unit;
                    values[rows.clone()].iter_mut().for_each(|value| *value += effect);
                }
            }
            Self::Intercepts(positions) => {
                for (value, &at) in values.iter_mut().zip(positions) {
                    *value += effects[at as usize] * unit;
                }
            }
            Self::Columns(positions, z) => {
                let k = z.len() / positions.len();
                sized!(k => for ((value, &at), z) in values.iter_mut().zip(positions).zip(z.chunks_exact(k)) {
                    let own = &effects[at as usize..][..k];
                    *value += total(k, |a| z[a] * own[a]) * unit;
                });
            }
        }
    }

    fn add_by_level(&self, values: &[f64], factor: f64, sums: &mut [f64]) {
        match self {
            Self::Runs(runs) => {
                for (rows, position) in runs {
                    sums[*position] += sum(&values[rows.clone()]) * factor;
                }
            }
            Self::Intercepts(positions) => {
                for (value, &at) in values.iter().zip(positions) {
                    sums[at as usize] += value * factor;
                }
            }
            Self::Columns(positions, z) => {
                let k = z.len() / positions.len();
                sized!(k => for ((value, &at), z) in values.iter().zip(positions).zip(z.chunks_exact(k)) {
                    let own = &mut sums[at as usize..][..k];
                    (0..k).for_each(|a| own[a] += z[a] * (value * factor));
                });
            }
        }
    }
}

impl Part<'_> {
    /// Adds `factor Z' values`.
    pub fn add_by_level(&self, values: &[f64], factor: f64, sums: &mut [f64]) {
        self.groups.iter().for_each(|group| group.add_by_level(values, factor, sums));
    }
}

impl<'a> OfRows<'a> {
    /// `blocks` are those of the rows' sums, which took `shift` from the predictors.
    pub fn new(
        (rows, choice): (Rows<'a>, Choice),
        (blocks, shift): (Vec<(Range<usize>, GroupBlock)>, &'a [f64]),
        positions: &Positions,
        coefficients: &Coefficients,
    ) -> Self {
        let part = |(range, GroupBlock { cells, z }): (Range<usize>, GroupBlock)| {
            let responses = Responses::of(&rows, range.clone());
            let read =
                if rows.predictors() <= NARROW { DesignBlock::whole } else { DesignBlock::new };
            let mut design = read(rows.x, shift, range.len(), 0);
            design.read(range.clone());
            design.clear_absent(&responses.weight);
            let counted = range
                .clone()
                .map(|row| if rows.weight(row) == 0.0 { 0.0 } else { rows.offset_of(row) });
            let offset = rows.offset.map_or(Vec::new(), |_| counted.collect());
            let group = |((levels, z), positions): ((Vec<u32>, Vec<f64>), &Vec<u32>)| {
                Levels::new(levels.iter().map(|&level| positions[level as usize]).collect(), z)
            };
            let groups = cells.into_iter().zip(z).zip(positions).map(group).collect();
            Part { range, responses, design, offset, groups }
        };
        let gaps = difference(shift, &coefficients.origin);
        Self {
            rows,
            choice,
            parts: blocks.into_iter().map(part).collect(),
            gaps,
            unit: coefficients.unit,
        }
    }

    /// For what does not depend on them.
    pub fn usual_auxiliaries(&self) -> Vec<f64> {
        self.choice.auxiliaries().iter().map(|one| one.starts[0]).collect()
    }

    /// The terms of the rows' log-likelihoods that hold no parameter.
    pub fn constants(&self, part: &Part<'_>) -> Vec<f64> {
        let family = component(self.choice, &self.usual_auxiliaries());
        let Responses { y, weight, trials } = &part.responses;
        let own = |row: usize| {
            if weight[row] == 0.0 {
                0.0
            } else {
                weight[row] * family.constant(y[row], trials[row])
            }
        };
        (0..part.range.len()).map(own).collect()
    }

    /// Calls `visit` with each part, and its rows' linear predictors and terms. Any `moves` are
    /// added to the predictors.
    pub fn visit(
        &self,
        (point, moves): (Point<'_>, Option<&[f64]>),
        room: &mut Option<(Vec<f64>, RowTerms)>,
        job: &Job,
        mut visit: impl FnMut(&Part<'a>, &[f64], &RowTerms),
    ) -> Result<()> {
        let first = &self.parts[0].responses;
        let (predictor, terms) =
            room.get_or_insert_with(|| (first.zeros(), first.terms(point.auxiliaries.len())));
        let loss = row_loss(self.choice, point.auxiliaries);
        let (height, slopes) =
            (point.line[0] + dot(&self.gaps, &point.line[1..]), &point.line[1..]);
        for part in &self.parts {
            job.check()?;
            part.design.combine(predictor, height, slopes, Runs::NONE);
            for more in
                [&part.offset[..], moves.map_or(&[][..], |moves| &moves[part.range.clone()])]
            {
                predictor.iter_mut().zip(more).for_each(|(value, more)| *value += more);
            }
            part.groups
                .iter()
                .for_each(|group| group.add_effects(point.effects, self.unit, predictor));
            loss.write(&part.responses, predictor, terms);
            visit(part, predictor, terms);
        }
        Ok(())
    }

    fn evaluate(&self, point: Point<'_>, scores: &mut Scores, job: &Job) -> Result<f64> {
        let Scores { by_coordinates, by_line, by_effects, by_logs, room } = scores;
        let mut loss = 0.0;
        [&mut by_coordinates[..], by_line, by_effects, by_logs]
            .into_iter()
            .for_each(|own| own.fill(0.0));
        self.visit((point, None), room, job, |part, _, terms| {
            let length = part.range.len();
            loss += sum(&terms.loss[..length]);
            by_line[0] += sum(&terms.slope[..length]);
            part.design.add_inner_products(&mut by_line[1..], &terms.slope, Runs::NONE);
            part.add_by_level(&terms.slope, -self.unit, by_effects);
            by_logs
                .iter_mut()
                .zip(&terms.auxiliary)
                .for_each(|(to, own)| *to -= sum(&own[..length]));
        })?;
        by_line[0] = -by_line[0];
        (1..by_line.len()).for_each(|j| by_line[j] = self.gaps[j - 1] * by_line[0] - by_line[j]);
        Ok(-loss)
    }

    /// The same rows, with another response and other weights.
    pub fn with<'b>(&self, y: &'b [f64], weights: &'b [f64]) -> Rows<'b>
    where
        'a: 'b,
    {
        let (y, weights) = (Matrix::from_rows(y, 1), Some(Matrix::from_rows(weights, 1)));
        Rows { y, weights, trials: None, frequencies: None, ..self.rows }
    }
}
