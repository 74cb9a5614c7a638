//! The passes over the rows. Each reads a block, finds its working weights and response, and takes
//! the levels' part out of its columns.

use std::ops::Range;

use pulp::Simd;

use super::system::System;
use super::{Affine, Factors, LANES, Lanes, Role, add_multiple, lanes};
use crate::data::Rows;
use crate::error::Result;
use crate::family::{Choice, Family, Kind, Support, WithFamily};
use crate::link::Link;
use crate::loss::{HELD, Held, Row};
use crate::numeric::products::combine;
use crate::numeric::{Double, Panel, Runs, Triangle, arch, gram, gram_double};
use crate::runtime::{BLOCK_ROWS, Job, blocks};
use crate::statistics::Statistics;

/// A row's curvature is at least this share of its gradient, whose rounding would otherwise make
/// a large step.
const MIN_CURVATURE: f64 = 1e-11;
/// A linear predictor can be trusted to Newton's method for about this far.
pub const SAFE_MOVE: f64 = 4.0;
const MAX_PARTS: usize = 16;
const MIN_PART_ROWS: usize = 8192;

pub type Column = [f64; BLOCK_ROWS];
/// For each set of lanes, a value for each level. The columns are the predictors and the response.
pub type Table = Vec<Vec<Lanes>>;

/// What a family says of the rows of a block.
pub struct Terms {
    pub y: Column,
    /// Zero in the rows that are not solved for, as are the loss and its derivatives.
    pub weight: Column,
    pub trials: Column,
    pub linear: Column,
    pub loss: Column,
    pub gradient: Column,
    pub curvature: Column,
}

pub trait BlockFamily: Sync {
    fn fill(&self, terms: &mut Terms, rows: usize);
    fn constant(&self, y: f64, trials: f64) -> f64;
}

impl<F: Family> BlockFamily for F {
    fn fill(&self, terms: &mut Terms, rows: usize) {
        fill(self, terms, rows);
    }

    fn constant(&self, y: f64, trials: f64) -> f64 {
        F::constant(y, trials)
    }
}

#[pulp::with_simd(fill = arch())]
#[inline(always)]
fn fill_with<S: Simd, F: Family>(simd: S, family: &F, terms: &mut Terms, rows: usize) {
    for group in 0..rows.div_ceil(Held::<S>::WIDTH) {
        let weight = Held::load_group(simd, &terms.weight, group);
        let found = family.terms(Row::<S, HELD> {
            y: Held::load_group(simd, &terms.y, group),
            predictor: Held::load_group(simd, &terms.linear, group),
            trials: Held::load_group(simd, &terms.trials, group),
            weight,
        });
        let least = if F::DECLARATION.support.is_discrete() { MIN_CURVATURE } else { 0.0 };
        let curvature = found.curvature.max(found.gradient.abs() * least);
        found.loss.unless_zero(weight).store(&mut terms.loss, group);
        found.gradient.unless_zero(weight).store(&mut terms.gradient, group);
        curvature.unless_zero(weight).store(&mut terms.curvature, group);
    }
}

/// The rows in standard units, and where the search for their fit stands.
pub struct State<'a> {
    pub rows: Rows<'a>,
    pub factors: &'a Factors<'a>,
    pub roles: Vec<Role>,
    pub choice: Choice,
    pub family: Box<dyn BlockFamily>,
    /// For the predictors and then the response, which has only a scale, and only if Gaussian.
    pub shift: Vec<f64>,
    pub scale: Vec<f64>,
    pub mean_weight: f64,
    pub point: Affine,
    /// The effects that come closest to each column.
    pub projections: Table,
    /// Until the first step: the mean response in each level of the largest factor. The family is
    /// then asked about a mean between that and the row's own response.
    pub start: Option<Vec<f64>>,
    /// The levels whose rows are given enough curvature for a safe move. Empty if there are none.
    pub damped: Vec<bool>,
}

pub struct Scratch {
    /// The predictors, the working response, and zeros to fill the last lanes.
    pub panel: Panel,
    /// The response, weights, offset and trials.
    side: Panel,
    pub terms: Terms,
}

