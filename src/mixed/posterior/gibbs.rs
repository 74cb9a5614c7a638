//! Collapsed Gibbs sampling, for a Gaussian model whose groups are too crossed to factorise often.
//!
//! A block is some groups that are cheap together. Given the other groups' effects, its variances
//! move with its effects and all the coefficients integrated out, and then those are drawn exactly.
//! The coefficients must be in every block, or the chain would crawl (Papaspiliopoulos, Roberts
//! and Zanella, 2020).

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Sampled;
use super::elimination::{Bordered, Order};
use super::likelihood::OfSums;
use super::marginal::{Batch, Marginal};
use super::mode::dominant_modes;
use super::model::Model;
use super::number::LANES;
use super::quadratic::Quadratic;
use super::record::Recorder;
use super::supervisor::{Kernel, supervise};
use crate::density::Whitening;
use crate::diagnostics::Weights;
use crate::error::{Error, Refusal, Result};
use crate::mcmc::{Method, Options, Tally};
use crate::mixed::{GroupSums, Pair, pairs_of};
use crate::numeric::{dot, norm};
use crate::runtime::{Job, Random, standard_normals, stream};

const WARM_UP: usize = 60;
/// Sweeps that move the variances to their conditional modes, before any chain starts.
const CLIMBS: usize = 4;
/// An autoregressive step keeps this share of its distance from the fit's centre, and leaves a
/// Gaussian unchanged that is so much wider than the fit.
const AUTOCORRELATION: f64 = 0.5;
const WIDENING: f64 = 1.4;

pub struct Gibbs<'a> {
    model: &'a Model<'a>,
    likelihood: &'a OfSums<'a>,
    prior: &'a [f64],
    blocks: Vec<Block>,
}

struct Block {
    groups: Vec<usize>,
    /// Of its variables among all the variances'.
    places: Vec<usize>,
    /// For each of its effects, that effect's position in the model.
    positions: Vec<usize>,
    system: Bordered,
    /// Of its variables, given the other groups.
    fit: Whitening,
}

pub struct Chain {
    random: Random,
    variables: Vec<f64>,
    line: Vec<f64>,
    effects: Vec<f64>,
    products: Vec<f64>,
    /// For each block.
    systems: Vec<Bordered>,
    batches: Vec<Option<Batch>>,
}

/// The products among some groups alone.
fn among(sums: &GroupSums, groups: &[usize]) -> GroupSums {
    let pair = |own: [usize; 2]| {
        let found = sums.pairs.iter().find(|pair| pair.groups == own.map(|f| groups[f]));
        Pair { groups: own, ..found.expect("the groups are in order").clone() }
    };
    let own = groups.iter().map(|&f| sums.groups[f].clone()).collect();
    GroupSums {
        shift: sums.shift.clone(),
        groups: own,
        pairs: pairs_of(groups.len()).map(pair).collect(),
    }
}

