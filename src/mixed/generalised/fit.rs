//! Chooses an approximation that can be trusted, maximises it, and reports the estimate.

use faer::Mat;

use super::Generalised;
use crate::error::{Error, Result};
use crate::family::{Given, WIDTH, component};
use crate::link::Range;
use crate::mixed::search::{
    Criterion, Evaluation, Metric, Minimum, Status, TOLERANCE, Wanted, axes, curvature, minimise,
};
use crate::mixed::{Estimate, Method, Report};
use crate::numeric::{difference, dot};
use crate::runtime::Job;

/// Laplace's estimate stands if a better approximation would move it by fewer standard errors. That
/// is judged by one Newton step, so it leaves room below a half.
const MAX_LAPLACE_ERROR: f64 = 0.4;
/// Beyond this, it is no start for a better one either.
const FAR_OFF: f64 = 5.0;
/// The most that the finest rule may differ from the one before, in standard errors. It has twice the
/// nodes, so its own error is less than that.
const MAX_RULE_ERROR: f64 = 0.5;
/// What the correction of expectation propagation itself leaves out is a fraction of it. Up to this
/// many standard errors, that is under a half.
const MAX_CORRECTION: f64 = 5.0;
/// Nodes in one dimension, and in each of two.
const RULES: [&[usize]; 2] = [&[5, 9, 15, 25, 45, 85, 165], &[5, 9, 15, 25, 45, 85]];