impl<'a> State<'a> {
    pub fn new(
        rows: Rows<'a>,
        factors: &'a Factors<'a>,
        roles: Vec<Role>,
        choice: Choice,
        statistics: &Statistics,
    ) -> Self {
        /// A Gaussian family has a sigma of one.
        struct Boxed(&'static Link);
        impl WithFamily for Boxed {
            type Output = Box<dyn BlockFamily>;
            fn with<F: Family>(self) -> Self::Output {
                Box::new(F::new(self.0, &[0.0]))
            }
        }
        let (columns, levels) = (rows.predictors(), factors.levels());
        // Powers of two round nothing. A constant has its own size as its unit.
        let unit = |(sd, shift): (&f64, &f64)| {
            let size = [*sd, shift.abs()].into_iter().find(|size| size.is_normal());
            (-size.unwrap_or(1e-100).log2().round()).exp2()
        };
        let mut shift = rows.typical();
        let mut scale: Vec<f64> = statistics.sds().iter().zip(&shift).map(unit).collect();
        let mut start = None;
        if !Kind::Family(choice).is_gaussian() {
            (shift[columns], scale[columns]) = (0.0, 1.0);
            let largest = factors.each[factors.largest];
            let mut sums = vec![[0.0; 2]; largest.levels];
            for row in (0..roles.len()).filter(|&row| roles[row].is_solved()) {
                let ([y, trials], weight) =
                    (&mut sums[largest.codes[row] as usize], rows.weight(row));
                (*y, *trials) =
                    (*y + weight * rows.y.get(row, 0), *trials + weight * rows.trials_of(row));
            }
            start = Some(sums.iter().map(|[y, trials]| y / trials).collect());
        }
        Self {
            rows,
            factors,
            roles,
            choice,
            family: choice.family.with(Boxed(choice.link())),
            shift,
            scale,
            mean_weight: statistics.totals.weight.hi / statistics.totals.count as f64,
            point: Affine { coef: vec![0.0; columns], effects: vec![0.0; levels] },
            projections: vec![vec![[0.0; LANES]; levels]; (columns + 1).div_ceil(LANES)],
            start,
            damped: Vec::new(),
        }
    }

    pub fn columns(&self) -> usize {
        self.rows.predictors()
    }

    pub fn support(&self) -> Support {
        self.choice.declaration().support
    }

    fn scratch(&self) -> Box<Scratch> {
        let panel = Panel::new(BLOCK_ROWS, self.projections.len() * LANES);
        let side = Panel::from_fn(BLOCK_ROWS, 4, |_, column| [0.0, 1.0, 0.0, 1.0][column]);
        let [y, weight, trials, linear, loss, gradient, curvature] = [[0.0; BLOCK_ROWS]; 7];
        let terms = Terms { y, weight, trials, linear, loss, gradient, curvature };
        Box::new(Scratch { panel, side, terms })
    }

    /// Adds each block, once it is read, to one of a few sums that hold about `size` rows of a
    /// table. How many there are depends on the data alone, so the bits do too.
    pub fn sum<T: Send>(
        &self,
        size: usize,
        zero: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, &mut Scratch, Range<usize>) -> Result<()> + Sync,
        merge: impl Fn(&mut T, T),
        job: &Job,
    ) -> Result<T> {
        let rows = self.rows.count();
        let count = (rows / (16 * size.max(1))).clamp(2, MAX_PARTS).min(rows / MIN_PART_ROWS);
        let mut parts: Vec<Option<T>> = (0..1 << count.max(1).ilog2()).map(|_| None).collect();
        let length = rows.div_ceil(parts.len());
        job.each(&mut parts, |index, part| {
            let (sum, mut scratch) = (part.insert(zero()), self.scratch());
            for range in blocks(index * length..rows.min((index + 1) * length)) {
                job.check()?;
                read(self, &mut scratch, range.clone());
                add(sum, &mut scratch, range)?;
            }
            Ok(())
        })?;
        let mut parts = parts.into_iter().flatten();
        let mut total = parts.next().expect("there is a part");
        parts.for_each(|part| merge(&mut total, part));
        Ok(total)
    }

    /// The value of `point` in each row of a block that is not yet projected.
    #[inline(always)]
    pub fn evaluate(&self, point: &Affine, panel: &Panel, rows: Range<usize>, values: &mut Column) {
        combine(values, panel, 0.0, &point.coef, self.rows.x.after(rows.clone()));
        for (factor, own) in self.factors.each.iter().enumerate() {
            let effects = &point.effects[self.factors.range(factor)];
            for (value, &code) in values.iter_mut().zip(&own.codes[rows.clone()]) {
                *value += effects[code as usize];
            }
        }
    }

    pub fn project(&self, scratch: &mut Scratch, rows: Range<usize>) {
        project(self, scratch, rows, None);
    }

