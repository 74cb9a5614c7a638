//! Where the searches of any family begin, and those with classes or with auxiliaries that vary.

use super::{Query, Regression, Specification, StandardisedModel};
use crate::constraint::Constraint;
use crate::error::Result;
use crate::family::{Auxiliary, Name};
use crate::model::{Joint, Prior};

/// An auxiliary whose constant value is near a limit, where nothing would move it, begins within
/// this distance of its usual start.
const MAX_DISTANCE: f64 = 3.0;

impl Regression<'_> {
    /// The model, and starts near each place that may hold a mode.
    pub(super) fn starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        let choice = self.choice();
        if choice.varied != 0 {
            return self.varied_starts();
        } else if choice.classes > 0 {
            return self.class_starts();
        } else if choice.family == Name::Gaussian {
            return self.gaussian_starts();
        } else if choice.link().is_identity() {
            return self.heavy_tailed_starts();
        }
        let (coefficients, declared) = (self.null_coefficients()?, choice.auxiliaries());
        let count = declared.iter().map(|one| one.starts.len()).max().unwrap_or(1);
        let values = |k: usize| {
            Vec::from_iter(declared.iter().map(|one| one.starts[k.min(one.starts.len() - 1)]))
        };
        let (model, _) = self.linked_model(&coefficients)?;
        let starts = (0..count).map(|k| model.values_of(&coefficients, &values(k))).collect();
        Ok((model, starts))
    }

    /// With half a row more in each, so that none is empty.
    fn class_weights(&self) -> Result<Vec<f64>> {
        let weights = self.ask(&Query::Classes(self.choice().classes))?;
        Ok(weights.iter().map(|weight| weight + 0.5 * self.mean_weight()).collect())
    }

    /// Those of an ordinal model with no predictors.
    pub(super) fn null_thresholds(&self) -> Result<Vec<f64>> {
        let weights = self.class_weights()?;
        let share = |k: usize| weights[..k].iter().sum::<f64>() / weights.iter().sum::<f64>();
        Ok((1..weights.len()).map(|k| (self.choice().link().forward)(share(k))).collect())
    }

    fn class_starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        let within = |prior: &Prior| (prior.within(0.0, f64::INFINITY), 1.0);
        let gaps = Vec::from_iter(self.auxiliary_priors().iter().map(within));
        let model = self.standardise(self.kind(), &gaps, 1.0, 0.0)?;
        let start = if self.choice().family == Name::Ordinal {
            let gaps =
                Vec::from_iter(self.null_thresholds()?.windows(2).map(|pair| pair[1] - pair[0]));
            model.values_of(&self.null_coefficients()?, &gaps)
        } else {
            let (weights, has) = (self.class_weights()?, f64::from(self.has_intercept()));
            let of_class = |own: &f64| self.intercept_only(has * (own / weights[0]).ln());
            model.values_of_all(&Vec::from_iter(weights[1..].iter().map(of_class)), &[])
        };
        Ok((model, vec![start]))
    }

    /// Near the modes of the same model with all its auxiliaries constant.
    fn varied_starts(&self) -> Result<(StandardisedModel, Vec<Vec<f64>>)> {
        let (choice, mut constant) = (self.choice(), self.auxiliary_priors().iter().copied());
        let mut priors = self.specification.priors[self.linear().positions()].to_vec();
        for (j, one) in choice.declaration().auxiliaries.iter().enumerate() {
            priors.extend(if choice.varies(j) { Some(stand_in(one)) } else { constant.next() });
        }
        let (choice, joint) = (choice.constant(), Joint::Independent);
        let specification = &Specification { choice, priors, joint, ..self.specification.clone() };
        let simpler = Regression { specification, ..*self };
        let (plain, starts) = simpler.starts()?;

        let is_constant = |&(j, _): &(usize, usize)| !self.choice().varies(j);
        let kept = Vec::from_iter(plain.layout().auxiliaries().enumerate().filter(is_constant));
        let own = |&(_, place): &(usize, usize)| {
            (plain.parameters[place].prior, plain.parameters[place].unit)
        };
        let auxiliaries = Vec::from_iter(kept.iter().map(own));
        let model =
            self.standardise(self.kind(), &auxiliaries, plain.unit(), plain.units.centre)?;
        let start = |start: &Vec<f64>| {
            let near = simpler.newton(&plain, start, 0.1)?;
            let mut lines = vec![near.coefficients()];
            for (j, one) in self.choice().varying() {
                let mut value = near.auxiliaries()[j];
                if simpler.kind().has_precisions() {
                    value /= self.mean_weight().sqrt();
                }
                lines.push(self.intercept_only(away_from_limits(one, value)));
            }
            let values = Vec::from_iter(kept.iter().map(|&(_, place)| near.values[place]));
            Ok(model.values_of_all(&lines, &values))
        };
        let starts = starts.iter().map(start).collect::<Result<_>>()?;
        Ok((model, starts))
    }
}

/// A flat prior that keeps to its range.
fn stand_in(auxiliary: &Auxiliary) -> Prior {
    match auxiliary.link() {
        Constraint::Between { low, high } => Prior::ABSENT.within(low, high),
        _ => Prior::ABSENT,
    }
}

/// The linear predictor for a value.
fn away_from_limits(auxiliary: &Auxiliary, value: f64) -> f64 {
    let link = auxiliary.link();
    let (found, usual) = (link.variable(value), link.variable(auxiliary.starts[0]));
    match (link, &auxiliary.limit) {
        (Constraint::Between { .. }, _) => found.clamp(-MAX_DISTANCE, MAX_DISTANCE),
        (_, Some(limit)) if limit.value == 0.0 => found.max(usual - MAX_DISTANCE),
        (_, Some(_)) => found.min(usual + MAX_DISTANCE),
        (_, None) => found,
    }
}
