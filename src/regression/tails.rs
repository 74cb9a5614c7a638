//! Tails that draws cannot reveal: a posterior that is improper, or that has no mean or variance.
//!
//! A finite sample always has moments, so these are worked out from the priors and the data.

use super::separation::{NEGLIGIBLE, by_size};
use super::{Query, Regression, Source, StandardisedModel};
use crate::error::{Refusal, Result};
use crate::family::UpperTail;
use crate::layout::LinearPredictor;
use crate::model::Joint;
use crate::numeric::{difference, dot};
use crate::optimize::Status;

/// Student priors up to this freedom have tails that a sampler needs help with.
const HEAVY_DF: f64 = 5.0;
/// How many of the columns that separate the most are tried alone, and in pairs.
const MAX_SINGLES: usize = 20;
const MAX_PAIRED: usize = 5;
/// A dependence holds at a point if it misses by less than this share of its terms.
const DEPENDENCE_TOLERANCE: f64 = 1e-7;

/// For each of a model's parameters, with the intercept at zero.
pub struct Tails {
    /// The marginal density falls as this power. Up to 2 it has no mean, and up to 3 no variance.
    pub powers: Vec<f64>,
    /// The side of that tail, or zero for both.
    pub signs: Vec<f64>,
    /// The parameters that the sampler should draw in.
    pub heavy: Vec<usize>,
}

impl Tails {
    fn lower(&mut self, j: usize, power: f64, sign: f64) {
        if self.powers[j] > 2.0 {
            self.signs[j] = sign;
        } else if power <= 2.0 && self.signs[j] != sign {
            self.signs[j] = 0.0;
        }
        self.powers[j] = self.powers[j].min(power);
    }

    /// Records a tail in the direction of `moves`.
    fn lower_along(&mut self, moves: &[f64], power: f64, two_sided: bool) {
        for (j, moved) in moves.iter().enumerate().filter(|(_, moved)| **moved != 0.0) {
            self.lower(j, power, if two_sided { 0.0 } else { moved.signum() });
        }
    }
}

struct Finder<'a> {
    regression: Regression<'a>,
    model: &'a StandardisedModel,
    /// The first.
    linear: LinearPredictor,
    /// The intercept and coefficients that have improper priors.
    flat: Vec<usize>,
    /// How far a unit of each of them moves the linear predictor.
    spreads: Vec<f64>,
    tails: Tails,
}

impl Regression<'_> {
    /// It fails if the posterior is improper.
    pub(super) fn tails(&self, model: &StandardisedModel) -> Result<Tails> {
        let layout = model.layout();
        let tails = Tails {
            powers: vec![f64::INFINITY; layout.size()],
            signs: vec![0.0; layout.size()],
            heavy: Vec::new(),
        };
        if let Joint::Conjugate { .. } = model.joint {
            return Ok(tails);
        }
        let prior = |j: usize| model.parameters[j].prior;
        self.refuse_one_side()?;
        let is_bounded = |j: usize| j == 0 && matches!(model.joint, Joint::Thresholds { .. });
        let flat =
            Vec::from_iter(layout.linear().filter(|&j| !prior(j).is_proper() && !is_bounded(j)));
        let spreads = layout.repeat(1.0, &self.spreads_about(&model.origin));
        let max_df = HEAVY_DF.max(flat.len() as f64 + 2.0);
        let mut finder =
            Finder { regression: *self, model, linear: self.linear(), flat, spreads, tails };
        // The parameters whose priors have heavy tails that the data may bound, and their freedom.
        let mut freedom = Vec::new();
        for j in layout.linear().filter(|&j| prior(j).is_proper()) {
            let df = prior(j).tail_power() - 1.0;
            let may_be_free =
                df <= HEAVY_DF && (!finder.flat.is_empty() || finder.spreads[j] == 0.0);
            if let Some(moves) = if may_be_free { finder.ridge(j)? } else { None } {
                finder.tails.lower_along(&moves, df + 1.0, prior(j).low < 0.0);
                let carried = finder
                    .flat
                    .iter()
                    .filter(|&&k| moves[k] != 0.0 || k == layout.holding(j).intercept());
                finder.tails.heavy.extend(std::iter::once(&j).chain(carried));
            } else if df <= max_df {
                freedom.push((j, df));
            }
        }
        if self.kind().can_separate() {
            finder.separation_tails(&freedom)?;
        }
        finder.auxiliary_tails()?;
        Ok(finder.tails)
    }
}

