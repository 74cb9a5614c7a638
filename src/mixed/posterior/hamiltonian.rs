//! NUTS on the [transported](Transport) density, with Metropolis moves of the variances between
//! its trajectories.
//!
//! The transport is exact for only the first levels, so with tiny nested groups or very few levels
//! the variances would move slowly. The Metropolis move factorises afresh, and carries the
//! coefficients and all the effects along with them.

use rand::RngExt;

use super::elimination::Elimination;
use super::model::{Model, State};
use super::record::Recorder;
use super::supervisor::Kernel;
use super::transport::{Room, Transport};
use crate::density::Whitening;
use crate::error::Result;
use crate::mcmc::{Method, Position, Tally, Trajectories};
use crate::numeric::{Dense, dot};
use crate::runtime::{Job, Random, standard_normals};

/// The variances' proposals leave a Gaussian this much wider than their fit unchanged.
const WIDENING: f64 = 1.2;

pub struct Hamiltonian<'a> {
    pub transport: Transport<'a>,
    /// Of the variables. The effects' Normals need none.
    pub fit: Whitening,
    factor: Dense,
    /// Of the variances' alone.
    of_variances: Whitening,
    /// How many Metropolis moves follow each trajectory.
    pub moves: usize,
}

#[derive(Clone)]
pub struct Chain {
    pub random: Random,
    pub state: State,
    pub step_size: f64,
    /// The Metropolis move turns the variances this far towards an independent draw.
    pub angle: f64,
    /// The mean probability of the last such moves.
    pub acceptance: f64,
    /// The state in whitened variables, unless it has moved since.
    pub position: Option<Position>,
    room: Room,
    trajectories: Trajectories,
    proposal: State,
    elimination: Elimination<f64>,
}

impl<'a> Hamiltonian<'a> {
    pub fn new(transport: Transport<'a>, fit: Whitening, moves: usize) -> Self {
        let rank = transport.model.rank();
        let of_variances = Whitening::new(fit.centre()[rank..].to_vec(), |i, j| {
            WIDENING * fit.cholesky(rank + i, rank + j)
        });
        let factor =
            Dense::from_fn(fit.centre().len(), fit.centre().len(), |i, j| fit.cholesky(i, j));
        Self { transport, fit, factor, of_variances, moves }
    }

    pub fn dimension(&self) -> usize {
        self.fit.centre().len() + self.transport.model.size()
    }

    pub fn chain(&self, state: State, random: Random) -> Chain {
        Chain {
            random,
            step_size: (self.dimension() as f64).powf(-0.25),
            angle: 0.8,
            acceptance: 0.0,
            position: None,
            room: self.transport.room(&state),
            trajectories: Trajectories::new(self.dimension()),
            proposal: state.clone(),
            elimination: Elimination::new(),
            state,
        }
    }

    pub fn set(&self, whitened: &[f64], state: &mut State) {
        let (of_variables, normals) = whitened.split_at(state.variables.len());
        self.factor.write_times(of_variables, &mut state.variables);
        state.variables.iter_mut().zip(self.fit.centre()).for_each(|(own, centre)| *own += centre);
        state.effects.normals.copy_from_slice(normals);
    }

    pub fn log_density(
        &self,
        whitened: &[f64],
        gradient: &mut [f64],
        (state, room): (&mut State, &mut Room),
        job: &Job,
    ) -> Result<f64> {
        self.set(whitened, state);
        let (by_variables, by_normals) = gradient.split_at_mut(state.variables.len());
        let value = self.transport.log_density(state, room, [by_variables, by_normals], job)?;
        by_variables.clone_into(&mut room.spare);
        by_variables.fill(0.0);
        self.factor.add_transposed_times(&mut room.spare, by_variables);
        Ok(value)
    }

    /// It says whether the state changed. `here` is the model's log density.
    fn move_variances(&self, chain: &mut Chain, mut here: f64, job: &Job) -> Result<bool> {
        let (Transport { model, approximation, .. }, rank) =
            (&self.transport, self.transport.model.rank());
        let Chain {
            random, state, proposal, elimination, room: Room { scales, scores, .. }, ..
        } = chain;
        let (system, unbounded) = (&approximation.system, model.coefficients.unbounded);
        elimination.run(system, scales, &approximation.prior, job)?;
        elimination.condition(system, &state.coordinates, &mut state.effects);
        elimination.locate(system, scales, &mut state.effects);
        let mut normals = state.coordinates.clone();
        elimination.locate_coefficients(&mut normals, unbounded);
        here += elimination.log_volume + elimination.log_volume_of(unbounded, rank + 1);

        let (mut whitened, mut has_moved) =
            (self.of_variances.locate(&state.variables[rank..]), false);
        let (sine, cosine) = chain.angle.sin_cos();
        chain.acceptance = 0.0;
        for _ in 0..self.moves {
            let mut turned = standard_normals(whitened.len(), sine, random);
            turned.iter_mut().zip(&whitened).for_each(|(to, from)| *to += cosine * from);
            proposal.variables =
                [&state.variables[..rank], &self.of_variances.place(&turned)].concat();
            model.variances.apply(&proposal.variables[rank..], &mut proposal.values);
            approximation.write_scales(&proposal.values, scales);
            elimination.run(system, scales, &approximation.prior, job)?;
            proposal.coordinates.copy_from_slice(&normals);
            proposal.effects.normals.copy_from_slice(&state.effects.normals);
            let there = approximation.place(model, (elimination, scales), proposal)
                + model.log_density(proposal, scores, job)?;
            let log_ratio =
                there - here + 0.5 * (dot(&turned, &turned) - dot(&whitened, &whitened));
            let probability = if log_ratio.is_nan() { 0.0 } else { log_ratio.min(0.0).exp() };
            chain.acceptance += probability / self.moves as f64;
            if random.random::<f64>() < probability {
                std::mem::swap(state, proposal);
                (here, whitened, has_moved) = (there, turned, true);
            }
        }
        Ok(has_moved)
    }
}

impl Kernel for Hamiltonian<'_> {
    type Chain = Chain;
    const METHOD: Method = Method::Nuts;

    fn model(&self) -> &Model<'_> {
        self.transport.model
    }

    fn step(&self, chain: &mut Chain, job: &Job) -> Result<(Tally, bool)> {
        let Chain { random, state, room, trajectories, .. } = chain;
        let known = chain.position.take();
        let whitened = known.is_none().then(|| {
            self.transport.locate(state, room);
            [&self.fit.locate(&state.variables)[..], &state.effects.normals].concat()
        });
        let mut density = |point: &[f64], gradient: &mut [f64]| {
            self.log_density(point, gradient, (state, room), job)
        };
        let mut position = match known {
            Some(position) => position,
            None => Position::at(whitened.expect("it was located"), &mut density)?,
        };
        let found = trajectories.advance(&mut position, chain.step_size, &mut density, random)?;
        self.set(&position.point, state);
        let here = position.log_density - self.transport.place(state, room);
        if self.moves == 0 || !self.move_variances(chain, here, job)? {
            chain.position = Some(position);
        }
        Ok(found)
    }

    fn record(&self, Chain { state, .. }: &Chain, recorder: &mut Recorder<'_>) {
        recorder.add(&state.line, &state.values, |position| state.effects.values[position]);
    }
}
