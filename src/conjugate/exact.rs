//! The exact posterior under any of its priors, in the user's own coordinates.

use faer::{Mat, MatRef, RowRef};

use super::diagonal::Diagonal;
use super::inverse_gamma::InverseGamma;
use super::lift::{Lift, SplitRoot};
use super::mean_field::MeanField;
use super::posterior::{Moments, Posterior, Sigma};
use super::safe_norm;
use super::sigma::{SigmaPosterior, SigmaPrior};
use super::spectrum::Spectrum;
use crate::data::Linear;
use crate::error::{Refusal, Result};
use crate::numeric::dot;
use crate::runtime::Job;

/// Draws that share one product with the basis.
const DRAWS_AT_ONCE: usize = 64;
const SDS_AT_ONCE: usize = 128;

type MeanAndSd = (f64, f64);

/// Sigma's prior.
pub enum Noise {
    Known(f64),
    Unknown(SigmaPrior),
    /// The prior of the other parameters then scales with sigma.
    Conjugate(InverseGamma),
}

pub struct Exact {
    /// Under the conjugate prior it is that at a sigma of one, which scales to all others.
    pub(super) truth: Posterior,
    /// Under the conjugate prior, sigma's before the rows and after them.
    pub(super) conjugate: Option<[InverseGamma; 2]>,
    /// If there is one, it answers for all but the mode, the evidence and leaving rows out.
    approximation: Option<Posterior>,
    /// Sigma's mean and sd in the approximation and in truth.
    pub sigma_moments: [MeanAndSd; 2],
    /// Those of [`Self::described`].
    pub(super) moments: Moments,
}

impl Exact {
    /// `mean_field` asks for variational Bayes, which is exact if sigma is known.
    pub fn new(diagonal: Diagonal, noise: Noise, mean_field: bool) -> Result<Self> {
        let spectrum = &diagonal.spectrum;
        let (sigma, conjugate) = match &noise {
            Noise::Known(sigma) => (Sigma::Known(*sigma), None),
            Noise::Unknown(prior) => {
                let sigma = SigmaPosterior::new(spectrum.clone(), prior.clone())?;
                (Sigma::Unknown(Box::new(sigma)), None)
            }
            Noise::Conjugate(prior) => {
                let posterior = prior.updated(spectrum.count, spectrum.misfit(1.0));
                if !posterior.scale.is_finite() {
                    return Err(Refusal::VarianceOverflow.into());
                }
                (Sigma::Known(1.0), Some([*prior, posterior]))
            }
        };
        let truth = Posterior::new(diagonal, sigma, None)?;
        let (approximation, sigma_moments) = match (noise, &truth.sigma) {
            (Noise::Unknown(prior), Sigma::Unknown(sigma)) if mean_field => {
                approximate(&truth, &prior, sigma, false)?
            }
            (Noise::Conjugate(prior), _) if mean_field => {
                let (prior, spectrum) = (SigmaPrior::of(prior.root()), &truth.spectrum);
                let alone = Spectrum::of_noise(spectrum.misfit(1.0).sqrt(), spectrum.count, 0.0);
                approximate(&truth, &prior, &SigmaPosterior::new(alone, prior.clone())?, true)?
            }
            _ => (None, [(1.0, 1.0); 2]),
        };
        let moments = approximation.as_ref().unwrap_or(&truth).moments()?;
        if !moments.mean.iter().all(|mean| mean.is_finite()) {
            return Err(Refusal::PosteriorOverflow.into());
        }
        Ok(Self { truth, conjugate, approximation, sigma_moments, moments })
    }

    /// All that another [`Self::new`] needs of the rows.
    pub fn diagonal(&self) -> Diagonal {
        self.truth.diagonal()
    }

    pub(super) fn described(&self) -> &Posterior {
        self.approximation.as_ref().unwrap_or(&self.truth)
    }