impl Finder<'_> {
    /// A direction in which parameter `j` and flat ones move and no row's fit does, if there is one.
    /// The data then leave that parameter with its prior.
    fn ridge(&self, j: usize) -> Result<Option<Vec<f64>>> {
        let (regression, layout, origin) =
            (self.regression, self.model.layout(), &self.model.origin);
        let is_free = |k: usize| k == j || self.flat.contains(&k);
        let linear = layout.holding(j);
        let columns =
            Vec::from_iter(linear.coefficients().filter(|&k| is_free(k)).map(|k| linear.column(k)));
        let centre = regression.predictor_centres();
        let (spreads, gaps) = (regression.spreads_about(&centre), difference(origin, &centre));
        let mut ridges = Vec::new();
        for dependence in regression.regress(&columns)?.dependencies.row_iter() {
            let mut coefficients = vec![0.0; layout.columns()];
            columns
                .iter()
                .zip(dependence.iter())
                .for_each(|(&column, &coefficient)| coefficients[column] = coefficient);
            let rounding = |k: usize| {
                coefficients[k].abs()
                    * (DEPENDENCE_TOLERANCE * (gaps[k].abs() + spreads[k])
                        + 8.0 * f64::EPSILON * centre[k].abs())
            };
            let at_origin = dot(&coefficients, &gaps);
            let is_zero = at_origin.abs() <= (0..layout.columns()).map(rounding).sum();
            let mut ridge = vec![0.0; layout.linear().len()];
            ridge[linear.intercept()] = if is_zero { 0.0 } else { at_origin };
            ridge[linear.coefficients()].copy_from_slice(&coefficients);
            ridges.push(ridge);
        }
        // Under a proper prior the intercept stays, so one dependence is spent on holding it.
        let first = ridges.iter().position(|ridge| ridge[linear.intercept()] != 0.0);
        if let Some(first) = first.filter(|_| !is_free(linear.intercept())) {
            let spent = ridges.remove(first);
            for ridge in &mut ridges {
                let share = ridge[linear.intercept()] / spent[linear.intercept()];
                ridge.iter_mut().zip(&spent).for_each(|(moved, spent)| *moved -= share * spent);
            }
        }
        let sizes: Vec<f64> =
            spreads.iter().map(|&spread| if spread > 0.0 { spread } else { 1.0 }).collect();
        Ok(ridges.first().map(|ridge| {
            let moves: Vec<f64> = ridge.iter().map(|moved| moved * ridge[j].signum()).collect();
            self.as_named(&moves, &layout.repeat(1.0, &sizes))
        }))
    }

    /// A direction with the intercept at zero, and with zeros for negligible moves.
    fn as_named(&self, step: &[f64], spreads: &[f64]) -> Vec<f64> {
        let size = |(step, spread): (&f64, &f64)| step.abs() * spread;
        let largest = step.iter().zip(spreads).map(size).fold(0.0, f64::max);
        let kept =
            |pair: (&f64, &f64)| if size(pair) >= NEGLIGIBLE * largest { *pair.0 } else { 0.0 };
        let mut moves: Vec<f64> = step.iter().zip(spreads).map(kept).collect();
        for linear in self.model.layout().linear_predictors() {
            let terms = self.model.origin.iter().zip(&moves[linear.coefficients()]);
            let terms = Vec::from_iter(
                terms.map(|(origin, moved)| -origin * moved).chain([moves[linear.intercept()]]),
            );
            let (total, scale) = (
                terms.iter().sum::<f64>(),
                terms.iter().fold(largest, |most, term| term.abs().max(most)),
            );
            moves[linear.intercept()] = if total.abs() > NEGLIGIBLE * scale { total } else { 0.0 };
        }
        moves
    }

    /// Along a separating direction the likelihood levels off, which leaves the priors' own tails
    /// (Ghosh, Li and Mitra, 2018). Under complete separation, those directions fill a cone.
    fn separation_tails(&mut self, freedom: &[(usize, f64)]) -> Result<()> {
        let (regression, model, flat) = (self.regression, self.model, self.flat.clone());
        let freeing = |chosen: &[(usize, f64)]| {
            let free: Vec<usize> =
                flat.iter().copied().chain(chosen.iter().map(|&(j, _)| j)).collect();
            regression.on_parameters(model, &free)
        };
        if !flat.is_empty() {
            regression.refuse_separation(&freeing(&[])?)?;
        }
        if freedom.is_empty() {
            return Ok(());
        }
        let found = freeing(freedom)?;
        let Status::Unbounded { complete } = found.status else { return Ok(()) };
        let sizes: Vec<f64> = found
            .step
            .iter()
            .zip(&self.spreads)
            .map(|(step, spread)| step.abs() * spread)
            .collect();
        let least = NEGLIGIBLE * sizes.iter().copied().fold(0.0, f64::max);
        let with_freedom =
            |j: usize| freedom.iter().find(|one| one.0 == j && sizes[j] > least).copied();
        let movers: Vec<(usize, f64)> =
            by_size(&sizes).into_iter().filter_map(with_freedom).collect();
        self.tails.heavy.extend(movers.iter().map(|&(j, _)| j));
        self.tails.heavy.extend(flat.iter().filter(|&&j| complete || sizes[j] > least));

        let mut sets: Vec<Vec<(usize, f64)>> =
            movers.iter().take(MAX_SINGLES).map(|&one| vec![one]).collect();
        let paired = &movers[..movers.len().min(MAX_PAIRED)];
        for (k, &first) in paired.iter().enumerate() {
            sets.extend(paired[k + 1..].iter().map(|&second| vec![first, second]));
        }
        for chosen in sets {
            let total: f64 = chosen.iter().map(|(_, df)| df).sum();
            if total - flat.len() as f64 > 2.0 {
                continue;
            }
            let found = freeing(&chosen)?;
            let Status::Unbounded { complete } = found.status else { continue };
            // A half prior rules out one side.
            if chosen
                .iter()
                .any(|&(j, _)| found.step[j] < 0.0 && model.parameters[j].prior.low >= 0.0)
            {
                continue;
            }
            let power =
                total + if complete { 1.0 - flat.len() as f64 } else { chosen.len() as f64 };
            if power <= 1.0 {
                let parameters = chosen.iter().map(|&(j, _)| j).collect();
                return Err(Refusal::ImproperBySeparation { parameters }.into());
            }
            let moves = self.as_named(&found.step, &self.spreads);
            self.tails.lower_along(&moves, power, false);
            for &j in flat.iter().filter(|&&j| complete && moves[j] == 0.0) {
                self.tails.lower(j, power, 0.0);
            }
        }
        Ok(())
    }

    /// A flat coefficient can give up the few rows that it touches as outliers of known `df`.
    fn outlier_tails(&mut self, df: f64) -> Result<()> {
        let is_alone = |j: usize| {
            self.flat.contains(&self.linear.intercept())
                || self.model.origin[self.linear.column(j)] == 0.0
        };
        let free: Vec<usize> =
            self.linear.coefficients().filter(|&j| self.flat.contains(&j) && is_alone(j)).collect();
        if free.is_empty() {
            return Ok(());
        }
        let touched = self
            .regression
            .ask(&Query::NonZero(free.iter().map(|&j| self.linear.column(j)).collect()))?;
        for (j, power) in free.into_iter().zip(touched.iter().map(|weight| (df + 1.0) * weight)) {
            self.tails.lower(j, power, 0.0);
            if power <= HEAVY_DF + 1.0 {
                self.tails.heavy.push(j);
            }
        }
        Ok(())
    }

    /// Rows make a large value less likely, and each flat coefficient takes one row's say away.
    fn auxiliary_tails(&mut self) -> Result<()> {
        let regression = self.regression;
        for (j, auxiliary) in self.model.layout().declared() {
            let (prior, flat) = (self.model.parameters[j].prior, self.flat.len());
            if prior.is_known() && auxiliary.upper_tail == UpperTail::Level {
                self.outlier_tails(prior.low)?;
            }
            let [_, high] = auxiliary.range();
            if high.is_finite()
                || prior.tail_power() > 3.0
                || auxiliary.upper_tail == UpperTail::Gap
            {
                continue;
            }
            let power = prior.tail_power()
                + match auxiliary.upper_tail {
                    UpperTail::Rows if matches!(regression.source, Source::Absent) => {
                        regression.rows() - flat as f64
                    }
                    // A tail's probability does not fall to zero as the noise grows.
                    UpperTail::Rows if regression.choice().censored => {
                        regression.weight()
                            - regression.ask(&Query::Censored)?.iter().sum::<f64>()
                            - flat as f64
                    }
                    UpperTail::Rows => regression.weight() - flat as f64,
                    UpperTail::PositiveRows => regression.ask(&Query::Outcomes)?[0] - flat as f64,
                    UpperTail::Exponential if regression.rows() > regression.rank() => continue,
                    _ => 0.0,
                };
            if power <= 1.0 {
                let is_level = auxiliary.upper_tail == UpperTail::Level;
                return Err(
                    Refusal::ImproperAuxiliary { name: auxiliary.name, flat, is_level }.into()
                );
            }
            (self.tails.powers[j], self.tails.signs[j]) = (power, 1.0);
            for &k in self.flat.iter().filter(|_| auxiliary.is_scale) {
                self.tails.lower(k, power, 0.0);
            }
        }
        Ok(())
    }
}
