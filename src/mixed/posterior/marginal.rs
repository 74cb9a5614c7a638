//! A Gaussian model's variances, with the coefficients and effects integrated out.
//!
//! Those are then drawn exactly, given each draw of the variances.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Sampled;
use super::elimination::{Bordered, Elimination, Scales};
use super::likelihood::OfSums;
use super::mode::{dominant_modes, fit_at_mode};
use super::model::Model;
use super::number::{LANES, Number, Pack};
use super::record::Record;
use super::skew::unskewed;
use super::substitution::Effects;
use super::variances::Values;
use crate::density::{LogDensity, Whitening};
use crate::error::Result;
use crate::evidence::{Integral, bridge};
use crate::mcmc::{Choice, Fault, Method, Options, Run, sample_near};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::runtime::{Job, Random, stream};

const STEP: f64 = 1e-4;

/// Of some of the variables, given the effects of any groups that are not in `system`.
pub struct Marginal<'a> {
    pub model: &'a Model<'a>,
    pub likelihood: &'a OfSums<'a>,
    pub system: &'a Bordered,
    pub prior: &'a [f64],
    /// Those in the system.
    pub groups: &'a [usize],
    /// The places of its variables among `all`.
    pub places: &'a [usize],
    pub all: &'a [f64],
}

/// The work on several points at once.
pub struct Batch {
    pub values: Vec<Values>,
    variables: Vec<f64>,
    scales: Scales<Pack>,
    elimination: Elimination<Pack>,
    pub coordinates: Vec<Pack>,
    pub effects: Effects<Pack>,
}

impl Marginal<'_> {
    pub fn batch(&self) -> Batch {
        let values = self.model.variances.at(self.all);
        let relative =
            self.groups.iter().map(|&f| vec![0.0.into(); values.factors[f].len()]).collect();
        Batch {
            values: vec![values; LANES],
            variables: self.all.to_vec(),
            scales: Scales { relative, noise: 1.0.into() },
            elimination: Elimination::new(),
            coordinates: vec![0.0.into(); self.model.rank()],
            effects: Effects::zeros(0),
        }
    }

    /// Of up to [`LANES`] `points`, which lie end to end. Any other lanes repeat the last.
    pub fn evaluate(&self, points: &[f64], batch: &mut Batch, job: &Job) -> Result<[f64; LANES]> {
        let (Batch { values, variables, scales, elimination, .. }, size) =
            (batch, self.places.len());
        variables.copy_from_slice(self.all);
        for (lane, values) in values.iter_mut().enumerate() {
            let point = &points[(lane * size).min(points.len() - size)..];
            self.places.iter().zip(point).for_each(|(&place, &value)| variables[place] = value);
            self.model.variances.apply(variables, values);
        }
        let sigma = Pack::from_fn(|lane| values[lane].auxiliaries[0]);
        scales.noise = sigma / self.likelihood.unit.into();
        for (relative, &f) in scales.relative.iter_mut().zip(self.groups) {
            for (j, entry) in relative.iter_mut().enumerate() {
                *entry = Pack::from_fn(|lane| values[lane].factors[f][j]) / scales.noise;
            }
        }
        elimination.run(self.system, scales, self.prior, job)?;
        let (rank, rows) = (self.model.rank(), self.likelihood.totals.count as f64);
        let squares = elimination.squares()
            + Pack::from(self.likelihood.rounding()) / (scales.noise * scales.noise);
        let total = elimination.log_volume
            + elimination.log_volume_of(rank, rank + 1)
            + Pack::from_fn(|lane| values[lane].log_prior)
            - squares * 0.5.into()
            - sigma.map(f64::ln) * rows.into();
        Ok(total.map(|total| if total.is_finite() { total } else { f64::NEG_INFINITY }).0)
    }

    /// The coefficients and the effects, in each lane that was last evaluated.
    pub fn draw(&self, batch: &mut Batch, mut normals: impl FnMut() -> Pack) {
        let Batch { scales, elimination, coordinates, effects, .. } = batch;
        if effects.normals.is_empty() {
            *effects = Effects::zeros(self.system.size());
        }
        coordinates.iter_mut().chain(&mut effects.normals).for_each(|own| *own = normals());
        elimination.place_coefficients(coordinates, self.model.rank());
        elimination.condition(self.system, coordinates, effects);
        elimination.place(self.system, scales, effects);
    }

    pub fn fit_near(&self, start: &[f64], job: &Job) -> Result<(Whitening, f64)> {
        fit_at_mode(|point| self.with_gradient(point, job), start, 0.1, job)
    }

    /// At each mode that matters, from the largest. Searches begin at large sds and at small ones.
    fn fits(&self, job: &Job) -> Result<Vec<Whitening>> {
        job.begin("finding the mode", 0);
        let Model { variances, auxiliaries, .. } = self.model;
        let starts = [(0.3, 2.0), (1.0, 0.1)]
            .map(|(noise, share)| variances.starts(&[noise * auxiliaries[0]], share));
        let found = starts.iter().flatten().map(|start| self.fit_near(start, job));
        let modes = dominant_modes(found, |(fit, height)| (fit, height + fit.log_volume()))?;
        self.model.check_noise(&variances.at(modes[0].0.centre()))?;
        Ok(modes.into_iter().map(|(fit, _)| fit).collect())
    }

    fn run(&self, fits: &[Whitening], choice: Choice, options: Options, job: &Job) -> Result<Run> {
        if self.places.is_empty() {
            let (points, draws, diagnoses, tally, diverged) = Default::default();
            return Ok(Run {
                warm_up: Vec::new(),
                method: Method::Exact,
                points,
                draws,
                thin: 1,
                diagnoses,
                tally,
                diverged,
                pareto_k: f64::NAN,
                fault: None,
            });
        }
        let unskewed = if fits.len() == 1 { unskewed(self, &fits[0], job)? } else { None };
        let Some((transport, fit)) = unskewed else {
            return sample_near(self, fits, &|_| Ok(None), choice, options, job);
        };
        // The joint sampler is a better second than any that takes differences of this density.
        let choice = if choice == Choice::Auto { Choice::InFewCalls } else { choice };
        let run = sample_near(&transport, &[fit], &|_| Ok(None), choice, options, job)?;
        let points =
            run.points.chunks(self.places.len()).flat_map(|point| transport.apply(point).0);
        Ok(Run { points: points.collect(), ..run })
    }

    pub fn sample(&self, choice: Choice, options: Options, job: &Job) -> Result<Sampled> {
        super::record::stride(self.model, options.chains, options.draws)?;
        let (mut run, size) =
            (self.run(&self.fits(job)?, choice, options, job)?, self.places.len());
        let draws = run.points.len().checked_div(options.chains * size).unwrap_or(options.draws);
        let chain = |index: usize| {
            (&run.points[index * draws * size..], stream(options.seed, options.chains + 2 + index))
        };
        let mut chains: Vec<(&[f64], Random)> = (0..options.chains).map(chain).collect();
        job.begin("drawing the effects", options.chains * draws);
        let (record, parameters) =
            Record::of(self.model, (&mut chains, draws), job, |(points, random), recorder| {
                let mut batch = self.batch();
                for first in (0..draws).step_by(LANES) {
                    let count = LANES.min(draws - first);
                    self.evaluate(&points[first * size..][..count * size], &mut batch, job)?;
                    self.draw(&mut batch, || Pack::from_fn(|_| random.sample(StandardNormal)));
                    for lane in 0..count {
                        let line = batch.line(self.model, lane);
                        recorder.add(&line, &batch.values[lane], |position| {
                            batch.effects.values[position].0[lane]
                        });
                    }
                    job.advance(count);
                }
                Ok(())
            })?;
        run.diagnoses = record.diagnose(&parameters, &run.diagnoses, job)?;
        if run.method != Method::Exact {
            run.fault = run.fault.or(Fault::of_chains(
                record.worst(&run.diagnoses),
                record.intercepts.len(),
                0,
            ));
        }
        Ok(Sampled { run: Run { draws: parameters, ..run }, record, is_marginal: true })
    }

    /// Of the whole joint density, with the effects' Normal constant.
    pub fn integral(&self, options: Options, job: &Job) -> Result<Integral> {
        let (fits, mut random) = (self.fits(job)?, stream(options.seed, options.chains + 1));
        let found = match self.places.len() {
            0 => Integral { log_value: self.with_gradient(&[], job)?.0, error: 0.0 },
            _ => {
                let run = self.run(&fits, Choice::Auto, options, job)?;
                bridge(self, &run.points, options.chains, &fits[0], &mut random, job)?
            }
        };
        Ok(Integral {
            log_value: found.log_value + self.model.rank() as f64 * LOG_ROOT_TWO_PI,
            ..found
        })
    }
}

