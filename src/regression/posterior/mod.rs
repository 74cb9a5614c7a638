//! A regression's posterior: its draws, its mode and its evidence.

mod pooling;
mod shrinkage;

use std::cell::LazyCell;

use super::tails::Tails;
use super::{Regression, Source, StandardisedModel};
use crate::data::Linear;
use crate::density::{Transport, Whitening};
use crate::error::{Error, Refusal, Result};
use crate::evidence::{Integral, bridge};
use crate::family::UpperTail;
use crate::mcmc::{Choice, Options, Run, sample_near, sample_transported};
use crate::model::{Joint, PosteriorOptions, Prior, Shape, Unconstrained};
use crate::numeric::dot;
use crate::runtime::stream;

/// Where columns can fit every row, the search for a mode keeps sigma above this share of sd(y).
const WIDE_SIGMA: f64 = 0.1;
/// In the model's units, where a column's usual effect is about one.
const VAGUE_SCALE: f64 = 10.0;
/// A column with an sd of this many interquartile ranges has a far-out value.
const FAR_OUT: f64 = 10.0;

/// All that is known of a posterior before it is sampled. It holds no rows.
pub struct PreparedPosterior {
    pub model: StandardisedModel,
    /// The same, with the limits on the auxiliaries that a search for the mode needs.
    limited: StandardisedModel,
    starts: Vec<Vec<f64>>,
    pub tails: Tails,
    options: PosteriorOptions,
    /// Whether the density may fall off a cliff, where a sampler's trajectories diverge harmlessly.
    has_walls: bool,
}