impl Generalised<'_> {
    /// From the fit without groups. With `is_checked`, Laplace's approximation is not taken on trust.
    pub fn fit(
        mut self,
        coefficients: &[f64],
        auxiliaries: &[f64],
        is_checked: bool,
        job: &Job,
    ) -> Result<Report> {
        let model = self.working.model.clone();
        let start = |variance: f64| {
            model.point(coefficients, auxiliaries, &model.terms.spherical(variance))
        };
        let inflated = model.terms.inflated_starts(&self.working.sums, model.fixed);
        let is_convex = model.loss(&start(0.0)).is_convex();
        let columns = match model.terms.widths[..] {
            [width @ (1 | 2)] if is_checked => Some(width),
            _ => None,
        };
        job.begin("estimating the variances", 0);
        let better = if columns.is_some() { Method::Quadrature } else { Method::Propagation };
        let rules = RULES[columns.map_or(0, |width| width - 1)];
        // Where the loss can be concave, the determinant can vanish and give a false maximum.
        if is_checked && !is_convex {
            self.method = better(rules[if columns.is_some() { 2 } else { 3 }]);
        }
        let tolerance =
            if columns.is_some() || self.method != Method::Laplace { 0.1 } else { TOLERANCE };
        let mut best = minimise(&mut self, &start(0.5), tolerance, job)?;
        let is_doubtful = best.status != Status::Converged
            || model.terms.space.deficiency(model.variances(&best.point)) > 0;
        // Effects that cancel may show only beside auxiliaries that suit a fit with groups.
        let before_variances = best.point[..model.auxiliaries().end].to_vec();
        let inflated = inflated
            .iter()
            .map(|&own| [&before_variances[..], &model.terms.spherical(own)].concat());
        for start in is_doubtful.then(|| start(4.0)).into_iter().chain(inflated) {
            let mut other = self.clone();
            match minimise(&mut other, &start, tolerance, job) {
                Ok(found) if found.improves_on(&best) => (best, self) = (found, other),
                Ok(_) | Err(Error::NotFinite) => {}
                Err(error) => return Err(error),
            }
        }

        let mut laplace_error = None;
        if is_checked && columns.is_none() && is_convex {
            let (error, value) = self.error_of_laplace(&best, job)?;
            laplace_error = Some(error);
            if error < MAX_LAPLACE_ERROR && best.status == Status::Converged {
                return self.report(&best, value, laplace_error, job);
            } else if error > FAR_OFF {
                let mut other = Self { method: better(rules[3]), ..self.clone() };
                other.working.value = f64::NAN;
                match minimise(&mut other, &start(0.5), 0.1, job) {
                    Ok(found) => (best, self) = (found, other),
                    Err(Error::NotFinite) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        if is_checked {
            best = self.refine(best, better, rules, job)?;
        }
        if matches!(self.method, Method::Propagation(_)) {
            best = self.correct(best, job)?;
        }
        self.report(&best, best.value, laplace_error, job)
    }

    /// How far expectation propagation would move the estimate, and its criterion there.
    fn error_of_laplace(&self, best: &Minimum, job: &Job) -> Result<(f64, f64)> {
        job.begin("checking Laplace's approximation", 0);
        let widest = self.working.blocks.iter().flat_map(|block| &block.variance);
        let widest = widest.fold(0.0, |most: f64, &variance| most.max(variance));
        let nodes = RULES[0][[0.3, 1.0, 3.0].iter().filter(|&&bound| widest > bound).count()];
        let mut other = Self { method: Method::Propagation(nodes), ..self.clone() };
        let wanted = Wanted { information: false, error: 0.05 };
        let Some(found) = other.evaluate(&best.point, wanted, job)? else {
            return Ok((f64::INFINITY, f64::NAN));
        };
        let (_, length) = best.metric.step(self.space(), &best.point, &found.gradient);
        Ok((length, found.value - 0.5 * length * length))
    }

    /// Moves from the estimate of expectation propagation, by the slope of what that leaves out.
    fn correct(&mut self, mut best: Minimum, job: &Job) -> Result<Minimum> {
        job.begin("correcting the likelihood", 0);
        let uncorrected = best.point.clone();
        // The slope holds for about a standard error.
        for _ in 0..=MAX_CORRECTION as usize {
            if best.status != Status::Converged {
                return Ok(best);
            }
            let Some(correction) =
                self.linearised_correction((&best.point, &best.gradient, &best.metric), job)?
            else {
                break;
            };
            self.correction = Some(correction);
            let found = minimise(self, &best.point, 1e-3, job)?;
            let [moved, total] = [&best.point, &uncorrected]
                .map(|from| found.metric.length(&difference(&found.point, from)));
            best = Minimum { history: best.history, ..found };
            if total > MAX_CORRECTION {
                break;
            } else if moved < 1.0 {
                return Ok(best);
            }
        }
        Ok(Minimum { status: Status::Inexact, ..best })
    }

    /// The tangent plane of what expectation propagation leaves out, as a constant and a gradient.
    fn linearised_correction(
        &mut self,
        (point, gradient, metric): (&[f64], &[f64], &Metric),
        job: &Job,
    ) -> Result<Option<(f64, Vec<f64>)>> {
        let (model, wanted) =
            (self.working.model.clone(), Wanted { information: false, error: 1e-4 });
        let Method::Propagation(nodes) = self.method else { return Ok(None) };
        self.correction = None;
        let mut at = |point: &[f64]| {
            let loss = model.loss(point);
            let Some(found) = self.evaluate(point, wanted, job)? else { return Ok(None) };
            self.working.correction(&*loss, nodes, job).map(|log| Some((found, -log)))
        };
        let Some((here, own)) = at(point)? else { return Ok(None) };
        let mut slopes = vec![0.0; point.len()];
        for axis in axes(&model.space, point, gradient, metric, 0.1).0 {
            let moved = axis.moved(&model.space, point, 1.0);
            let Some((there, other)) = at(&moved)? else { return Ok(None) };
            // Where a site matches only its mean, the gradient misses part of the rise.
            let step = difference(&moved, point);
            let explained = 0.5 * (dot(&here.gradient, &step) + dot(&there.gradient, &step));
            let slope = (other - own + there.value - here.value - explained) / axis.step;
            slopes.iter_mut().zip(&axis.direction).for_each(|(sum, entry)| *sum += slope * entry);
        }
        let constant = own - dot(&slopes, point);
        Ok(constant.is_finite().then_some((constant, slopes)))
    }

    /// Minimises under finer and finer rules, until the next would change nothing.
    fn refine(
        &mut self,
        mut best: Minimum,
        method: fn(usize) -> Method,
        rules: &[usize],
        job: &Job,
    ) -> Result<Minimum> {
        job.begin("refining the likelihood", 0);
        let levels: usize = self.working.sums.groups.iter().map(|group| group.levels).sum();
        // Each level adds to the error alike, and a standard error shrinks with their root.
        let allowed = match method(0) {
            Method::Quadrature(_) => (5e-6 * (levels as f64).sqrt()).min(0.01),
            _ => 0.01,
        };
        let (wanted, mut rule, mut is_minimised) =
            (Wanted { information: false, error: 0.1 * allowed }, 0, false);
        let mut coarse: Option<Evaluation> = None;
        loop {
            let mut under = |rule: usize| {
                self.method = method(rules[rule]);
                self.evaluate(&best.point, wanted, job)
            };
            coarse = if coarse.is_some() { coarse } else { under(rule)? };
            let fine = under(rule + 1)?;
            let target =
                |found: &Evaluation| best.metric.step(self.space(), &best.point, &found.gradient).0;
            let error = match (&coarse, &fine) {
                (Some(coarse), Some(fine)) => {
                    let moved = best.metric.length(&difference(&target(coarse), &target(fine)));
                    moved.max((coarse.value - fine.value).abs())
                }
                _ => f64::INFINITY,
            };
            let is_last = rule + 2 == rules.len();
            if error > allowed && !is_last {
                (rule, coarse, is_minimised) = (rule + 1, fine, false);
                continue;
            }
            self.method = method(rules[rule + usize::from(error > allowed)]);
            if is_minimised || error == f64::INFINITY {
                if error > MAX_RULE_ERROR {
                    best.status = Status::Inexact;
                }
                return Ok(best);
            }
            let mut history = std::mem::take(&mut best.history);
            best = minimise(self, &best.point, (0.1 * allowed).max(TOLERANCE), job)?;
            history.append(&mut best.history);
            (best.history, coarse, is_minimised) = (history, None, true);
        }
    }

    fn report(
        mut self,
        best: &Minimum,
        value: f64,
        laplace_error: Option<f64>,
        job: &Job,
    ) -> Result<Report> {
        let (model, point) = (self.working.model.clone(), &best.point);
        // Propagation converges slowly, so its differences are wider.
        let step = if matches!(self.method, Method::Propagation(_)) { 0.02 } else { 2e-5 };
        let wanted = Wanted { information: true, error: 1e-4 * step };
        let mut found = self.evaluate(point, wanted, job)?;
        if found.is_none() && best.status != Status::Converged {
            (self.method, self.correction) = (Method::Laplace, None);
            found = self.evaluate(point, wanted, job)?;
        }
        let gradient = found.ok_or(Error::NotFinite)?.gradient;
        let is_small = self.working.system.is_small() && model.rows.count() < 1 << 21;
        let errors =
            curvature(&self, (point, &gradient, &best.metric), (step, is_small), |_, _| (), job)?;

        let (fixed, rank, working) = (model.fixed, model.fixed.rank(), self.working);
        let (auxiliaries, (_, derivatives)) = (model.values(point), model.logarithms(point));
        // The coefficients' coordinates, and then the auxiliaries. One that is at its limit has no axis.
        let rows = Mat::from_fn(model.auxiliaries().end, errors.root.ncols(), |place, c| {
            let Some(j) = place.checked_sub(rank) else { return errors.root[(place, c)] };
            let along = errors.axes.iter().zip(errors.root.col_as_slice(c));
            let moved: f64 = along.map(|(axis, entry)| axis.direction[place] * entry).sum();
            if moved == 0.0 { 0.0 } else { moved * auxiliaries[j] * derivatives[j] }
        });
        let root = rows.transpose().qr().thin_R().transpose().to_owned();
        let (coef, variances) = (fixed.coefficients(&point[..rank]), model.variances(point));
        let factors: Vec<Mat<f64>> = model.terms.factors(variances, 1.0);
        let of_groups = model
            .terms
            .mean_squares(variances)
            .iter()
            .map(|square| square * model.unit.powi(2))
            .collect();
        Ok(Report {
            status: match best.status {
                Status::Converged if !errors.is_minimum => Status::Stalled,
                status => status,
            },
            method: self.method,
            laplace_error,
            history: best.history.clone(),
            log_likelihood: -value,
            variances: (fixed.variance(&coef), of_groups, noise_variance(&model, &auxiliaries)),
            coef,
            auxiliary_root: root.subrows(rank, auxiliaries.len()).to_owned(),
            effects: working.system.effects(&factors, &working.effects),
            effect_sds: working.system.sds(&factors),
            estimate: Estimate {
                origin: fixed.origin.clone(),
                root: &fixed.basis * root.submatrix(0, 0, rank, rank),
                factors,
                auxiliaries,
            },
            sums: Some(working.sums),
        })
    }

    /// The profile intervals of a group's sds, under the fit's own approximation.
    pub fn intervals(
        mut self,
        (coefficients, estimate, method): (&[f64], &Estimate, Method),
        group: usize,
        level: f64,
        job: &Job,
    ) -> Result<Vec<[f64; 2]>> {
        let model = self.working.model.clone();
        let variances = model.terms.point(&estimate.factors, 1.0);
        let point = model.point(coefficients, &estimate.auxiliaries, &variances);
        self.method = method;
        if matches!(method, Method::Propagation(_)) {
            let wanted = Wanted { information: true, error: 1e-4 };
            let found = self.evaluate(&point, wanted, job)?.ok_or(Error::NotFinite)?;
            self.correction = self.linearised_correction(
                (&point, &found.gradient, &Metric::near(&found.information)),
                job,
            )?;
        }
        model.terms.intervals(&mut self, &point, (group, 1.0), level, job)
    }
}

/// The noise's variance on the scale of the linear predictor, as Nakagawa and others (2017) take it.
fn noise_variance(model: &super::Model<'_>, auxiliaries: &[f64]) -> f64 {
    let (family, link, mean) =
        (component(model.choice, auxiliaries), model.choice.link(), model.mean_response);
    match link.range {
        Range::Real => family.sd(mean).powi(2),
        Range::Positive { .. } => {
            let ratio = family.means(Given::at(&[0.0; WIDTH]))[0];
            (family.sd((link.forward)(mean / ratio)) / mean).powi(2).ln_1p()
        }
        Range::Probability { .. } if !model.choice.declaration().support.is_discrete() => {
            let predictor = (link.forward)(mean);
            (family.sd(predictor) / (link.log_derivative)(predictor).exp()).powi(2)
        }
        // The inverse link is the distribution function of a latent response.
        Range::Probability { .. } => {
            let nodes = (-120..=120).map(|k| f64::from(k) * 0.3);
            let masses = Vec::from_iter(nodes.map(|z| (z, 0.3 * (link.log_derivative)(z).exp())));
            let moment =
                |power: i32| masses.iter().map(|(z, mass)| z.powi(power) * mass).sum::<f64>();
            moment(2) - moment(1).powi(2)
        }
    }
}