    /// The posterior of sigma's square, if it is described in closed form.
    pub fn variance(&self) -> Option<InverseGamma> {
        self.conjugate.filter(|_| self.approximation.is_none()).map(|[_, posterior]| posterior)
    }

    /// The posterior of sigma, if it is described by quadrature.
    pub fn sigma(&self) -> Option<&SigmaPosterior> {
        match &self.described().sigma {
            Sigma::Unknown(posterior) => Some(posterior),
            Sigma::Known(_) => None,
        }
    }

    pub fn mean_field(&self) -> Option<&MeanField> {
        self.described().mean_field.as_ref()
    }

    /// Whether the true posterior takes quadrature.
    pub fn is_mixture(&self) -> bool {
        self.truth.spectrum.student.is_some() || matches!(self.truth.sigma, Sigma::Unknown(_))
    }

    /// How many of the intercept and the coefficients there are, counting those left out.
    pub fn size(&self) -> usize {
        self.lift().map_or(self.truth.base.len(), Lift::size)
    }

    /// If there is one, the posteriors and their moments are those of its reduced model.
    pub(super) fn lift(&self) -> Option<&Lift> {
        self.truth.lift.as_deref()
    }

    fn lifted(&self, parameters: &[f64]) -> Vec<f64> {
        self.lift().map_or_else(|| parameters.to_vec(), |lift| lift.parameters(parameters))
    }

    pub(super) fn has_intercept(&self) -> bool {
        self.size() > self.origin().len()
    }

    /// How many directions the posterior is diagonal in.
    pub fn variables(&self) -> usize {
        self.truth.spectrum.size
    }

    /// How many standard Normals make a draw. Unless the model is wide, that is one for each of
    /// the intercept and the coefficients that is not left out.
    pub fn rank(&self) -> usize {
        self.variables() + self.lift().map_or(0, |lift| lift.origin.len())
    }

    /// The predictors at which the first value of a draw is the linear predictor.
    pub fn origin(&self) -> &[f64] {
        self.lift().map_or(&self.truth.origin, |lift| &lift.origin)
    }

    /// Meaningful only under proper priors.
    pub fn log_evidence(&self) -> f64 {
        match self.conjugate {
            Some([prior, posterior]) => {
                let noise = posterior.log_normaliser() - prior.log_normaliser();
                self.truth.spectrum.log_normaliser(1.0) + noise
            }
            None => self.truth.log_evidence(),
        }
    }

    /// The posterior mean of the linear predictor.
    pub fn coefficients(&self) -> Linear {
        line_of(&self.lifted(&self.moments.mean), self.origin())
    }

    /// Any intercept, the coefficients, and sigma unless it is known, at their joint mode.
    pub fn mode(&self) -> Result<Vec<f64>> {
        let (mode, sigma) = self.truth.mode()?;
        let mut mode = self.lifted(&mode);
        if self.has_intercept() {
            mode[0] = line_of(&mode, self.origin()).constant.hi;
        }
        match (self.conjugate, &self.truth.sigma) {
            (Some([_, posterior]), _) => mode.push(posterior.joint_mode(self.size())),
            (None, Sigma::Unknown(_)) => mode.push(sigma),
            (None, Sigma::Known(_)) => {}
        }
        Ok(mode)
    }

    /// Rows for the parameters, with the intercept at zero instead of at the origin.
    fn at_zero(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        let mut rows = self.lift().map_or_else(|| rows.to_owned(), |lift| lift.directions(rows));
        if self.has_intercept() {
            let (mut intercept, coef) = rows.split_at_row_mut(1);
            intercept -= (RowRef::from_slice(self.origin()) * coef).as_mat();
        }
        rows
    }

    /// What the root in `moments` is to be multiplied by.
    fn root_scale(&self) -> f64 {
        self.variance().map_or(1.0, InverseGamma::root_mean_square)
    }

