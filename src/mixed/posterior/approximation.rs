//! A quadratic that stands for the likelihood, so that the effects and coefficients are Normal.
//!
//! It only shapes the samplers' moves. The draws are of the exact posterior whatever it is.

use super::elimination::{Bordered, Elimination, Scales};
use super::likelihood::{Likelihood, OfRows, Point};
use super::model::{Model, State};
use super::quadratic::Quadratic;
use super::variances::Values;
use crate::error::{Error, Refusal, Result};
use crate::family::ordinal::thresholds;
use crate::mixed::GroupSums;
use crate::mixed::generalised::responses::row_loss;
use crate::numeric::sum;
use crate::runtime::Job;
use crate::statistics::accumulate;

const MAX_NEWTON_STEPS: usize = 50;

pub struct Approximation {
    pub system: Bordered,
    /// The quadratic that stands for the coefficients' priors.
    pub prior: Vec<f64>,
    /// The noise is the product of these powers of the auxiliaries, each over its own unit.
    pub powers: Vec<f64>,
    units: Vec<f64>,
}

/// Sums over some states. Their means make a better quadratic than any one state does.
#[derive(Clone)]
pub struct Sites {
    count: f64,
    /// For each row: its linear predictor, and its loss's slope and curvature.
    rows: Vec<[f64; 3]>,
    /// Of the coefficients' distances from their priors' centres.
    squares: Vec<f64>,
}

impl Sites {
    pub fn new(model: &Model<'_>) -> Self {
        let rows = if let Likelihood::Rows(own) = &model.likelihood { own.rows.count() } else { 0 };
        Self {
            count: 0.0,
            rows: vec![[0.0; 3]; rows],
            squares: vec![0.0; model.coefficients.centre.len()],
        }
    }

    pub fn add(&mut self, model: &Model<'_>, point: Point<'_>, job: &Job) -> Result<()> {
        self.count += 1.0;
        let gaps = model.coefficients.gaps(point.line);
        self.squares.iter_mut().zip(gaps).for_each(|(sum, gap)| *sum += gap * gap);
        let Likelihood::Rows(likelihood) = &model.likelihood else { return Ok(()) };
        likelihood.visit((point, None), &mut None, job, |part, predictor, terms| {
            for (row, sums) in self.rows[part.range.clone()].iter_mut().enumerate() {
                *sums = [
                    sums[0] + predictor[row],
                    sums[1] + terms.slope[row],
                    sums[2] + terms.curvature[row],
                ];
            }
        })
    }

    pub fn merge(mut self, other: &Self) -> Self {
        let theirs = other.rows.as_flattened().iter().chain(&other.squares);
        self.rows
            .as_flattened_mut()
            .iter_mut()
            .chain(&mut self.squares)
            .zip(theirs)
            .for_each(|(sum, more)| *sum += more);
        Self { count: self.count + other.count, ..self }
    }

    /// Where each row's mean is near its own response, as iterated least squares usually begins.
    fn at_responses(model: &Model<'_>, auxiliaries: &[f64]) -> Self {
        let mut sites = Self { count: 1.0, ..Self::new(model) };
        let Likelihood::Rows(OfRows { choice, parts, rows, .. }) = &model.likelihood else {
            return sites;
        };
        let (link, loss) = (choice.link(), row_loss(*choice, auxiliaries));
        let total = |of: &dyn Fn(usize) -> f64| {
            rows.counted().map(|row| rows.weight(row) * of(row)).sum::<f64>()
        };
        // A count may lie where its link is infinite, so it gains half a trial of a usual outcome.
        let share = if choice.declaration().support.has_ends() { 0.5 } else { 0.0 };
        let mean =
            (total(&|row| rows.y.get(row, 0)) + 0.5) / (total(&|row| rows.trials_of(row)) + 1.0);
        // A class is likeliest between its thresholds.
        let cuts = thresholds(auxiliaries);
        let ends = [&[cuts[0] - 1.0], &cuts[..], &[cuts[cuts.len() - 1] + 1.0]].concat();
        let middles = Vec::from_iter(ends.windows(2).map(|pair| 0.5 * (pair[0] + pair[1])));
        for part in parts {
            let (own, mut terms) = (&part.responses, part.responses.terms(auxiliaries.len()));
            let near = |(&y, &trials): (&f64, &f64)| match choice.classes {
                0 if choice.censored => (link.forward)(y + share * mean.min(1.0)),
                0 => (link.forward)((y + share * mean.min(1.0)) / (trials + share)),
                _ => middles[y as usize],
            };
            let predictor = Vec::from_iter(own.y.iter().zip(&own.trials).map(near));
            loss.write(own, &predictor, &mut terms);
            for (row, site) in sites.rows[part.range.clone()].iter_mut().enumerate() {
                *site = [predictor[row], terms.slope[row], terms.curvature[row]];
            }
        }
        sites
    }