impl Block {
    /// None if an elimination would cost more than `budget`.
    fn new(
        model: &Model<'_>,
        likelihood: &OfSums<'_>,
        groups: Vec<usize>,
        budget: usize,
        job: &Job,
    ) -> Result<Option<Self>> {
        let (sums, whole) = (among(likelihood.sums, &groups), &likelihood.quadratic);
        let order = match Order::of(&sums, job) {
            Ok(order) if order.cost(whole.width) <= budget => order,
            Ok(_) | Err(Error::Refused(Refusal::TooCrossed)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let (mut positions, variances) = (vec![0; order.pattern.size], &model.variances);
        let mut places = Vec::from_iter(0..variances.groups[0].variables.start);
        for (&f, own) in groups.iter().zip(&order.pattern.positions) {
            places.extend(variances.groups[f].variables.clone());
            for (&own, &theirs) in own.iter().zip(&model.positions[f]) {
                (0..variances.groups[f].k)
                    .for_each(|a| positions[own as usize + a] = theirs as usize + a);
            }
        }
        let rows =
            positions.iter().flat_map(|&at| &whole.border[at * whole.width..][..whole.width]);
        let quadratic = Quadratic {
            width: whole.width,
            border: rows.copied().collect(),
            gram: whole.gram.clone(),
        };
        let (system, fit) = (
            Bordered::new(Arc::new(order), &sums, quadratic),
            Whitening::diagonal(Vec::new(), &[]),
        );
        Ok(Some(Self { groups, places, positions, system, fit }))
    }
}

impl<'a> Gibbs<'a> {
    /// Each block is a group that no other has, with all the groups that it can afford beside it.
    pub fn new(
        model: &'a Model<'a>,
        likelihood: &'a OfSums<'a>,
        prior: &'a [f64],
        job: &Job,
    ) -> Result<Self> {
        let mut by_size = Vec::from_iter(0..model.positions.len());
        by_size.sort_by_key(|&f| std::cmp::Reverse(model.positions[f].len()));
        let mut blocks: Vec<Block> = Vec::new();
        for &first in &by_size {
            if blocks.iter().any(|block| block.groups.contains(&first)) {
                continue;
            }
            let mut block = Block::new(model, likelihood, vec![first], usize::MAX, job)?
                .ok_or(Refusal::TooCrossed)?;
            let budget =
                2 * block.system.order.cost(likelihood.quadratic.width) + likelihood.cost() / 2;
            for &other in by_size.iter().filter(|&&other| other != first) {
                let mut groups = [&block.groups[..], &[other]].concat();
                groups.sort_unstable();
                block = Block::new(model, likelihood, groups, budget, job)?.unwrap_or(block);
            }
            blocks.push(block);
        }
        Ok(Self { model, likelihood, prior, blocks })
    }

    fn chain(&self, variables: Vec<f64>, effects: Vec<f64>, random: Random) -> Chain {
        let systems = self.blocks.iter().map(|block| block.system.clone()).collect();
        let batches = self.blocks.iter().map(|_| None).collect();
        Chain {
            random,
            variables,
            line: Vec::new(),
            products: effects.clone(),
            effects,
            systems,
            batches,
        }
    }

    /// Takes the other groups' effects from the block's response.
    fn condition(&self, index: usize, chain: &mut Chain) {
        let (block, own) = (&self.blocks[index], &mut chain.systems[index].quadratic);
        let (whole, width) = (&block.system.quadratic, own.width);
        block.positions.iter().for_each(|&position| chain.effects[position] = 0.0);
        let with_fixed =
            self.likelihood.products(&chain.effects, &block.groups, &mut chain.products);
        for (row, &position) in block.positions.iter().enumerate() {
            let last = (row + 1) * width - 1;
            own.border[last] = whole.border[last] - chain.products[position];
        }
        let start = (width - 1) * width;
        (0..width).for_each(|j| own.gram[start + j] = whole.gram[start + j] - with_fixed[j]);
        own.gram[width * width - 1] += dot(&chain.effects, &chain.products) - with_fixed[width - 1];
    }

    fn marginal<'b>(&'b self, index: usize, system: &'b Bordered, all: &'b [f64]) -> Marginal<'b> {
        let (Self { model, likelihood, prior, .. }, Block { groups, places, .. }) =
            (self, &self.blocks[index]);
        Marginal { model, likelihood, system, prior, groups, places, all }
    }

