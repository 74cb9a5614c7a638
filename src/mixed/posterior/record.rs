//! Keeps the draws. If the effects' would be too many it keeps only some, and summarises them all.

use super::model::Model;
use super::variances::Values;
use crate::diagnostics::{BatchMeans, Diagnosis, Summary, diagnose};
use crate::error::{Refusal, Result};
use crate::mixed::blocks::{sized, total};
use crate::runtime::Job;

/// 400 MB.
pub const MAX_EFFECT_VALUES: usize = 50_000_000;
/// Of each chain's effects, unless it has fewer draws in all.
const MIN_KEPT: usize = 25;

/// Tables are by chain and then by draw.
pub struct Record {
    pub chains: usize,
    pub draws: usize,
    /// The effects are kept in every so many draws, from the first.
    pub stride: usize,
    /// The line's heights at its origin.
    pub intercepts: Vec<f64>,
    /// For each group: levels by columns, and its factor, both for the user's own columns.
    pub effects: Vec<Vec<f64>>,
    pub factors: Vec<Vec<f64>>,
    /// For each effect, by group and level.
    pub summaries: Vec<Summary>,
}

/// One chain's share of a [`Record`].
pub struct Recorder<'a> {
    model: &'a Model<'a>,
    stride: usize,
    parameters: Vec<f64>,
    intercepts: Vec<f64>,
    effects: Vec<&'a mut [f64]>,
    factors: Vec<&'a mut [f64]>,
    latest: Vec<f64>,
    means: BatchMeans,
}

/// How far apart the kept draws of the effects are.
pub fn stride(model: &Model<'_>, chains: usize, draws: usize) -> Result<usize> {
    match MAX_EFFECT_VALUES / (chains * model.size()) {
        kept if kept < MIN_KEPT.min(draws) => Err(Refusal::TooManyEffects.into()),
        kept => Ok(draws.div_ceil(kept)),
    }
}

impl Record {
    /// `run` makes all the draws of one of the `chains`. The parameters come beside the record.
    pub fn of<C: Send>(
        model: &Model<'_>,
        (chains, draws): (&mut [C], usize),
        job: &Job,
        run: impl Fn(&mut C, &mut Recorder<'_>) -> Result<()> + Sync,
    ) -> Result<(Self, Vec<f64>)> {
        let (count, groups) = (chains.len(), &model.variances.groups);
        let stride = stride(model, count, draws)?;
        let sizes =
            groups.iter().zip(&model.positions).map(|(group, levels)| levels.len() * group.k);
        let mut effects =
            Vec::from_iter(sizes.map(|size| vec![0.0; count * draws.div_ceil(stride) * size]));
        let mut factors =
            Vec::from_iter(groups.iter().map(|group| vec![0.0; count * draws * group.k * group.k]));
        let mut shares = [&mut effects, &mut factors].map(|tables| {
            Vec::from_iter(tables.iter_mut().map(|table| {
                let length = table.len() / count;
                table.chunks_mut(length)
            }))
        });
        let mut recorders = Vec::new();
        for chain in chains {
            let [effects, factors] = shares
                .each_mut()
                .map(|tables| tables.iter_mut().filter_map(Iterator::next).collect());
            let (latest, means) = (
                vec![0.0; model.size()],
                BatchMeans::new(model.size(), draws, model.coefficients.unit),
            );
            let (parameters, intercepts) = Default::default();
            recorders.push((
                chain,
                Recorder { model, stride, parameters, intercepts, effects, factors, latest, means },
            ));
        }
        job.each(&mut recorders, |_, (chain, recorder)| run(chain, recorder))?;
        let (mut parameters, mut intercepts, mut means) = (Vec::new(), Vec::new(), Vec::new());
        for (_, own) in recorders {
            parameters.extend(own.parameters);
            intercepts.extend(own.intercepts);
            means.push(own.means);
        }
        let summaries = BatchMeans::summaries(&means);
        Ok((
            Self { chains: count, draws, stride, intercepts, effects, factors, summaries },
            parameters,
        ))
    }

    /// Of each of the `parameters`. Those of the last may be `known`.
    pub fn diagnose(
        &self,
        parameters: &[f64],
        known: &[Diagnosis],
        job: &Job,
    ) -> Result<Vec<Diagnosis>> {
        let size = parameters.len() / self.intercepts.len();
        let count = size - known.len();
        if count == 0 {
            return Ok(known.to_vec());
        }
        job.begin("diagnostics", 0);
        let draws =
            Vec::from_iter(parameters.chunks(size).flat_map(|draw| &draw[..count]).copied());
        Ok([&diagnose(&draws, self.chains, count, job)?, known].concat())
    }

    /// The largest R-hat and the least effective size, of the parameters and the effects.
    pub fn worst(&self, diagnoses: &[Diagnosis]) -> (f64, f64) {
        let add =
            |(r_hat, ess): (f64, f64), one: &Summary| (r_hat.max(one.r_hat), ess.min(one.ess));
        self.summaries.iter().fold(Diagnosis::worst(diagnoses), add)
    }
}

impl Recorder<'_> {
    /// `effect` gives one by its position.
    pub fn add(&mut self, line: &[f64], values: &Values, effect: impl Fn(usize) -> f64) {
        let (Model { coefficients, variances, positions, .. }, draw) =
            (self.model, self.intercepts.len());
        self.intercepts.push(line[0]);
        coefficients.report(line, &mut self.parameters);
        variances.report(values, &mut self.parameters);
        let mut rest = &mut self.latest[..];
        for (f, (group, positions)) in variances.groups.iter().zip(positions).enumerate() {
            let k = group.k;
            variances.own_factor(f, values, &mut self.factors[f][draw * k * k..][..k * k]);
            let own = rest.split_off_mut(..positions.len() * k).expect("it holds every group");
            sized!(k => for (level, &position) in own.chunks_exact_mut(k).zip(positions) {
                let restoring = &group.restoring[..k * k];
                for a in 0..k {
                    level[a] = total(k, |b| restoring[a * k + b] * effect(position as usize + b));
                }
            });
            if draw % self.stride == 0 {
                self.effects[f][draw / self.stride * own.len()..][..own.len()].copy_from_slice(own);
            }
        }
        self.means.add(&self.latest);
    }
}