impl Regression<'_> {
    /// Every parameter must have a prior. It fails if the posterior is improper.
    pub fn prepare(&self) -> Result<PreparedPosterior> {
        let (limited, starts) = self.posterior_starts()?;
        let layout = self.layout();
        // The only bounds that stay are those which no constraint keeps.
        let unlimited = |j: &usize| limited.parameters[*j].is_constrained();
        let given =
            layout.auxiliaries().filter(unlimited).map(|j| (j, self.specification.priors[j]));
        let model = limited.with_priors(given);
        if model.free().is_empty() {
            return Err(Refusal::NothingToSample.into());
        }
        let tails = self.tails(&model)?;
        let has_walls = self.kind().can_separate()
            && (tails.heavy.iter().any(|j| layout.linear().contains(j))
                || self.has_far_out_value()?);
        let is_wide = self.choice().link().is_identity() && self.rows() <= self.rank() + 1.0;
        let options = PosteriorOptions {
            starts: starts.iter().map(|start| model.variables(start)).collect(),
            min_sigma: if is_wide {
                WIDE_SIGMA * model.unit() * self.mean_weight().sqrt()
            } else {
                0.0
            },
            heavy: tails.heavy.clone(),
            open_ended: layout
                .declared()
                .filter(|(_, one)| !one.is_scale && one.upper_tail != UpperTail::Gap)
                .map(|(j, _)| j)
                .collect(),
            centre: model.units.centre,
            origin: model.origin.clone(),
        };
        Ok(PreparedPosterior { model, limited, starts, tails, options, has_walls })
    }

    /// Such a row rules out one sign of its column's slope and hardly bears on the other.
    fn has_far_out_value(&self) -> Result<bool> {
        if !matches!(self.source, Source::Memory { .. }) {
            return Ok(false);
        }
        let mut columns = self.quartiles()?.into_iter().zip(self.sds().0);
        Ok(columns.any(|([low, _, high], sd)| high > low && sd > FAR_OUT * (high - low)))
    }

    /// The model, and starts near the data and near the priors, since each may hold a mode.
    fn posterior_starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        // The search may fail under a prior that suits only a sampler, and that is no matter.
        if !self.choice().link().is_identity()
            && self.choice().varied == 0
            && self.needs_noise()
            && let Err(error @ Error::Refused(Refusal::NoNoise { .. })) = self.maximise_linked()
        {
            return Err(error);
        }
        let (model, mut starts) = self.starts()?;
        let (mut vague, mut near_priors) = (Vec::new(), starts[0].clone());
        for j in self.layout().linear() {
            let (prior, unit) = (model.parameters[j].prior, model.parameters[j].unit);
            if let Shape::Student { loc, scale, .. } = prior.shape {
                vague.push((
                    j,
                    Prior {
                        shape: Shape::Normal { loc, scale: VAGUE_SCALE * unit + scale },
                        ..prior
                    },
                ));
                near_priors[j] = loc;
            }
        }
        if !vague.is_empty() {
            starts.extend([
                self.newton(&model.with_priors(vague), &starts[0], 0.1)?.values,
                near_priors,
            ]);
        }
        if let Joint::Simplex { coefficients } = &model.joint {
            for start in &mut starts {
                let shares = &mut start[coefficients.clone()];
                shares
                    .iter_mut()
                    .for_each(|share| *share = share.max(0.1 / coefficients.len() as f64));
                let total: f64 = shares.iter().sum();
                shares.iter_mut().for_each(|share| *share /= total);
            }
        }
        Ok((model, starts))
    }

    pub(super) fn explore<T>(
        &self,
        prepared: &PreparedPosterior,
        work: impl FnOnce(&Unconstrained<'_>) -> Result<T>,
    ) -> Result<T> {
        self.pooled(|pooled| {
            pooled.objective(&prepared.model).unconstrained(&prepared.options, self.job, work)
        })
    }

    /// The run, and each draw's linear predictor at the model's origin.
    pub fn sample(
        &self,
        prepared: &PreparedPosterior,
        choice: Choice,
        options: Options,
    ) -> Result<(Run, Vec<f64>)> {
        let choice =
            if let Source::Partitions(_) = self.source { Choice::InFewCalls } else { choice };
        let options = Options { has_walls: prepared.has_walls, ..options };
        if choice == Choice::Auto
            && let Some(found) = self.sample_by_gibbs(prepared, options)?
        {
            return Ok(found);
        }
        if let shrunk @ [_, ..] = &self.shrunk(prepared, choice)[..] {
            return self.sample_shrunk(prepared, shrunk, options);
        }
        self.explore(prepared, |posterior| {
            let transport = LazyCell::new(posterior.transport);
            let transported = |choice| {
                // Importance weights show a heavy tail that a transport has missed. NUTS would not.
                if choice == Choice::Nuts && !prepared.tails.heavy.is_empty() {
                    return Ok(None);
                }
                match transport.as_ref().map_err(Error::clone)? {
                    Some(found) => self.sample_by_transport(posterior, found, choice, options),
                    None => Ok(None),
                }
            };
            let (density, fits) = (posterior.density, &posterior.fits);
            let run = sample_near(density, fits, &transported, choice, options, self.job)?;
            let intercepts =
                run.points.chunks(run.diagnoses.len()).map(posterior.intercept).collect();
            Ok((run, intercepts))
        })
    }

    /// Its points are those of the `posterior`'s own density.
    fn sample_by_transport(
        &self,
        posterior: &Unconstrained<'_>,
        (transport, fit): &(Transport<'_>, Whitening),
        choice: Choice,
        options: Options,
    ) -> Result<Option<Run>> {
        let Some(mut run) = sample_transported(transport, fit.clone(), choice, options, self.job)?
        else {
            return Ok(None);
        };
        let restore = posterior.restore;
        let mut points: Vec<_> = run.points.chunks_mut(run.diagnoses.len()).collect();
        self.job.each(&mut points, |_, point| {
            point.copy_from_slice(&restore(&transport.apply(point).0));
            Ok(())
        })?;
        Ok(Some(run))
    }

    /// The values at the posterior's highest point, with the intercept at zero.
    pub fn mode(&self, prepared: &PreparedPosterior) -> Result<Vec<f64>> {
        let PreparedPosterior { model, limited, options, .. } = prepared;
        let modes = self.objective(model).modes(&options.starts, options.min_sigma, self.job)?;
        let starts =
            modes.iter().map(|mode| model.values(&mode.point)).chain(prepared.starts.clone());
        let found = self.best_from(limited, &starts.collect::<Vec<_>>())?;
        if !found.converged() {
            return Err(Refusal::NoMode.into());
        }
        let (mut values, layout) = (found.values, model.layout());
        for (j, auxiliary) in layout.declared() {
            // On a limit that only the search has, the mode is at the constraint's own bound.
            if values[j] == limited.parameters[j].prior.low
                && values[j] != model.parameters[j].prior.low
            {
                values[j] = auxiliary.range()[0];
            }
        }
        values[layout.linear_predictor(0).intercept()] += model.units.centre;
        for linear in layout.linear_predictors() {
            values[linear.intercept()] -= dot(&model.origin, &values[linear.coefficients()]);
        }
        Ok(values)
    }

    /// Some values that the priors allow, and the logarithm of likelihood times prior less the
    /// samplers' log density, but for the log densities there of the parameters' own priors.
    pub fn log_constant(&self, prepared: &PreparedPosterior) -> Result<(Vec<f64>, f64)> {
        let (model, mut values) = (&prepared.model, Vec::new());
        let mut total = model.joint.log_normaliser(&model.parameters) - model.cost_offset;
        for (parameter, &start) in model.parameters.iter().zip(&prepared.options.starts[0]) {
            let variable = parameter.limits().inside(start);
            let [value, jacobian, _] = parameter.value(variable);
            if !parameter.prior.is_known() {
                total += parameter.sampling_penalty(variable)[0] + jacobian.ln();
            }
            values.push(value);
        }
        let [constant, _] = self.constants(&values[model.layout().auxiliaries()])?;
        Ok((values, total + constant))
    }

    /// The integral of the samplers' density, from `draws` by chain. Each is coefficients and
    /// auxiliaries.
    pub fn integral(
        &self,
        prepared: &PreparedPosterior,
        draws: &[(Vec<Linear>, &[f64])],
        chains: usize,
        seed: u64,
    ) -> Result<Integral> {
        let (model, mut random) = (&prepared.model, stream(seed, chains + 1));
        self.explore(prepared, |posterior| {
            let mut points = Vec::new();
            for (coefficients, auxiliaries) in draws {
                let mut variables =
                    model.variables(&model.values_of_all(coefficients, auxiliaries));
                model.joint.restore_sum(&mut variables, &model.parameters, &mut random);
                points.extend((posterior.locate)(&variables));
            }
            bridge(posterior.density, &points, chains, &posterior.fits[0], &mut random, self.job)
        })
    }
}
