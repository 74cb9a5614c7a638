//! Newton's method for the coefficients and the effects together. Least squares takes one step.

use std::ops::Range;

use super::effects::Affine;
use super::pass::{SAFE_MOVE, Scratch, State, Sums};
use super::rank::NullSpace;
use super::system::{Equations, System};
use super::{Factors, LANES, Role, add_multiple, lanes, reciprocal};
use crate::data::Rows;
use crate::error::{Error, Refusal, Result};
use crate::family::{Choice, Kind};
use crate::numeric::cholesky::Factor;
use crate::numeric::{Double, Triangle, dot, norm};
use crate::runtime::Job;
use crate::statistics::Statistics;

/// A projection's error, as a share of its column's norm. The response's bounds the error of any
/// sum of effects, in standard errors, by this times the root of the number of rows.
const TOLERANCE: f64 = 1e-13;
/// The same beyond least squares, where it has no dependence to show.
const LIKELIHOOD_TOLERANCE: f64 = 1e-11;
/// A column this close to the levels and the earlier columns, for its own spread, depends on them.
const DEPENDENCE: f64 = 1e-10;
/// A column that its projection shrinks by more than this is projected again.
const MAX_SHRINKAGE: f64 = 1e3;
const MAX_REFINEMENTS: usize = 2;
/// Far from the maximum, a step cuts the projections' errors by only this.
const FORCING: f64 = 0.03;
/// Once no linear predictor moves by more, the next step is taken in full precision.
const SMALL_MOVE: f64 = 1e-4;
/// The last step moves nothing by more than so many standard errors.
const LAST_STEP: f64 = 1e-4;
/// A search that takes longer may be running off to infinity.
const USUAL_STEPS: usize = 10;
/// After so many, effects that the rows hardly feel need not come to rest.
const PATIENT_STEPS: usize = 30;
const MAX_STEPS: usize = 150;
const MAX_HALVINGS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Converged,
    OutOfSteps,
    Stalled,
}

pub struct Estimate<'a> {
    pub(super) state: State<'a>,
    pub(super) system: System<'a>,
    pub(super) null_space: NullSpace,
    /// Of the projected predictors' information.
    pub(super) factor: Factor,
    /// For each aliased column, a function of the standardised columns that is zero in every row.
    pub(super) dependences: Vec<Affine>,
    pub outcome: Outcome,
    /// Half the mean deviance, after each step.
    pub(super) history: Vec<f64>,
    pub(super) totals: Totals,
}

/// Over the rows that are kept.
pub(super) struct Totals {
    /// With the rows that their frequencies stand for.
    pub count: f64,
    /// The root of the deviance, which is in the response's units if that is Gaussian.
    pub residual_norm: f64,
    /// Unless it is.
    pub log_likelihood: f64,
}

/// The family is Gaussian, or has no auxiliaries. `statistics` are those of the rows.
pub fn fit<'a>(
    rows: Rows<'a>,
    factors: &'a Factors<'a>,
    choice: Choice,
    statistics: &Statistics,
    job: &Job,
) -> Result<Estimate<'a>> {
    let role = |row: usize| if rows.weight(row) == 0.0 { Role::Absent } else { Role::Kept };
    let mut roles: Vec<Role> = (0..rows.count()).map(role).collect();
    loop {
        factors.set_aside(&rows, choice.declaration().support, &mut roles, job)?;
        if !roles.contains(&Role::Kept) {
            return Err(Refusal::NoSpareRows.into());
        }
        job.begin("absorbing", 0);
        let mut system = System::new(factors, &roles);
        let null_space = NullSpace::of(factors, &roles, Some(&mut system), job)?;
        let state = State::new(rows, factors, roles, choice, statistics);
        let mut search = Search { state, system, is_precise: false, history: Vec::new(), job };
        let (first, dependences) = search.start()?;
        let ending = if !first.is_solved {
            Ending::At(Outcome::Stalled, first.factor)
        } else if Kind::Family(choice).is_gaussian() {
            Ending::At(Outcome::Converged, first.factor)
        } else {
            search.iterate(first)?
        };
        let Search { state, system, history, .. } = search;
        match ending {
            Ending::At(outcome, factor) => {
                let (totals, history) = state.totals(history, job)?;
                return Ok(Estimate {
                    state,
                    system,
                    null_space,
                    factor,
                    dependences,
                    outcome,
                    history,
                    totals,
                });
            }
            Ending::Separated(separated) => {
                roles = state.roles;
                separated.into_iter().for_each(|row| roles[row] = Role::Separated);
            }
        }
    }
}

