//! The joint density with the effects replaced by variables that are nearly standard Normal,
//! whatever the variances and coefficients are. That takes away the funnel.

use super::approximation::Approximation;
use super::elimination::{Elimination, Scales, with_source};
use super::likelihood::Scores;
use super::model::{Model, State};
use super::variances::Values;
use crate::error::Result;
use crate::numeric::{Dense, dot};
use crate::runtime::Job;

pub struct Transport<'a> {
    pub model: &'a Model<'a>,
    pub approximation: Approximation,
    /// At typical variances.
    pub elimination: Elimination<f64>,
    /// Its border, by columns.
    border: Dense,
}

/// What one thread needs for gradients.
#[derive(Clone)]
pub struct Room {
    pub scales: Scales<f64>,
    by_scales: Scales<f64>,
    pub scores: Scores,
    residual: Vec<f64>,
    /// For the caller.
    pub spare: Vec<f64>,
}

impl<'a> Transport<'a> {
    pub fn new(
        model: &'a Model<'a>,
        approximation: Approximation,
        typical: &Values,
        job: &Job,
    ) -> Result<Self> {
        let (system, mut elimination) = (&approximation.system, Elimination::new());
        elimination.run(system, &approximation.scales(typical), &approximation.prior, job)?;
        let width = system.quadratic.width;
        let entry = |i: usize, j: usize| with_source!(source = elimination, system, i => source.border_row(i, width)[j]);
        Ok(Self {
            border: Dense::from_fn(system.size(), width, entry),
            model,
            approximation,
            elimination,
        })
    }

    pub fn room(&self, state: &State) -> Room {
        let scales = self.approximation.scales(&state.values);
        Room {
            by_scales: scales.clone(),
            scales,
            scores: self.model.scores(),
            residual: Vec::new(),
            spare: Vec::new(),
        }
    }

    fn condition(&self, state: &mut State, room: &mut Room) {
        self.approximation.write_scales(&state.values, &mut room.scales);
        room.residual.clear();
        room.residual.extend(state.coordinates.iter().map(|own| -own).chain([1.0]));
        self.border.write_times(&room.residual, &mut state.effects.terms);
    }

    /// Sets the rest of a state from its variables and its effects' Normals. It returns the
    /// logarithm of the Jacobian.
    pub fn place(&self, state: &mut State, room: &mut Room) -> f64 {
        self.model.apply(state);
        self.condition(state, room);
        self.elimination.place(&self.approximation.system, &room.scales, &mut state.effects);
        state.effects.log_volume()
    }

    /// Sets the Normals from the rest.
    pub fn locate(&self, state: &mut State, room: &mut Room) {
        self.condition(state, room);
        self.elimination.locate(&self.approximation.system, &room.scales, &mut state.effects);
    }

    /// The log density of the state's variables and Normals. It writes the gradient by each.
    pub fn log_density(
        &self,
        state: &mut State,
        room: &mut Room,
        [by_variables, by_normals]: [&mut [f64]; 2],
        job: &Job,
    ) -> Result<f64> {
        let (model, log_volume) = (self.model, self.place(state, room));
        let Room { scales, by_scales, scores, .. } = room;
        let value = model.log_density(state, scores, job)? + log_volume;
        if !value.is_finite() {
            return Ok(f64::NEG_INFINITY);
        }
        let slopes = [&mut scores.by_effects[..], by_normals];
        self.elimination.pull_back(
            &self.approximation.system,
            (scales, &state.effects),
            slopes,
            by_scales,
        );

        let ((of_line, of_variances), (by_line, by_variances)) =
            (state.variables.split_at(model.rank()), by_variables.split_at_mut(model.rank()));
        by_line.fill(0.0);
        self.border.add_transposed_times(&mut scores.by_effects, by_line);
        by_line
            .iter_mut()
            .zip(&scores.by_coordinates)
            .for_each(|(own, direct)| *own = direct - *own);
        model.coefficients.pull_back(of_line, &mut scores.by_line, by_line);

        for (by_factor, relative) in by_scales.relative.iter_mut().zip(&scales.relative) {
            by_scales.noise -= dot(by_factor, relative);
            by_factor.iter_mut().for_each(|slope| *slope /= scales.noise);
        }
        scores
            .by_logs
            .iter_mut()
            .zip(&self.approximation.powers)
            .for_each(|(to, power)| *to += power * by_scales.noise);
        model.variances.pull_back(
            (of_variances, &state.values),
            (&scores.by_logs, &by_scales.relative),
            by_variances,
        );
        Ok(value)
    }
}