    /// The rows' working responses and weights.
    pub fn working(&self, likelihood: &OfRows<'_>, unit: f64) -> [Vec<f64>; 2] {
        let rows = &likelihood.rows;
        let curvature: f64 = self.rows.iter().map(|site| site[2].max(0.0)).sum();
        let usual = curvature / rows.counted().map(|row| rows.weight(row)).sum::<f64>();
        let is_convex = row_loss(likelihood.choice, &likelihood.usual_auxiliaries()).is_convex();
        let working = |(row, &[predictor, slope, curvature]): (usize, &[f64; 3])| {
            // A loss that is flat or concave would give a row no weight, or less.
            let least = rows.weight(row) * usual * if is_convex { 1e-12 } else { 0.1 };
            let weight =
                curvature.max(least).max(1e-4 * slope.abs() / unit).max(1e-100 / unit / unit);
            match rows.weight(row) {
                0.0 => (0.0, 0.0),
                _ => (predictor / self.count - slope / weight, weight * unit * unit / self.count),
            }
        };
        <(Vec<f64>, Vec<f64>)>::from_iter(self.rows.iter().enumerate().map(working)).into()
    }
}

impl Approximation {
    /// From `sites`, which lie about `state`.
    pub fn new(model: &Model<'_>, sites: &Sites, state: &State, job: &Job) -> Result<Self> {
        let (order, coefficients) =
            (model.order.clone().ok_or(Refusal::TooCrossed)?, &model.coefficients);
        let gaps = Vec::from_iter(sites.squares.iter().map(|square| (square / sites.count).sqrt()));
        let prior = coefficients.prior_gram(&gaps);
        let likelihood = match &model.likelihood {
            Likelihood::Rows(likelihood) => likelihood,
            Likelihood::Sums(own) => {
                let system = Bordered::new(order, own.sums, own.quadratic.clone());
                return Ok(Self { system, prior, powers: vec![1.0], units: vec![own.unit] });
            }
        };
        let [y, weights] = sites.working(likelihood, coefficients.unit);
        let rows = likelihood.with(&y, &weights);
        let plain = coefficients
            .least_squares(&accumulate(&rows, coefficients.has_intercept, job)?.statistics, job)?;
        let sums = GroupSums::of(&rows, model.groups, job, |_, _| ())?;
        let system = Bordered::new(
            order,
            &sums,
            Quadratic::new(coefficients, (&plain, &sums), &model.positions),
        );
        let units = state.values.auxiliaries.clone();
        let power = |j: usize| noise_power(likelihood, state, j, job);
        Ok(Self {
            system,
            prior,
            powers: (0..units.len()).map(power).collect::<Result<_>>()?,
            units,
        })
    }