    /// The right sides of the projections, whose weights it gives to `system`.
    pub fn level_sums(
        &self,
        system: &System<'_>,
        step: Option<&Affine>,
        job: &Job,
    ) -> Result<Sums> {
        let (levels, columns) = (self.factors.levels(), self.columns());
        let zero = || Sums {
            table: self.projections.iter().map(|_| vec![[0.0; LANES]; levels]).collect(),
            weights: vec![0.0; levels],
            squares: vec![0.0; self.projections.len() * LANES],
            totals: [0.0; 4],
            largest_move: 0.0,
        };
        let add = |sums: &mut Sums, scratch: &mut Scratch, rows: Range<usize>| {
            let (Terms { weight, loss, gradient, curvature, .. }, count) =
                (&scratch.terms, rows.len());
            if let Some(step) = step {
                let mut moves = [0.0; BLOCK_ROWS];
                self.evaluate(step, &scratch.panel, rows.clone(), &mut moves);
                for (size, &weight) in moves[..count].iter().map(|one| one.abs()).zip(weight) {
                    if size > sums.largest_move && weight != 0.0 {
                        sums.largest_move = size;
                    }
                }
            }
            let mut totals = [0.0; 4];
            for i in 0..count {
                add_multiple(
                    &mut totals,
                    1.0,
                    [loss[i], loss[i].abs(), gradient[i].abs(), curvature[i]],
                );
            }
            add_multiple(&mut sums.totals, 1.0, totals);
            system.set_weights(rows.start, &self.roles[rows.clone()], curvature);
            project(self, scratch, rows, Some(sums));
            Ok(())
        };
        let merge = |sums: &mut Sums, other: Sums| {
            let add_to = |sums: &mut [f64], terms: &[f64]| {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            };
            for (own, other) in sums.table.iter_mut().zip(&other.table) {
                add_to(own.as_flattened_mut(), other.as_flattened());
            }
            add_to(&mut sums.weights, &other.weights);
            add_to(&mut sums.squares, &other.squares);
            add_to(&mut sums.totals, &other.totals);
            sums.largest_move = sums.largest_move.max(other.largest_move);
        };
        let mut sums = self.sum(levels, zero, add, merge, job)?;
        // A row of almost no curvature has a huge working response, which this measure ignores.
        let [.., gradients, weight] = sums.totals;
        sums.squares[columns] = gradients * (gradients / weight);
        Ok(sums)
    }

    /// The weighted products of the projected columns, in float64 unless they must be `precise`.
    pub fn products(&self, precise: bool, job: &Job) -> Result<Triangle<Double>> {
        let size = self.projections.len() * LANES;
        let zero = || {
            let lows = precise.then(|| Panel::new(BLOCK_ROWS, size));
            (Triangle::<Double>::zeros(size), Triangle::<f64>::zeros(size), lows)
        };
        type Sum = (Triangle<Double>, Triangle<f64>, Option<Panel>);
        let add = |(double, plain, lows): &mut Sum, scratch: &mut Scratch, rows: Range<usize>| {
            self.project(scratch, rows.clone());
            let panel = &mut scratch.panel;
            weigh(panel, &scratch.terms.curvature);
            let Some(lows) = lows else { return gram::add_gram(plain, panel, Runs::NONE, job) };
            lows.set_rows(rows.len());
            gram_double::add_gram(double, Double { hi: panel, lo: lows }, 0, job)
        };
        let merge = |sum: &mut Sum, (double, plain, _): Sum| {
            (sum.0, sum.1) = (double.plus(&sum.0), plain.plus(&sum.1));
        };
        let (double, plain, _) = self.sum(size, zero, add, merge, job)?;
        Ok(if precise { double } else { plain.map(Double::from) })
    }
}

pub struct Sums {
    /// Of the projected columns in each level, weighted.
    pub table: Table,
    pub weights: Vec<f64>,
    /// The columns' weighted squares.
    pub squares: Vec<f64>,
    /// Of the losses, their sizes, the gradients' sizes and the curvatures.
    pub totals: [f64; 4],
    /// Of any row's linear predictor, by the step.
    pub largest_move: f64,
}