enum Ending {
    At(Outcome, Factor),
    /// The effects alone send these rows' fits to infinity.
    Separated(Vec<usize>),
}

struct Search<'a, 'j> {
    state: State<'a>,
    system: System<'a>,
    /// Whether the columns have needed products in double-double.
    is_precise: bool,
    history: Vec<f64>,
    job: &'j Job,
}

struct Step {
    change: Affine,
    factor: Factor,
    /// Of the predictors once they are projected, and of what they then leave of the response.
    norms: Vec<f64>,
    /// The square of the step's length, under the information.
    decrement: f64,
    is_solved: bool,
}

impl Search<'_, '_> {
    /// Weighted least squares on the working response. A column within its `floor` of the others
    /// is left out.
    fn step(&mut self, mut sums: Sums, accuracy: [f64; 2], floors: &[f64]) -> Result<Step> {
        let (state, job, columns) = (&mut self.state, self.job, floors.len());
        let ([tolerance, reduction], (set, lane)) = (accuracy, (columns / LANES, columns % LANES));
        if !sums.squares.iter().all(|square| square.is_finite()) {
            return Err(Error::NotFinite);
        }
        self.system.inverses = sums.weights.iter().map(|&weight| reciprocal(weight)).collect();
        let scores: Vec<f64> = sums.table[set].iter().map(|sum| sum[lane]).collect();
        let equations =
            sums.table.iter_mut().zip(sums.squares.chunks(LANES)).map(|(values, squares)| {
                let tolerance = lanes(|k| tolerance * tolerance * squares[k]);
                Equations { values, tolerance, reduction: reduction * reduction }
            });
        let is_solved = self.system.solve(equations.collect(), job)?;
        for (projections, changes) in state.projections.iter_mut().zip(sums.table) {
            projections.iter_mut().zip(changes).for_each(|(own, one)| add_multiple(own, 1.0, one));
        }

        let (products, factor) = loop {
            let products = state.products(self.is_precise, job)?;
            let is_left = |j: usize| products[(j, j)].hi > floors[j] * floors[j];
            let entry =
                |i, j| if is_left(i) && is_left(j) { products[(i, j)] } else { Double::ZERO };
            let gram = Triangle::from_fn(columns, entry);
            if self.is_precise {
                break (products, Factor::double(&gram, floors, job)?);
            }
            match Factor::plain(&gram, floors, job)? {
                Some(factor) => break (products, factor),
                None => self.is_precise = true,
            }
        };
        let right: Vec<Double> = factor.kept.iter().map(|&j| products[(columns, j)]).collect();
        let explained = norm(factor.solve_lower(&right).iter().map(|one| one.hi)).powi(2);
        let mut coef = vec![0.0; columns];
        factor.kept.iter().zip(factor.solve(&right)).for_each(|(&j, one)| coef[j] = one.hi);
        // The next working response starts from no projection.
        let mut effects: Vec<f64> =
            state.projections[set].iter_mut().map(|own| std::mem::take(&mut own[lane])).collect();
        let decrement = explained + dot(&scores, &effects);
        effects.iter_mut().zip(state.projected(&coef)).for_each(|(effect, part)| *effect -= part);
        let mut norms = products.norms()[..=columns].to_vec();
        norms[columns] = (norms[columns].powi(2) - explained).max(0.0).sqrt();
        job.advance(1);
        Ok(Step { change: Affine { coef, effects }, factor, norms, decrement, is_solved })
    }

    /// Takes the first step in full precision, and leaves out the columns that it finds aliased.
    fn start(&mut self) -> Result<(Step, Vec<Affine>)> {
        let (columns, mut floors, mut refinements) = (self.state.columns(), Vec::new(), 0);
        let step = loop {
            let sums = self.state.level_sums(&self.system, None, self.job)?;
            let (state, before) =
                (&self.state, Vec::from_iter(sums.squares.iter().map(|one| one.sqrt())));
            if refinements == 0 {
                // A column is also dependent if its distance could be the rounding of its values.
                let rounding = 2.0 * f64::EPSILON * sums.totals[3].sqrt();
                let floor = |j: usize| {
                    (DEPENDENCE * before[j]).hypot(rounding * state.shift[j] * state.scale[j])
                };
                floors = (0..columns).map(floor).collect();
            }
            let step = self.step(sums, [TOLERANCE, 0.0], &floors)?;
            self.state.point.add(1.0, &step.change);
            let has_shrunk = |&j: &usize| before[j] > MAX_SHRINKAGE * step.norms[j];
            let is_rough = step.factor.kept.iter().chain([&columns]).any(has_shrunk);
            if !(is_rough && step.is_solved) || refinements == MAX_REFINEMENTS {
                break step;
            }
            refinements += 1;
        };

        let state = &mut self.state;
        let dependences = step.factor.dependencies.iter();
        let dependences = dependences.map(|coef| state.relation(state.residual(coef))).collect();
        // A refinement may find a column aliased that had a coefficient. The others take that over.
        for (own, j) in step.factor.dependencies.iter().zip(aliased(&step.factor, columns)) {
            let residual = state.residual(own);
            state.point.add(-state.point.coef[j] / own[j], &residual);
        }
        for j in aliased(&step.factor, columns) {
            (state.scale[j], state.point.coef[j]) = (0.0, 0.0);
            state.projections[j / LANES].iter_mut().for_each(|own| own[j % LANES] = 0.0);
        }
        state.start = None;
        Ok((step, dependences))
    }

