//! The estimate as a function of any row, and the relations that say which rows the data fix.

use std::ops::Range;

use faer::Mat;

use super::newton::aliased;
use super::pass::State;
use super::{Estimate, Outcome, Role};
use crate::numeric::cholesky::Factor;
use crate::numeric::dot;

/// A row keeps a dependence if it misses by less than this share of its terms' spreads.
const TOLERANCE: f64 = 1e-7;
/// Each further null direction mixes all of them, so a row that breaks any misses so many.
const FURTHER_RELATIONS: usize = 2;

/// A row's predictors times `coef`, plus the effects of its levels.
#[derive(Clone)]
pub struct Affine {
    pub coef: Vec<f64>,
    pub effects: Vec<f64>,
}

impl Affine {
    pub(super) fn add(&mut self, length: f64, step: &Self) {
        for (values, changes) in [(&mut self.coef, &step.coef), (&mut self.effects, &step.effects)]
        {
            values.iter_mut().zip(changes).for_each(|(value, change)| *value += length * change);
        }
    }

    fn over(mut self, unit: f64) -> Self {
        self.coef.iter_mut().chain(&mut self.effects).for_each(|value| *value /= unit);
        self
    }
}

impl State<'_> {
    /// A function of the standardised predictors as one of the user's, plus a constant.
    fn unstandardised(&self, mut function: Affine, constant: f64) -> Affine {
        function.coef.iter_mut().zip(&self.scale).for_each(|(coef, scale)| *coef *= scale);
        let constant = constant - dot(&function.coef, &self.shift);
        function.effects[self.factors.range(0)].iter_mut().for_each(|effect| *effect += constant);
        function
    }

    /// A function of the standardised predictors that is zero in every row, as a relation.
    pub(super) fn relation(&self, function: Affine) -> Affine {
        let rounding = |j: usize| 16.0 * f64::EPSILON * (self.shift[j] * self.scale[j]).abs();
        let slacks =
            function.coef.iter().enumerate().map(|(j, c)| c.abs() * (TOLERANCE + rounding(j)));
        let slack: f64 = slacks.sum();
        self.unstandardised(function.over(slack), 0.0)
    }
}

/// What a result keeps of an [`Estimate`], in the user's units.
pub struct Findings {
    pub outcome: Outcome,
    pub history: Vec<f64>,
    /// The linear predictor, and then the relations.
    pub functions: Vec<Affine>,
    /// Where each factor's levels are among the effects.
    pub ranges: Vec<Range<usize>>,
    pub roles: Vec<Role>,
    pub aliased: Vec<usize>,
    /// Times its transpose, the coefficients' inverse information. Aliased ones have zeros.
    pub root: Mat<f64>,
    /// What `root` turns into the coefficients.
    pub whitened: Vec<f64>,
    pub residual_norm: f64,
    pub log_likelihood: f64,
    pub rank: (usize, bool),
}

impl Estimate<'_> {
    /// How many effects the kept rows fix, and whether that is exact or may be too many.
    pub(super) fn absorbed_rank(&self) -> (usize, bool) {
        let singletons = self.state.roles.iter().filter(|&&role| role == Role::Singleton).count();
        (self.null_space.rank() - singletons, self.null_space.is_whole)
    }

    pub fn findings(&self) -> Findings {
        let (state, Factor { kept, lower, inverse, .. }) = (&self.state, &self.factor);
        let mut root = Mat::zeros(state.columns(), kept.len());
        for (k, &j) in kept.iter().enumerate() {
            for i in k..kept.len() {
                root[(j, i)] = inverse[(i, k)] * state.scale[j] / state.mean_weight.sqrt();
            }
        }
        let whitened = |k: usize| {
            kept.iter().map(|&j| lower[(j, k)] * state.point.coef[j]).sum::<f64>()
                * state.residual_unit()
        };
        Findings {
            outcome: self.outcome,
            history: self.history.clone(),
            functions: self.functions(),
            ranges: (0..state.factors.count()).map(|factor| state.factors.range(factor)).collect(),
            roles: state.roles.clone(),
            aliased: aliased(&self.factor, state.columns()).collect(),
            root,
            whitened: (0..kept.len()).map(whitened).collect(),
            residual_norm: self.totals.residual_norm,
            log_likelihood: self.totals.log_likelihood,
            rank: self.absorbed_rank(),
        }
    }

    /// The linear predictor, and the relations: functions that are within one of zero in just the
    /// rows that the data fix. A level's effect is infinite if its rows were separated, and NaN if
    /// nothing fixes it.
    fn functions(&self) -> Vec<Affine> {
        let (state, space) = (&self.state, &self.null_space);
        let (factors, rows, columns) = (state.factors, &state.rows, state.columns());
        let mut linear = state
            .unstandardised(state.point.clone().over(state.scale[columns]), state.shift[columns]);
        space.normalise(factors, &mut linear.effects);

        let of_effects = |effects: Vec<f64>| Affine { coef: vec![0.0; columns], effects };
        let mut relations = self.dependences.clone();
        for edge in space.tree.iter().filter(|edge| edge.count > 1) {
            let mut effects = vec![0.0; factors.levels()];
            for (factor, multiple) in [(edge.parent, 2.0), (edge.child, -2.0)] {
                factors
                    .range(factor)
                    .for_each(|j| effects[j] = multiple * f64::from(edge.roots[j]));
            }
            relations.push(of_effects(effects));
        }
        for direction in space.further.iter().take(FURTHER_RELATIONS) {
            let largest =
                direction.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
            relations.push(of_effects(direction.clone()).over(10.0 * TOLERANCE * largest));
        }

        let absent = (0..factors.levels()).filter(|&level| !space.present[level]);
        absent.for_each(|level| linear.effects[level] = f64::NAN);
        // A separated row shows which way a level's effect runs if its other levels are finite.
        // The relations are extended to hold in that row.
        for row in (0..rows.count()).filter(|&row| state.roles[row] == Role::Separated) {
            let mut absent = factors.levels_of(row).filter(|&level| !space.present[level]);
            let (Some(level), None) = (absent.next(), absent.next()) else { continue };
            if !linear.effects[level].is_nan() {
                continue;
            }
            linear.effects[level] = state.sign(row) * f64::INFINITY;
            for Affine { coef, effects } in &mut relations {
                let used = coef.iter().enumerate().filter(|(_, coef)| **coef != 0.0);
                let miss = used.map(|(j, coef)| coef * rows.x.get(row, j)).sum::<f64>()
                    + factors.levels_of(row).map(|level| effects[level]).sum::<f64>();
                effects[level] -= miss;
            }
        }
        // A level that is still unknown is left so only if all its rows follow any infinite levels.
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for row in (0..rows.count()).filter(|&row| state.roles[row] == Role::Separated) {
                let end = state.sign(row) * f64::INFINITY;
                if factors.levels_of(row).any(|level| linear.effects[level] == -end) {
                    for level in factors.levels_of(row) {
                        if linear.effects[level].is_nan() {
                            (linear.effects[level], has_changed) = (end, true);
                        }
                    }
                }
            }
        }
        relations.insert(0, linear);
        relations
    }
}