    /// Chooses among the chain's point and others about a common centre, which treats them all alike
    /// (Tjelmeland, 2004). It says whether the point moved.
    fn update(&self, index: usize, chain: &mut Chain, job: &Job) -> Result<bool> {
        let Chain { random, variables, line, effects, systems, batches, .. } = chain;
        let (block, marginal) =
            (&self.blocks[index], self.marginal(index, &systems[index], variables));
        let (size, batch) =
            (block.places.len(), batches[index].get_or_insert_with(|| marginal.batch()));
        let mut points = Vec::from_iter(block.places.iter().map(|&place| variables[place]));
        // Half the steps are autoregressive. The others are a random walk, which reaches any tail.
        let is_autoregressive = random.random();
        let (kept, scale) = if is_autoregressive {
            (AUTOCORRELATION, WIDENING * (1.0 - AUTOCORRELATION * AUTOCORRELATION).sqrt())
        } else {
            (1.0, 1.6 / (size as f64).sqrt())
        };
        let mut near = |from: &[f64]| {
            let mut z = standard_normals(size, scale, random);
            z.iter_mut().zip(from).for_each(|(own, from)| *own += kept * from);
            z
        };
        let centre = near(&block.fit.locate(&points));
        (1..LANES).for_each(|_| points.extend(block.fit.place(&near(&centre))));
        let mut logs = marginal.evaluate(&points, batch, job)?;
        for (log, point) in
            logs.iter_mut().zip(points.chunks(size.max(1))).filter(|_| is_autoregressive)
        {
            *log += 0.5 * (norm(block.fit.locate(point)) / WIDENING).powi(2);
        }
        let weights = Weights::from_logs(&logs).values;
        let lane = random.sample(
            rand::distr::weighted::WeightedIndex::new(weights).map_err(|_| Error::NotFinite)?,
        );
        marginal.draw(batch, || random.sample::<f64, _>(StandardNormal).into());
        block
            .places
            .iter()
            .zip(&points[lane * size..])
            .for_each(|(&place, &value)| variables[place] = value);
        block
            .positions
            .iter()
            .zip(&batch.effects.values)
            .for_each(|(&position, own)| effects[position] = own.0[lane]);
        *line = batch.line(self.model, lane);
        Ok(lane > 0)
    }

    pub fn sample(mut self, options: Options, job: &Job) -> Result<Sampled> {
        let (model, random) = (self.model, stream(options.seed, 0));
        super::record::stride(model, options.chains, options.draws)?;
        let starts = model.variances.starts(&model.auxiliaries, 0.5);
        let mut first = self.chain(starts[0].clone(), vec![0.0; model.size()], random);
        job.begin("finding the mode", 0);
        for index in (0..CLIMBS).flat_map(|_| 0..first.systems.len()).collect::<Vec<_>>() {
            self.condition(index, &mut first);
            let places = self.blocks[index].places.clone();
            let marginal = self.marginal(index, &first.systems[index], &first.variables);
            let searches = starts[1..].iter().chain([&first.variables]).map(|start| {
                marginal.fit_near(&Vec::from_iter(places.iter().map(|&place| start[place])), job)
            });
            let (fit, _) =
                dominant_modes(searches, |(fit, height)| (fit, height + fit.log_volume()))?
                    .swap_remove(0);
            places
                .iter()
                .zip(fit.centre())
                .for_each(|(&place, &value)| first.variables[place] = value);
            self.blocks[index].fit = fit;
            self.update(index, &mut first, job)?;
        }
        let chain = |index: usize| {
            self.chain(
                first.variables.clone(),
                first.effects.clone(),
                stream(options.seed, 1 + index),
            )
        };
        let mut chains = Vec::from_iter((0..options.chains).map(chain));
        job.begin("warming up", chains.len() * WARM_UP);
        job.each(&mut chains, |_, chain| {
            (0..WARM_UP).try_for_each(|_| self.step(chain, job).map(|_| job.advance(1)))
        })?;
        model.check_noise(&model.variances.at(&chains[0].variables))?;
        supervise(&self, &mut chains, options, job)
    }
}

impl Kernel for Gibbs<'_> {
    type Chain = Chain;
    const METHOD: Method = Method::Gibbs;

    fn model(&self) -> &Model<'_> {
        self.model
    }

    fn step(&self, chain: &mut Chain, job: &Job) -> Result<(Tally, bool)> {
        let (count, mut moves) = (self.blocks.len(), 0.0);
        for index in 0..count {
            self.condition(index, chain);
            moves += f64::from(self.update(index, chain, job)?);
        }
        Ok((Tally { steps: 1, accepted: moves / count as f64, evaluations: count * LANES }, false))
    }

    fn record(&self, chain: &Chain, recorder: &mut Recorder<'_>) {
        recorder.add(&chain.line, &self.model.variances.at(&chain.variables), |position| {
            chain.effects[position]
        });
    }
}