    /// Holds back the levels that are so far on the wrong side that they would leap. Cutting the
    /// whole step instead would hold back all the others too.
    fn damp(&mut self, sums: &mut Sums) -> Result<bool> {
        let column = self.state.columns();
        let each = sums.table[column / LANES].iter().zip(&sums.weights);
        let leaps = each.map(|(score, weight)| score[column % LANES].abs() > SAFE_MOVE * weight);
        if !leaps.clone().any(|leaps| leaps) {
            return Ok(false);
        }
        self.state.damped = leaps.collect();
        sums.table.clear();
        *sums = self.state.level_sums(&self.system, None, self.job)?;
        Ok(true)
    }

    fn iterate(&mut self, first: Step) -> Result<Ending> {
        let (job, floors) = (self.job, vec![0.0; self.state.columns()]);
        let mut sums = self.state.level_sums(&self.system, None, job)?;
        let spreads: Vec<f64> =
            first.norms.iter().map(|norm| norm / sums.totals[3].sqrt()).collect();
        let count = self.state.roles.iter().filter(|role| role.is_solved()).count() as f64;
        let (mut last, mut moved) = (first, f64::INFINITY);
        for steps in 0..MAX_STEPS {
            let [loss, size, _, weight] = sums.totals;
            self.history.push(loss);
            let is_tight = moved <= SMALL_MOVE || steps >= USUAL_STEPS;
            // Nearly dependent columns magnify their projections' errors.
            let amplification = last.factor.amplification(&last.norms).max(1.0);
            let reduction = if is_tight { 0.0 } else { FORCING.min(moved) / amplification };
            // An exact fit has no errors to go by.
            let variance = sums.squares[floors.len()].max(1e-12 * weight) / count;
            let tolerance = (LIKELIHOOD_TOLERANCE / amplification).max(TOLERANCE);
            let is_damped = self.damp(&mut sums)?;
            let step = self.step(sums, [tolerance, reduction], &floors)?;
            self.state.damped.clear();
            let lost = last.factor.kept.iter().filter(|j| !step.factor.kept.contains(j));
            let lost: Vec<usize> = lost.copied().collect();
            if steps >= USUAL_STEPS && !lost.is_empty() {
                return Err(Refusal::Separation { columns: lost, complete: false }.into());
            }
            if !step.is_solved || !lost.is_empty() {
                return Ok(Ending::At(Outcome::Stalled, last.factor));
            }
            let is_short = !is_damped && step.decrement <= LAST_STEP * LAST_STEP * variance;
            if is_short && moved <= SMALL_MOVE {
                self.state.point.add(1.0, &step.change);
                return Ok(Ending::At(Outcome::Converged, step.factor));
            }
            let moving = |least: f64| -> Vec<usize> {
                (0..floors.len())
                    .filter(|&j| step.change.coef[j].abs() * spreads[j] > least)
                    .collect()
            };
            if steps == USUAL_STEPS {
                match self.state.separated_by_effects(job)? {
                    Some(rows) if rows.is_empty() => {}
                    Some(rows) => return Ok(Ending::Separated(rows)),
                    None => return Ok(Ending::At(Outcome::Stalled, step.factor)),
                }
            }
            if steps >= USUAL_STEPS
                && let Some(found) = self.state.separated_along(&step.change, job)?
            {
                let columns = moving(0.1 * SMALL_MOVE * found.largest_move);
                return match columns.is_empty() {
                    true => Ok(Ending::Separated(found.rows)),
                    false => {
                        Err(Refusal::Separation { columns, complete: found.is_complete }.into())
                    }
                };
            }
            if steps >= PATIENT_STEPS {
                let columns = moving(SMALL_MOVE * SMALL_MOVE);
                if is_short && columns.is_empty() {
                    return Ok(Ending::At(Outcome::Converged, step.factor));
                }
                // Coefficients that run on and on, at no gain, have no estimate that float64 shows.
                let gain = self.history[steps - 1] - loss;
                let is_flat = gain <= 1e-10 * (self.history[0] - loss);
                if steps + 1 == MAX_STEPS && is_flat && !columns.is_empty() {
                    return Err(Refusal::Separation { columns, complete: false }.into());
                }
            }

            let (from, mut length, mut halvings) = (self.state.point.clone(), 1.0, 0);
            sums = loop {
                self.state.point.add(length, &step.change);
                let sums = self.state.level_sums(&self.system, Some(&step.change), job)?;
                if sums.totals[0] <= loss + 1e-13 * size {
                    break sums;
                }
                self.state.point.clone_from(&from);
                if halvings == MAX_HALVINGS {
                    return Ok(Ending::At(Outcome::Stalled, step.factor));
                }
                (length, halvings) =
                    ((0.5 * length).min(SAFE_MOVE / sums.largest_move), halvings + 1);
            };
            (last, moved) = (step, sums.largest_move);
        }
        Ok(Ending::At(Outcome::OutOfSteps, last.factor))
    }
}

