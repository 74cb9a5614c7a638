//! A regression's posterior: its draws, its mode and its evidence.

use super::problem::intercept_of;
use super::tails::Tails;
use super::{Problem, Regression, Source};
use crate::data::Linear;
use crate::error::{Refusal, Result};
use crate::evidence::{Integral, bridge};
use crate::mcmc::{Choice, Options, Run, sample_near};
use crate::model::{Hints, Joint, Prior, Shape, Unconstrained};
use crate::runtime::stream;

/// Where columns can fit every row, the search for a mode keeps sigma above this share of sd(y).
const WIDE_SIGMA: f64 = 0.1;
/// In the problem's units, where a column's usual effect is about one.
const VAGUE_SCALE: f64 = 10.0;
/// A column with an sd of this many interquartile ranges has a far-out value.
const FAR_OUT: f64 = 10.0;

/// All that is known of a posterior before it is sampled. It holds no rows.
pub struct Setting {
    pub problem: Problem,
    /// The same, with the limits on the auxiliaries that a search for the mode needs.
    limited: Problem,
    starts: Vec<Vec<f64>>,
    pub tails: Tails,
    hints: Hints,
    /// Whether the density may fall off a cliff, where a sampler's trajectories diverge harmlessly.
    has_walls: bool,
}

impl Regression<'_> {
    /// Every parameter must have a prior. It fails if the posterior is improper.
    pub fn setting(&self) -> Result<Setting> {
        let (limited, starts) = self.posterior_starts()?;
        let layout = self.layout();
        let problem =
            limited.with_priors(layout.auxiliaries().zip(self.auxiliary_priors().iter().copied()));
        if problem.free().is_empty() {
            return Err(Refusal::NothingToSample.into());
        }
        let tails = self.tails(&problem)?;
        let has_walls = self.kind().can_separate()
            && (tails.heavy.iter().any(|j| layout.linear().contains(j))
                || self.has_far_out_value()?);
        let is_wide = self.choice().link().is_identity() && self.rows() <= self.rank() + 1.0;
        let hints = Hints {
            starts: starts.iter().map(|start| problem.variables(start)).collect(),
            least_sigma: if is_wide {
                WIDE_SIGMA * problem.unit() * self.mean_weight().sqrt()
            } else {
                0.0
            },
            heavy: tails.heavy.clone(),
            open_ended: layout
                .declared()
                .filter(|(_, one)| !one.is_scale)
                .map(|(j, _)| j)
                .collect(),
            centre: problem.units.centre,
            origin: problem.origin.clone(),
        };
        Ok(Setting { problem, limited, starts, tails, hints, has_walls })
    }

    /// Such a row rules out one sign of its column's slope and hardly bears on the other.
    fn has_far_out_value(&self) -> Result<bool> {
        if !matches!(self.source, Source::Memory { .. }) {
            return Ok(false);
        }
        let mut columns = self.quartiles()?.into_iter().zip(self.sds().0);
        Ok(columns.any(|([low, _, high], sd)| high > low && sd > FAR_OUT * (high - low)))
    }

    /// The problem, and starts near the data and near the priors, since each may hold a mode.
    fn posterior_starts(&self) -> Result<(Problem, Vec<Vec<f64>>)> {
        let (problem, mut starts) = if self.kind().is_gaussian() {
            self.gaussian_starts()?
        } else if self.choice().link().is_identity() {
            self.heavy_tailed_starts()?
        } else {
            let (line, declared) = (self.null_line()?, self.choice().declaration().auxiliaries);
            let count = declared.iter().map(|one| one.starts.len()).max().unwrap_or(1);
            let values = |k: usize| {
                declared
                    .iter()
                    .map(|one| one.starts[k.min(one.starts.len() - 1)])
                    .collect::<Vec<_>>()
            };
            let (problem, _) = self.linked_problem(&line)?;
            let starts = (0..count).map(|k| problem.values_of(&line, &values(k))).collect();
            (problem, starts)
        };
        let (mut vague, mut near_priors) = (Vec::new(), starts[0].clone());
        for j in self.layout().linear() {
            let (prior, unit) = (problem.parameters[j].prior, problem.parameters[j].unit);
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
                self.newton(&problem.with_priors(vague), &starts[0], 0.1)?.values,
                near_priors,
            ]);
        }
        if let Joint::Simplex { coefficients } = &problem.joint {
            for start in &mut starts {
                let shares = &mut start[coefficients.clone()];
                shares
                    .iter_mut()
                    .for_each(|share| *share = share.max(0.1 / coefficients.len() as f64));
                let total: f64 = shares.iter().sum();
                shares.iter_mut().for_each(|share| *share /= total);
            }
        }
        Ok((problem, starts))
    }

    pub(super) fn explore<T>(
        &self,
        setting: &Setting,
        work: impl FnOnce(&Unconstrained<'_>) -> Result<T>,
    ) -> Result<T> {
        self.model(&setting.problem).unconstrained(&setting.hints, self.job, work)
    }

    /// The run, and each draw's linear predictor at the problem's origin.
    pub fn sample(
        &self,
        setting: &Setting,
        choice: Choice,
        options: Options,
    ) -> Result<(Run, Vec<f64>)> {
        let choice =
            if let Source::Partitions(_) = self.source { Choice::InFewCalls } else { choice };
        let options = Options { has_walls: setting.has_walls, ..options };
        self.explore(setting, |posterior| {
            let run = sample_near(posterior.density, &posterior.fits, choice, options, self.job)?;
            let levels = run.points.chunks(run.diagnoses.len()).map(posterior.level).collect();
            Ok((run, levels))
        })
    }

    /// The values at the posterior's highest point, with the intercept at zero.
    pub fn mode(&self, setting: &Setting) -> Result<Vec<f64>> {
        let Setting { problem, limited, hints, .. } = setting;
        let modes = self.model(problem).modes(&hints.starts, hints.least_sigma, self.job)?;
        let starts =
            modes.iter().map(|mode| problem.values(&mode.point)).chain(setting.starts.clone());
        let found = self.best_from(limited, &starts.collect::<Vec<_>>())?;
        if !found.converged() {
            return Err(Refusal::NoMode.into());
        }
        let (mut values, layout) = (found.values, problem.layout());
        for (j, auxiliary) in layout.declared() {
            // On a limit that only the search has, the mode is at the constraint's own bound.
            if values[j] == limited.parameters[j].prior.low
                && values[j] != problem.parameters[j].prior.low
            {
                values[j] = auxiliary.constraint.bounds()[0];
            }
        }
        let linear = layout.only();
        let level = problem.units.centre + values[linear.intercept()];
        values[linear.intercept()] =
            intercept_of(level, &problem.origin, &values[linear.coefficients()]);
        Ok(values)
    }

    /// Some values that the priors allow, and the logarithm of likelihood times prior less the
    /// samplers' log density, but for the log densities there of the parameters' own priors.
    pub fn log_constant(&self, setting: &Setting) -> Result<(Vec<f64>, f64)> {
        let (problem, mut values) = (&setting.problem, Vec::new());
        let mut total = problem.joint.log_normaliser(&problem.parameters) - problem.cost_offset;
        for (parameter, &start) in problem.parameters.iter().zip(&setting.hints.starts[0]) {
            let variable = parameter.limits().inside(start);
            let [value, jacobian, _] = parameter.value(variable);
            if !parameter.prior.is_known() {
                total += parameter.sampling_penalty(variable)[0] + jacobian.ln();
            }
            values.push(value);
        }
        let [constant, _] = self.constants(&values[problem.layout().auxiliaries()])?;
        Ok((values, total + constant))
    }

    /// The integral of the samplers' density, from `draws` by chain. Each is a line and auxiliaries.
    pub fn integral(
        &self,
        setting: &Setting,
        draws: &[(Linear, &[f64])],
        chains: usize,
        seed: u64,
    ) -> Result<Integral> {
        let (problem, mut random) = (&setting.problem, stream(seed, chains + 1));
        self.explore(setting, |posterior| {
            let mut points = Vec::new();
            for (line, auxiliaries) in draws {
                let mut variables = problem.variables(&problem.values_of(line, auxiliaries));
                problem.joint.restore_sum(&mut variables, &problem.parameters, &mut random);
                points.extend((posterior.locate)(&variables));
            }
            bridge(posterior.density, &points, chains, &posterior.fits[0], &mut random, self.job)
        })
    }
}