    /// Of any intercept and the coefficients.
    pub fn sds(&self) -> Vec<f64> {
        if let Some(lift) = self.lift() {
            return self.lifted_sds(lift, &Job::sequential()).expect("nothing cancels it");
        }
        let [root, unbounded] =
            [&self.moments.root, &self.moments.unbounded].map(|rows| self.at_zero(rows.as_ref()));
        let sd = |j: usize| match unbounded.row(j).iter().any(|&loading| loading != 0.0) {
            true => f64::INFINITY,
            false => safe_norm((0..root.ncols()).map(|k| root[(j, k)])) * self.root_scale(),
        };
        (0..self.size()).map(sd).collect()
    }

    /// As [`Self::sds`], for a caller that may be interrupted.
    pub fn sds_in(&self, job: &Job) -> Result<Vec<f64>> {
        self.lift().map_or_else(|| Ok(self.sds()), |lift| self.lifted_sds(lift, job))
    }

    fn lifted_sds(&self, lift: &Lift, job: &Job) -> Result<Vec<f64>> {
        let (positions, mut sds) = (Vec::from_iter(0..self.size()), vec![0.0; self.size()]);
        let [root, unbounded] =
            [&self.moments.root, &self.moments.unbounded].map(|one| SplitRoot::of(one.as_ref()));
        let mut parts: Vec<_> =
            positions.chunks(SDS_AT_ONCE).zip(sds.chunks_mut(SDS_AT_ONCE)).collect();
        job.each(&mut parts, |_, (positions, sds)| {
            let reduced = lift.of_parameters(positions, job)?;
            for (sd, norm) in sds.iter_mut().zip(root.norms(reduced.design())) {
                *sd = if norm > 0.0 { norm * self.root_scale() } else { norm };
            }
            if self.moments.unbounded.ncols() > 0 {
                let each = sds.iter_mut().zip(unbounded.norms(reduced.design()));
                each.filter(|(_, loading)| *loading > 0.0).for_each(|(sd, _)| *sd = f64::INFINITY);
            }
            Ok(())
        })?;
        Ok(sds)
    }

    /// Of the parameters that have these finite `sds`, which may end with sigma's. A NaN among them
    /// marks a parameter that is left out.
    pub fn covariance(&self, sds: &[f64], job: &Job) -> Result<Mat<f64>> {
        let root = self.at_zero(self.moments.root.as_ref()) * self.root_scale();
        let root = faer::concat![[root], [RowRef::from_slice(&self.moments.sigma_row).as_mat()]];
        let mut products =
            job.abandonable(root.nrows().pow(3), move || &root * root.transpose())?;
        if let Some(lift) = self.lift() {
            let mut linear = products.get_mut(..self.size(), ..self.size());
            linear += lift.outside_covariance(job)? * self.root_scale().powi(2);
        }
        Ok(Mat::from_fn(sds.len(), sds.len(), |i, j| match sds[i] * sds[j] {
            product if i == j || product.is_nan() => product,
            _ => products[(i.max(j), i.min(j))],
        }))
    }

    /// Draws of the linear predictor at the origin and the coefficients, one after another, and
    /// draws of sigma.
    pub fn draw(&self, mut random: Variates, job: &Job) -> Result<(Vec<f64>, Vec<f64>)> {
        let (sigmas, posterior) = (self.draw_variables(&mut random, job)?, self.described());
        let (length, rank) = (1 + self.origin().len(), self.rank());
        let (base, mut draws) = (self.lifted(&posterior.base), vec![0.0; sigmas.len() * length]);
        job.each(&mut draws.chunks_mut(DRAWS_AT_ONCE * length).collect::<Vec<_>>(), |k, draws| {
            let count = draws.len() / length;
            let w = &random.normals[k * DRAWS_AT_ONCE * rank..][..count * rank];
            let (w, outside) =
                MatRef::from_column_major_slice(w, rank, count).split_at_row(self.variables());
            let mut changes = &posterior.basis * w;
            if let Some(lift) = self.lift() {
                changes = lift.directions(changes.as_ref());
                lift.add_outside(changes.get_mut(usize::from(lift.intercept).., ..), outside);
            }
            for (draw, change) in draws.chunks_mut(length).zip(changes.col_iter()) {
                for (j, value) in draw[length - self.size()..].iter_mut().enumerate() {
                    *value = base[j] + change[j];
                }
            }
            Ok(())
        })?;
        Ok((draws, sigmas))
    }

