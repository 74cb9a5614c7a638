//! The likelihood of each level's rows together, with its own effects integrated out.
//!
//! One [`Approximation`] serves every draw. It places the nodes, and their weights correct it.

use faer::Mat;
use rand::SeedableRng;

use super::approximation::{Approximation, Sites};
use super::elimination::Elimination;
use super::likelihood::{Likelihood, OfRows};
use super::model::{Model, Problem, Source};
use super::variances::GroupPrior;
use crate::data::{Matrix, Predictors, Rows};
use crate::diagnostics::Weights;
use crate::error::Result;
use crate::family::{self, Choice};
use crate::mixed::GroupRows;
use crate::model::{Joint, Prior};
use crate::numeric::hermite;
use crate::prediction::Draws;
use crate::regression::Specification;
use crate::runtime::{Job, Random, standard_normals};
use crate::statistics::accumulate;

/// In each dimension, for a level with one effect and with two.
const NODES: [usize; 2] = [15, 7];
/// For a level with more.
const RANDOM_PAIRS: usize = 16;
const DRAWS_TOGETHER: usize = 64;

/// The rows, whose predictors are the draws'. Each group comes with its factor in each draw, and
/// the levels of any others lie within those of the first. It fills draws by those levels.
pub fn level_likelihoods(
    (choice, rows): (Choice, Rows<'_>),
    (draws, auxiliaries): (&Draws<'_>, &[Vec<f64>]),
    (groups, factors): (&[GroupRows<'_>], &[&[f64]]),
    seed: u64,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let (count, mut mean) = (draws.count(), vec![0.0; rows.count()]);
    draws.for_each_block(0..count, 0..rows.count(), job, |_, range, values, _| {
        mean[range].iter_mut().zip(values).for_each(|(mean, value)| *mean += *value / count as f64);
    })?;
    let x = Predictors::Array(Matrix::with_shape(&[], [rows.count(), 0]));
    let rows = Rows { x, offset: Some(Matrix::from_rows(&mean, 1)), ..rows };

    // The model at a typical draw has nothing unknown but these effects.
    let typical = (0..auxiliaries[0].len()).map(|j| {
        Prior::known(
            (auxiliaries.iter().map(|own| own[j].ln()).sum::<f64>() / auxiliaries.len() as f64)
                .exp(),
        )
    });
    let specification = Specification {
        choice,
        intercept: false,
        columns: 0,
        priors: [Prior::known(0.0)].into_iter().chain(typical).collect(),
        origin: Some(Vec::new()),
        joint: Joint::Independent,
        has_weights: rows.weights.is_some(),
        has_offset: true,
        has_trials: rows.trials.is_some(),
    };
    let prior = |(group, factors): (&GroupRows<'_>, &&[f64])| {
        let k = group.width();
        let basis = Mat::from_fn(k, k, |a, b| {
            factors[a * k + b..].iter().step_by(k * k).sum::<f64>() / count as f64
        });
        GroupPrior {
            basis,
            sds: vec![Prior::known(1.0); k],
            terms: (0..k).map(|a| vec![a]).collect(),
            eta: 1.0,
        }
    };
    let problem = Problem {
        specification: &specification,
        statistics: &accumulate(&rows, false, job)?.statistics,
        source: Source::Rows(rows, groups),
        priors: &Vec::from_iter(groups.iter().zip(factors).map(prior)),
    };
    problem.with_model(job, |model| {
        let levels = Levels::new(model, groups[0].levels, job)?;
        job.begin("integrating", count);
        job.each(
            &mut Vec::from_iter(output.chunks_mut(DRAWS_TOGETHER * levels.count)),
            |index, part| {
                let mut room = levels.room();
                for (draw, output) in (index * DRAWS_TOGETHER..).zip(part.chunks_mut(levels.count))
                {
                    draws.for_each_block(
                        draw..draw + 1,
                        0..rows.count(),
                        job,
                        |_, range, values, _| {
                            range
                                .zip(values)
                                .for_each(|(row, value)| room.moves[row] = *value - mean[row]);
                        },
                    )?;
                    room.state
                        .values
                        .auxiliaries
                        .clone_from(&auxiliaries[draw.min(auxiliaries.len() - 1)]);
                    for ((group, own), factors) in model
                        .variances
                        .groups
                        .iter()
                        .zip(&mut room.state.values.factors)
                        .zip(factors)
                    {
                        let k = group.k;
                        group.shift(&factors[draw * k * k..][..k * k], own);
                    }
                    levels.integrate(
                        &mut room,
                        &mut Random::seed_from_u64(seed.wrapping_add(draw as u64)),
                        output,
                        job,
                    )?;
                    job.advance(1);
                }
                Ok(())
            },
        )
    })
}

struct Levels<'a> {
    model: &'a Model<'a>,
    likelihood: &'a OfRows<'a>,
    approximation: Approximation,
    working_weights: Vec<f64>,
    count: usize,
    /// For each effect, its level of the first group and its place among that level's.
    owners: Vec<(usize, usize)>,
    dimension: usize,
    /// For each level, the terms that hold no parameter, and the multiple of any sigma's logarithm.
    constants: Vec<[f64; 2]>,
}

struct Room {
    state: super::model::State,
    system: super::elimination::Bordered,
    elimination: Elimination<f64>,
    /// Of each row's predictor from its mean.
    moves: Vec<f64>,
}

impl<'a> Levels<'a> {
    fn new(model: &'a Model<'a>, count: usize, job: &Job) -> Result<Self> {
        let Likelihood::Rows(likelihood) = &model.likelihood else { unreachable!("it has rows") };
        let (mut state, mut sites) = (model.state(Vec::new()), Sites::new(model));
        Approximation::at_mode(model, &mut state, false, job)?;
        sites.add(model, state.point(), job)?;
        let [_, working_weights] = sites.working(likelihood, model.coefficients.unit);
        let (mut owners, mut constants) = (vec![(0, 0); model.size()], vec![[0.0; 2]; count]);
        let (rows, first) = (&likelihood.rows, model.groups[0].codes);
        for ((group, positions), own) in
            model.groups.iter().zip(&model.positions).zip(&model.variances.groups)
        {
            for (&code, &level) in group.codes.iter().zip(first) {
                owners[positions[code as usize] as usize..][..own.k].fill((level as usize, 0));
            }
        }
        let mut sizes = vec![0; count];
        for (level, place) in &mut owners {
            (*place, sizes[*level]) = (sizes[*level], sizes[*level] + 1);
        }
        let has_precisions = likelihood.choice.declaration().weights == family::Weights::Precision;
        for part in &likelihood.parts {
            for (row, constant) in part
                .range
                .clone()
                .zip(likelihood.constants(part))
                .filter(|own| rows.weight(own.0) != 0.0)
            {
                // A precision's loss counts the logarithm of sigma once, however often its row comes.
                let (weight, repeats) = (rows.weight(row), rows.frequency(row));
                let own = &mut constants[first[row] as usize];
                own[0] += if has_precisions {
                    repeats * (constant / weight + 0.5 * (weight / repeats).ln())
                } else {
                    constant
                };
                own[1] += if has_precisions { 1.0 - repeats } else { 0.0 };
            }
        }
        let (approximation, dimension) =
            (Approximation::new(model, &sites, &state, job)?, sizes.into_iter().max().unwrap_or(1));
        Ok(Self {
            model,
            likelihood,
            approximation,
            working_weights,
            count,
            owners,
            dimension,
            constants,
        })
    }

    fn room(&self) -> Room {
        let (state, system) = (self.model.state(Vec::new()), self.approximation.system.clone());
        Room { state, system, elimination: Elimination::new(), moves: self.working_weights.clone() }
    }

    /// Each node's values for a level's effects, and the logarithm of its weight.
    fn nodes(&self, random: &mut Random) -> Vec<(Vec<f64>, f64)> {
        if family::Kind::Family(self.likelihood.choice).is_gaussian() {
            return vec![(vec![0.0; self.dimension], 0.0)];
        }
        let Some(rule) = NODES.get(self.dimension - 1).map(|&count| hermite::rule(count)) else {
            let pair = |z: Vec<f64>| {
                [z.iter().map(|z| -z).collect(), z].map(|z| (z, -(2.0 * RANDOM_PAIRS as f64).ln()))
            };
            return (0..RANDOM_PAIRS)
                .flat_map(|_| pair(standard_normals(self.dimension, 1.0, random)))
                .collect();
        };
        let count = rule.nodes.len();
        let node = |index: usize| {
            let places = &[index % count, index / count][..self.dimension];
            (
                places.iter().map(|&at| rule.nodes[at]).collect(),
                places.iter().map(|&at| rule.log_weights[at]).sum(),
            )
        };
        (0..count.pow(self.dimension as u32)).map(node).collect()
    }

    fn integrate(
        &self,
        room: &mut Room,
        random: &mut Random,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let Room { state, system, elimination, moves } = room;
        system.quadratic.border.clone_from(&self.approximation.system.quadratic.border);
        for part in &self.likelihood.parts {
            let weighted = Vec::from_iter(
                part.range.clone().map(|row| moves[row] * self.working_weights[row]),
            );
            part.add_by_level(
                &weighted,
                -self.model.coefficients.unit.recip(),
                &mut system.quadratic.border,
            );
        }
        let (scales, nodes) = (self.approximation.scales(&state.values), self.nodes(random));
        elimination.run(system, &scales, &self.approximation.prior, job)?;
        let (mut logs, mut terms, levels) =
            (vec![0.0; self.count * nodes.len()], None, self.model.groups[0].codes);
        for (index, (node, log_weight)) in nodes.iter().enumerate() {
            let (effects, logs) = (&mut state.effects, &mut logs[index..]);
            effects
                .normals
                .iter_mut()
                .zip(&self.owners)
                .for_each(|(z, &(_, place))| *z = node[place]);
            elimination.condition(system, &[], effects);
            elimination.place(system, &scales, effects);
            logs.iter_mut().step_by(nodes.len()).for_each(|log| *log = *log_weight);
            for (&(level, _), (z, s)) in
                self.owners.iter().zip(effects.normals.iter().zip(&effects.spherical))
            {
                logs[level * nodes.len()] += 0.5 * (z * z - s * s);
            }
            self.likelihood.visit(
                (state.point(), Some(moves)),
                &mut terms,
                job,
                |part, _, terms| {
                    for (&level, loss) in levels[part.range.clone()].iter().zip(&terms.loss) {
                        logs[level as usize * nodes.len()] -= loss;
                    }
                },
            )?;
        }
        let log_sigma = state.values.auxiliaries.first().map_or(0.0, |sigma| sigma.ln());
        for ((total, logs), [constant, multiple]) in
            output.iter_mut().zip(logs.chunks(nodes.len())).zip(&self.constants)
        {
            *total = Weights::from_logs(logs).log_mean
                + (logs.len() as f64).ln()
                + constant
                + multiple * log_sigma;
        }
        self.owners
            .iter()
            .zip(&state.effects.sds)
            .for_each(|(&(level, _), sd)| output[level] += sd.ln());
        Ok(())
    }
}