    /// About the mode of the effects and the unbounded coefficients, to which it moves `state`.
    /// Unless the state `is_near`, it begins from the responses.
    pub fn at_mode(model: &Model<'_>, state: &mut State, is_near: bool, job: &Job) -> Result<Self> {
        let (mut elimination, mut scores) = (Elimination::new(), model.scores());
        let mut here = f64::NEG_INFINITY;
        if is_near {
            here = model.log_density(state, &mut scores, job)?;
        }
        for step in 0.. {
            let (is_first, mut sites) = (here == f64::NEG_INFINITY, Sites::new(model));
            match is_first {
                true => sites = Sites::at_responses(model, &state.values.auxiliaries),
                false => sites.add(model, state.point(), job)?,
            }
            let own = Self::new(model, &sites, state, job)?;
            let scales = own.scales(&state.values);
            elimination.run(&own.system, &scales, &own.prior, job)?;
            let (mut target, unbounded) = (state.clone(), model.coefficients.unbounded);
            if is_first {
                target.coordinates.fill(0.0);
                elimination.place_coefficients(&mut target.coordinates, model.rank());
                target.variables[..model.rank()]
                    .copy_from_slice(&model.coefficients.within_bounds(&target.coordinates));
                model.apply(&mut target);
            }
            target.coordinates[..unbounded].fill(0.0);
            target.effects.normals.fill(0.0);
            own.place(model, (&elimination, &scales), &mut target);
            let mut there = model.log_density(&target, &mut scores, job)?;
            for _ in (0..40).take_while(|_| !is_first) {
                if there >= here - 1e-3 {
                    break;
                }
                move_halfway(model, &mut target, state);
                there = model.log_density(&target, &mut scores, job)?;
            }
            if there == f64::NEG_INFINITY {
                break;
            }
            let gain = there - std::mem::replace(&mut here, there);
            *state = target;
            if gain < 0.5 || step == MAX_NEWTON_STEPS {
                return Ok(own);
            }
        }
        Err(Error::NotFinite)
    }

    /// Sets the unbounded coefficients and the effects, from the standard Normals that stand in
    /// their coordinates and in `normals`. It returns the logarithm of the Jacobian.
    pub fn place(
        &self,
        model: &Model<'_>,
        (elimination, scales): (&Elimination<f64>, &Scales<f64>),
        state: &mut State,
    ) -> f64 {
        let unbounded = model.coefficients.unbounded;
        elimination.place_coefficients(&mut state.coordinates, unbounded);
        state.variables[..unbounded].copy_from_slice(&state.coordinates[..unbounded]);
        model.coefficients.apply(
            &state.variables[..model.rank()],
            &mut state.coordinates,
            &mut state.line,
        );
        elimination.condition(&self.system, &state.coordinates, &mut state.effects);
        elimination.place(&self.system, scales, &mut state.effects);
        elimination.log_volume + elimination.log_volume_of(unbounded, model.rank() + 1)
    }

    pub fn scales(&self, values: &Values) -> Scales<f64> {
        let mut scales = Scales { relative: values.factors.clone(), noise: 1.0 };
        self.write_scales(values, &mut scales);
        scales
    }

    pub fn write_scales(&self, values: &Values, scales: &mut Scales<f64>) {
        let each = values.auxiliaries.iter().zip(&self.units).zip(&self.powers);
        scales.noise = each.map(|((value, unit), &power)| (value / unit).powf(power)).product();
        for (relative, factor) in scales.relative.iter_mut().zip(&values.factors) {
            relative.iter_mut().zip(factor).for_each(|(to, entry)| *to = entry / scales.noise);
        }
    }
}

fn move_halfway(model: &Model<'_>, state: &mut State, other: &State) {
    let (own, theirs) = (&mut state.effects, &other.effects);
    for (values, others) in [
        (&mut state.variables, &other.variables),
        (&mut own.spherical, &theirs.spherical),
        (&mut own.values, &theirs.values),
    ] {
        values.iter_mut().zip(others).for_each(|(value, other)| *value = 0.5 * (*value + other));
    }
    model.apply(state);
}

/// The power of an auxiliary to which the working responses' noise is about proportional.
fn noise_power(likelihood: &OfRows<'_>, state: &State, index: usize, job: &Job) -> Result<f64> {
    const STEP: f64 = 0.2;
    if likelihood.choice.auxiliaries()[index].is_scale {
        return Ok(1.0);
    }
    let mut totals = [0.0; 2];
    for (total, step) in totals.iter_mut().zip([-STEP, STEP]) {
        let mut auxiliaries = state.values.auxiliaries.clone();
        auxiliaries[index] *= step.exp();
        let point = Point { auxiliaries: &auxiliaries, ..state.point() };
        likelihood.visit((point, None), &mut None, job, |part, _, terms| {
            *total += sum(&terms.curvature[..part.range.len()])
        })?;
    }
    let power = (totals[0] / totals[1]).ln() / (4.0 * STEP);
    Ok(if power.is_finite() { power.clamp(-1.0, 1.0) } else { 0.0 })
}