    /// Those draws as values of the parameters, in the order of the [mode](Self::mode)'s.
    pub fn named(&self, lines: &[f64], sigmas: &[f64]) -> Vec<f64> {
        let (origin, mut values) = (self.origin(), Vec::with_capacity(lines.len() + sigmas.len()));
        for (coefficients, &sigma) in lines.chunks(1 + origin.len()).zip(sigmas) {
            if self.has_intercept() {
                values.push(coefficients[0] - dot(origin, &coefficients[1..]));
            }
            values.extend(&coefficients[1..]);
            if self.conjugate.is_some() || self.sigma().is_some() {
                values.push(sigma);
            }
        }
        values
    }

    /// Makes the Normal variates draws of the spectrum's variables, and gives their sigmas.
    fn draw_variables(&self, random: &mut Variates, job: &Job) -> Result<Vec<f64>> {
        let (mut rows, variance) = (random.normals.chunks_mut(self.rank().max(1)), self.variance());
        let mut draws: Vec<_> =
            random.others.iter().map(|&one| (one, rows.next().unwrap_or_default(), 0.0)).collect();
        job.fill(&mut draws, |_, draws| {
            for (others, w, sigma) in draws {
                let stretch = variance.map_or(1.0, |variance| (variance.scale / others[0]).sqrt());
                w.iter_mut().for_each(|value| *value *= stretch);
                *sigma = stretch * self.described().draw(*others, &mut w[..self.variables()]);
            }
            Ok(())
        })?;
        Ok(draws.into_iter().map(|(.., sigma)| sigma).collect())
    }

    /// The log of the posterior's density over the approximation's at new draws, up to a constant.
    pub fn log_weights(&self, mut random: Variates, job: &Job) -> Result<Vec<f64>> {
        let (sigmas, rank) = (self.draw_variables(&mut random, job)?, self.rank());
        let log_weight = |(k, sigma): (usize, f64)| {
            let w = &random.normals[k * rank..][..rank];
            self.mean_field().map_or(0.0, |fit| fit.log_weight(&self.truth.spectrum, w, sigma))
        };
        Ok(sigmas.into_iter().enumerate().map(log_weight).collect())
    }
}

/// The random numbers behind some draws.
pub struct Variates {
    /// For each draw, as many standard Normals as the [rank](Exact::rank).
    pub normals: Vec<f64>,
    /// For each draw, two uniforms. If there is a [variance](Exact::variance), the first is instead
    /// a standard Gamma variable of its shape.
    pub others: Vec<[f64; 2]>,
}

/// The mean-field posterior, and its [`Exact::sigma_moments`].
fn approximate(
    truth: &Posterior,
    prior: &SigmaPrior,
    true_sigma: &SigmaPosterior,
    scaled: bool,
) -> Result<(Option<Posterior>, [MeanAndSd; 2])> {
    let (fit, sigma) = MeanField::fit(&truth.spectrum, prior, scaled, true_sigma.quantile(0.99))?;
    let moments = [sigma.mean_and_sd(), true_sigma.mean_and_sd()];
    let posterior = Posterior::new(truth.diagonal(), Sigma::Unknown(Box::new(sigma)), Some(fit))?;
    Ok((Some(posterior), moments))
}

/// The first of the `parameters`, if they outnumber the columns, is the line's value at `origin`.
pub(super) fn line_of(parameters: &[f64], origin: &[f64]) -> Linear {
    let (level, coef) = parameters.split_at(parameters.len() - origin.len());
    Linear::through(level.first().copied().unwrap_or(0.0).into(), origin, coef)
}