impl Batch {
    pub fn line(&self, model: &Model<'_>, lane: usize) -> Vec<f64> {
        model.coefficients.line(&Vec::from_iter(self.coordinates.iter().map(|own| own.0[lane])))
    }
}

impl LogDensity for Marginal<'_> {
    fn dimension(&self) -> usize {
        self.places.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (mut batch, mut found, size) = (self.batch(), Vec::new(), self.dimension());
        for some in points.chunks(LANES * size) {
            found.extend(&self.evaluate(some, &mut batch, job)?[..some.len() / size]);
        }
        Ok(found)
    }

    /// By central differences, which fill the lanes that one point would leave idle.
    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let size = point.len();
        if size == 0 {
            return Ok((self.evaluate(point, &mut self.batch(), job)?[0], Vec::new()));
        }
        let mut points = point.repeat(2 * size + 1);
        for j in 0..size {
            points[2 * j * size + j] += STEP;
            points[(2 * j + 1) * size + j] -= STEP;
        }
        let values = self.at_each(&points, job)?;
        let gradient =
            Vec::from_iter(values.chunks_exact(2).map(|pair| (pair[0] - pair[1]) / (2.0 * STEP)));
        let is_finite = gradient.iter().all(|slope| slope.is_finite());
        Ok((if is_finite { values[2 * size] } else { f64::NEG_INFINITY }, gradient))
    }

    /// As an sd nears zero, the other variances level off.
    fn has_hidden_tails(&self) -> bool {
        true
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        let mut parameters = Vec::with_capacity(point.len());
        self.model.variances.report(&self.model.variances.at(point), &mut parameters);
        parameters
    }
}