pub(super) fn aliased(factor: &Factor, columns: usize) -> impl Iterator<Item = usize> {
    (0..columns).filter(|j| !factor.kept.contains(j))
}

impl State<'_> {
    /// The effects that come closest to a combination of the predictors.
    fn projected(&self, coef: &[f64]) -> Vec<f64> {
        let mut effects = vec![0.0; self.factors.levels()];
        for (projections, coef) in self.projections.iter().zip(coef.chunks(LANES)) {
            effects.iter_mut().zip(projections).for_each(|(sum, own)| *sum += dot(own, coef));
        }
        effects
    }

    /// That combination less its projection.
    fn residual(&self, coef: &[f64]) -> Affine {
        let effects = self.projected(coef).iter().map(|part| -part).collect();
        Affine { coef: coef.to_vec(), effects }
    }

    /// With the history, from the losses on the way.
    fn totals(&self, losses: Vec<f64>, job: &Job) -> Result<(Totals, Vec<f64>)> {
        let (support, link) = (self.support(), self.choice.link());
        let add = |sums: &mut [f64; 4], scratch: &mut Scratch, rows: Range<usize>| {
            let (terms, mut own) = (&mut scratch.terms, [0.0; 4]);
            let losses = terms.loss;
            let is_inside = |y: f64, trials: f64| support.separation_sign(y, trials) == 0.0;
            if !link.is_identity() {
                // A mean of its own gives a row its least loss, which is zero at an end of the range.
                for i in 0..rows.len() {
                    if is_inside(terms.y[i], terms.trials[i]) {
                        terms.linear[i] = (link.forward)(terms.y[i] / terms.trials[i]);
                    }
                }
                self.family.fill(terms, rows.len());
            }
            for (i, row) in rows.enumerate().filter(|&(_, row)| self.roles[row].is_solved()) {
                let (y, trials, mut least, mut constant) = (terms.y[i], terms.trials[i], 0.0, 0.0);
                if !link.is_identity() && is_inside(y, trials) {
                    (least, constant) = (terms.loss[i], self.family.constant(y, trials));
                }
                own[0] += least;
                if self.roles[row] == Role::Kept {
                    let likelihood = terms.weight[i] * constant - losses[i];
                    add_multiple(
                        &mut own,
                        1.0,
                        [0.0, self.rows.frequency(row), losses[i] - least, likelihood],
                    );
                }
            }
            add_multiple(sums, 1.0, own);
            Ok(())
        };
        let merge = |sums: &mut [f64; 4], other| add_multiple(sums, 1.0, other);
        let [least, count, excess, likelihood] = self.sum(1, || [0.0; 4], add, merge, job)?;
        let residual_norm = (2.0 * excess.max(0.0)).sqrt() * self.residual_unit();
        let history = losses.iter().map(|loss| loss - least).chain([excess]);
        let history = history.map(|excess| excess / count * self.residual_unit().powi(2)).collect();
        Ok((
            Totals { count, residual_norm, log_likelihood: likelihood * self.mean_weight },
            history,
        ))
    }

    /// Of weighted residuals and whitened parameters, in the user's units.
    pub(super) fn residual_unit(&self) -> f64 {
        self.mean_weight.sqrt() / self.scale[self.columns()]
    }
}