/// Fills the terms, and the panel with the standardised predictors and the working response.
#[pulp::with_simd(read = arch())]
#[inline(always)]
fn read_with<S: Simd>(_simd: S, state: &State<'_>, scratch: &mut Scratch, rows: Range<usize>) {
    let (Scratch { panel, side, terms }, columns, count) = (scratch, state.columns(), rows.len());
    let Rows { x, y, weights, offset, trials, .. } = state.rows;
    panel.set_rows(count);
    side.set_rows(count);
    x.read(rows.clone(), &state.shift[..columns], panel);
    for (place, column) in [Some(y), weights, offset, trials].iter().enumerate() {
        if let Some(column) = column {
            column.read(rows.clone(), &[0.0], side, place);
        }
    }
    let [y, weights, offset, trials] = [0, 1, 2, 3].map(|place| &side.column(place)[..count]);
    let (roles, unit) = (&state.roles[rows.clone()], state.mean_weight.recip());
    for ((own, role), weight) in terms.weight.iter_mut().zip(roles).zip(weights) {
        *own = if role.is_solved() { weight * unit } else { 0.0 };
    }
    terms.weight[count..].fill(0.0);
    for (column, &scale) in state.scale[..columns].iter().enumerate() {
        for (value, &weight) in panel.column_mut(column).iter_mut().zip(&terms.weight) {
            *value = if weight == 0.0 || scale == 0.0 { 0.0 } else { *value * scale };
        }
    }
    terms.trials[..count].copy_from_slice(trials);
    state.evaluate(&state.point, panel, rows.clone(), &mut terms.linear);
    if state.choice.link().is_identity() {
        let (shift, scale) = (state.shift[columns], state.scale[columns]);
        (0..count).for_each(|i| terms.y[i] = (y[i] - offset[i] - shift) * scale);
    } else {
        terms.y[..count].copy_from_slice(y);
        (0..count).for_each(|i| terms.linear[i] += offset[i]);
    }

    let working = &mut panel.column_mut(columns)[..count];
    working.fill(0.0);
    if let Some(means) = &state.start {
        let codes = &state.factors.each[state.factors.largest].codes[rows.clone()];
        for i in (0..count).filter(|&i| terms.weight[i] != 0.0) {
            let mean = (y[i] + means[codes[i] as usize]) / (terms.trials[i] + 1.0);
            let linear = (state.choice.link().forward)(mean);
            (working[i], terms.linear[i]) = (linear - terms.linear[i], linear);
        }
    }
    state.family.fill(terms, count);
    for (i, row) in rows.enumerate().filter(|_| !state.damped.is_empty()) {
        if state.factors.levels_of(row).any(|level| state.damped[level]) {
            terms.curvature[i] = terms.curvature[i].max(terms.gradient[i].abs() / SAFE_MOVE);
        }
    }
    for ((value, gradient), &curvature) in
        working.iter_mut().zip(&terms.gradient).zip(&terms.curvature)
    {
        *value -= if curvature == 0.0 { 0.0 } else { gradient / curvature };
    }
}

#[pulp::with_simd(project = arch())]
#[inline(always)]
fn project_with<S: Simd>(
    _simd: S,
    state: &State<'_>,
    scratch: &mut Scratch,
    rows: Range<usize>,
    sums: Option<&mut Sums>,
) {
    let (panel, weights, mut sums) = (&mut scratch.panel, &scratch.terms.curvature, sums);
    let (factors, count) = (state.factors, rows.len());
    let values = &mut [[0.0; LANES]; BLOCK_ROWS][..count];
    for (set, projections) in state.projections.iter().enumerate() {
        let columns: [&[f64]; LANES] =
            std::array::from_fn(|k| &panel.column(set * LANES + k)[..count]);
        for (i, value) in values.iter_mut().enumerate() {
            *value = lanes(|k| columns[k][i]);
        }
        for (factor, own) in factors.each.iter().enumerate() {
            let projections = &projections[factors.range(factor)];
            for (value, &code) in values.iter_mut().zip(&own.codes[rows.clone()]) {
                add_multiple(value, -1.0, projections[code as usize]);
            }
        }
        let Some(sums) = &mut sums else {
            for k in 0..LANES {
                let column = panel.column_mut(set * LANES + k);
                column.iter_mut().zip(&*values).for_each(|(own, value)| *own = value[k]);
            }
            continue;
        };
        let mut squares = [0.0; LANES];
        for (value, &weight) in values.iter_mut().zip(weights) {
            let weighted = lanes(|k| value[k] * weight);
            add_multiple(&mut squares, 1.0, lanes(|k| weighted[k] * value[k]));
            *value = weighted;
        }
        add_multiple(&mut sums.squares.as_chunks_mut().0[set], 1.0, squares);
        for (factor, own) in factors.each.iter().enumerate() {
            let table = &mut sums.table[set][factors.range(factor)];
            for (&value, &code) in values.iter().zip(&own.codes[rows.clone()]) {
                add_multiple(&mut table[code as usize], 1.0, value);
            }
        }
    }
    let Some(sums) = sums else { return };
    for (factor, own) in factors.each.iter().enumerate() {
        let totals = &mut sums.weights[factors.range(factor)];
        for (weight, &code) in weights.iter().zip(&own.codes[rows.clone()]) {
            totals[code as usize] += weight;
        }
    }
}

/// Multiplies each row by the root of its weight.
#[pulp::with_simd(weigh = arch())]
#[inline(always)]
pub fn weigh_with<S: Simd>(_simd: S, panel: &mut Panel, weights: &Column) {
    let mut roots = *weights;
    roots.iter_mut().for_each(|root| *root = root.sqrt());
    for column in 0..panel.columns() {
        panel.column_mut(column).iter_mut().zip(&roots).for_each(|(value, root)| *value *= root);
    }
}
