//! The mixtures of [`WIDTH`] rows: their moments, densities and distribution functions.

use std::array::from_fn;

use pulp::Simd;

use super::{Draws, LinearPredictor, Predictive, Values, WIDTH};
use crate::data::DesignBlock;
use crate::error::Result;
use crate::family::{Choice, Component, Given, Support};
use crate::link::Range;
use crate::numeric::products::LINES;
use crate::numeric::{arch, exp_in_place};
use crate::runtime::Job;

pub struct Mixture<'a> {
    pub choice: Choice,
    /// The linear predictors of each component.
    pub predictors: Vec<Values>,
    /// Any further ones: of each component in turn, or just once for all.
    pub others: Vec<Values>,
    /// Each component's probability. Like `families`, it may have one entry for all.
    pub shares: Vec<Values>,
    pub families: Vec<&'a dyn Component>,
    /// The location and scale of the Normal linear predictor that the components stand for, if any.
    pub normal: Option<[Values; 2]>,
    /// The lanes whose noise is too narrow for those nodes to resolve.
    pub is_sharp: [bool; WIDTH],
    pub trials: Values,
    /// As in [`Predictive::classes`].
    pub classes: Values,
    /// What the weights multiply the noise by, and the log density by.
    pub noise: Values,
    pub power: Values,
    pub job: &'a Job,
}

pub struct Part<'a> {
    pub family: &'a dyn Component,
    pub predictor: &'a Values,
    pub share: &'a Values,
    others: &'a [Values],
    trials: &'a Values,
}

impl<'a> Part<'a> {
    pub fn given(&self, y: &'a Values) -> Given<'a> {
        Given { y, predictor: self.predictor, others: self.others, trials: self.trials }
    }
}

impl Predictive<'_> {
    pub(super) fn mixture<'a>(&'a self, rows: [usize; WIDTH], job: &'a Job) -> Mixture<'a> {
        let weighting = rows.map(|row| self.weighting(row));
        let mut mixture = Mixture {
            choice: self.choice,
            predictors: Vec::new(),
            others: Vec::new(),
            shares: Vec::new(),
            families: self.components.iter().map(AsRef::as_ref).collect(),
            normal: None,
            is_sharp: [false; WIDTH],
            trials: rows.map(|row| self.trials(row)),
            classes: rows.map(|row| self.class(row)),
            noise: weighting.map(|[noise, _]| noise),
            power: weighting.map(|[_, power]| power),
            job,
        };
        match &self.linear {
            LinearPredictor::Draws(draws) => {
                (mixture.predictors, mixture.others) = draws.at(rows);
                mixture.shares = vec![[(draws.count() as f64).recip(); WIDTH]];
                mixture
            }
            LinearPredictor::Normal { loc, scale, others } => {
                mixture.others =
                    others.chunks(loc.len()).map(|all| rows.map(|row| all[row])).collect();
                mixture.over_normal(rows.map(|row| loc[row]), rows.map(|row| scale[row]))
            }
        }
    }
}

impl Draws<'_> {
    /// The linear predictors of some rows, in each draw: the first, and then any others.
    fn at(&self, rows: [usize; WIDTH]) -> (Vec<Values>, Vec<Values>) {
        let mut block = DesignBlock::about(self.x, self.origin, WIDTH);
        block.gather(&rows);
        let offset = rows.map(|row| self.offset.map_or(0.0, |offset| offset.get(row, 0)));
        let table_of = |index: usize, offset: &Values| {
            let mut table = vec![[0.0; WIDTH]; self.count().next_multiple_of(LINES)];
            fill_predictors(&mut table, &block, offset, self, index);
            table.truncate(self.count());
            table
        };
        let mut table = table_of(0, &offset);
        let others =
            Vec::from_iter((1..self.linear_predictors).map(|k| table_of(k, &[0.0; WIDTH])));
        for group in &self.effects {
            for (lane, &row) in rows.iter().enumerate() {
                group.along_draws(row, |draw, effect| table[draw][lane] += effect);
            }
        }
        (table, (0..self.count()).flat_map(|k| others.iter().map(move |own| own[k])).collect())
    }
}

#[pulp::with_simd(fill_predictors = arch())]
#[inline(always)]
fn fill_predictors_with<S: Simd>(
    simd: S,
    table: &mut [Values],
    block: &DesignBlock<'_>,
    offset: &[f64],
    draws: &Draws<'_>,
    index: usize,
) {
    for (group, outputs) in table.as_chunks_mut().0.iter_mut().enumerate() {
        block.combine_lines(simd, outputs, offset, draws.lines(0, group, index));
    }
}

impl<'a> Mixture<'a> {
    pub fn support(&self) -> Support {
        self.choice.declaration().support
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let count = self.choice.linear_predictors() - 1;
        self.predictors.iter().enumerate().map(move |(k, predictor)| Part {
            others: &self.others[(k * count).min(self.others.len() - count)..][..count],
            trials: &self.trials,
            family: self.families[k.min(self.families.len() - 1)],
            predictor,
            share: &self.shares[k.min(self.shares.len() - 1)],
        })
    }

    /// The same rows, with other components of the first family.
    pub fn with_parts(&self, predictors: Vec<Values>, shares: Vec<Values>) -> Self {
        Self {
            predictors,
            shares,
            families: vec![self.families[0]],
            others: self.others.clone(),
            ..*self
        }
    }

    /// The rows of the first component, but for their first linear predictor.
    pub fn first_at<'b>(&'b self, y: &'b Values, predictor: &'b Values) -> Given<'b> {
        let others = &self.others[..self.choice.linear_predictors() - 1];
        Given { y, predictor, others, trials: &self.trials }
    }

    /// A mixture of about `count` of the draws.
    pub fn thinned(&self, count: usize) -> Self {
        let step = self.predictors.len().div_ceil(count);
        let predictors: Vec<_> = self.predictors.iter().step_by(step).copied().collect();
        let shares = vec![[(predictors.len() as f64).recip(); WIDTH]];
        let families = self.families.iter().step_by(step).copied().collect();
        let others = self.parts().step_by(step).flat_map(|part| part.others).copied().collect();
        Self { predictors, others, shares, families, ..*self }
    }

    /// Calls `function` with the responses as they would be at a precision of one.
    fn given<T>(&self, y: &Values, part: &Part<'_>, function: impl Fn(Given<'_>) -> T) -> T {
        if self.noise == [1.0; WIDTH] {
            return function(part.given(y));
        }
        let y = &from_fn(|lane| (y[lane] - part.predictor[lane]) / self.noise[lane]);
        function(Given { predictor: &[0.0; WIDTH], ..part.given(y) })
    }

    /// Each component's log density.
    pub fn log_terms(&self, y: &Values) -> Result<Vec<Values>> {
        self.job.check()?;
        let possible: [bool; WIDTH] =
            from_fn(|lane| self.support().contains(y[lane], self.trials[lane]));
        let of_lane = |lane: usize| match possible[lane] {
            true => self.families[0].constant(y[lane], self.trials[lane]) - self.noise[lane].ln(),
            false => f64::NEG_INFINITY,
        };
        let is_shared = [y, &self.trials, &self.noise].iter().all(|one| **one == [one[0]; WIDTH]);
        let constant: Values = if is_shared { [of_lane(0); WIDTH] } else { from_fn(of_lane) };
        let y = from_fn(|lane| if possible[lane] { y[lane] } else { 0.5 });
        let of_part = |part: Part<'_>| {
            let loss = self.given(&y, &part, |rows| part.family.loss(rows));
            from_fn(|lane| self.power[lane] * (constant[lane] - loss[lane]))
        };
        Ok(self.parts().map(of_part).collect())
    }

    /// Each component's density as a share of the largest, and the logarithm of that.
    pub fn relative_densities(
        &self,
        y: &Values,
        log_factors: Option<&[f64]>,
    ) -> Result<(Vec<Values>, Values)> {
        let (mut terms, mut largest) = (self.log_terms(y)?, [f64::MIN; WIDTH]);
        for (k, values) in terms.iter_mut().enumerate() {
            let factor = log_factors.map_or(0.0, |factors| factors[k]);
            for (value, largest) in values.iter_mut().zip(&mut largest) {
                *value += factor;
                *largest = if *value > *largest { *value } else { *largest };
            }
        }
        for values in &mut terms {
            *values = from_fn(|lane| values[lane] - largest[lane]);
        }
        exp_in_place(terms.as_flattened_mut());
        Ok((terms, largest))
    }

    /// The mean over the components of `value(component, lane)`.
    pub fn average(&self, value: impl Fn(usize, usize) -> f64) -> Values {
        let mut sums = [0.0; WIDTH];
        for (k, part) in self.parts().enumerate() {
            for (lane, sum) in sums.iter_mut().enumerate() {
                // A rule is padded with shares of zero, beside which anything may stand.
                let share = part.share[lane];
                *sum += if share > 0.0 { share * value(k, lane) } else { 0.0 };
            }
        }
        sums
    }

    /// The root of the mean square of `value`, whose squares need not be representable.
    fn root_mean_square(&self, value: impl Fn(usize, usize) -> f64) -> Values {
        let count = self.predictors.len();
        let size = |k: usize, lane: usize| match self.shares[k.min(self.shares.len() - 1)][lane] {
            0.0 => 0.0,
            share => share.sqrt() * value(k, lane).abs(),
        };
        let sizes: Vec<Values> = (0..count).map(|k| from_fn(|lane| size(k, lane))).collect();
        from_fn(|lane| {
            let largest = sizes.iter().fold(0.0, |largest, sizes| sizes[lane].max(largest));
            let squares = sizes.iter().map(|sizes| (sizes[lane] / largest).powi(2));
            if largest.is_normal() { largest * squares.sum::<f64>().sqrt() } else { largest }
        })
    }

    pub fn log_mean_density(&self, y: &Values) -> Result<Values> {
        if let Some(focused) = self.focused_on(y) {
            return focused.log_mean_density(y);
        }
        let (terms, largest) = self.relative_densities(y, None)?;
        let mean = self.average(|k, lane| terms[k][lane]);
        Ok(from_fn(|lane| largest[lane] + mean[lane].ln()))
    }

    /// With its Monte Carlo error.
    pub fn log_density(
        &self,
        y: &Values,
        log_factors: Option<&[f64]>,
    ) -> Result<[[f64; 2]; WIDTH]> {
        if self.normal.is_some() {
            return Ok(self.log_density_over_normal(y)?.map(|value| [value, 0.0]));
        }
        let (terms, largest) = self.relative_densities(y, log_factors)?;
        let mean = self.average(|k, lane| terms[k][lane]);
        let variance = self.average(|k, lane| (terms[k][lane] - mean[lane]).powi(2));
        let error = |lane: usize| (variance[lane] / terms.len() as f64).sqrt() / mean[lane];
        Ok(from_fn(|lane| [largest[lane] + mean[lane].ln(), error(lane)]))
    }

    /// A lane whose `y` is NaN is not wanted.
    pub fn cdf(&self, y: &Values) -> Result<Values> {
        if let Some(focused) = self.focused_on(y) {
            return focused.cdf(y);
        }
        let support = self.support();
        let known: [Option<f64>; WIDTH] = from_fn(|lane| {
            let [low, high] = support.ends(self.trials[lane]);
            let below = y[lane] < low || (y[lane] == low && !support.has_ends());
            (below || y[lane] >= high).then_some(f64::from(!below))
        });
        let y: Values = from_fn(|lane| match known[lane] {
            Some(_) => f64::NAN,
            None if support.is_discrete() => y[lane].floor(),
            None => y[lane],
        });
        let mut sums = [0.0; WIDTH];
        for part in self.parts() {
            self.job.check()?;
            let share = part.share;
            let wanted = from_fn(|lane| if share[lane] > 0.0 { y[lane] } else { f64::NAN });
            let found = self.given(&wanted, &part, |rows| part.family.cdf(rows));
            for lane in 0..WIDTH {
                sums[lane] += if share[lane] > 0.0 { share[lane] * found[lane] } else { 0.0 };
            }
        }
        Ok(from_fn(|lane| known[lane].unwrap_or(sums[lane].clamp(0.0, 1.0))))
    }

    /// The mean, and the standard deviations of the mean response and of the noise.
    pub fn moments(&self) -> Result<[[f64; 3]; WIDTH]> {
        let link = self.choice.link();
        let (mean, sd, noise): (Values, Values, Values) = match (self.normal, link.range) {
            (Some([loc, scale]), Range::Real) => (loc, scale, self.noise_sd()),
            (Some([loc, scale]), Range::Positive { normal_moments }) => {
                let both: [_; WIDTH] = from_fn(|lane| normal_moments(loc[lane], scale[lane]));
                let noise = self.reaching_large_means().noise_sd();
                let ratio = self.mean_ratio();
                let [mean, sd] = [0, 1].map(|k| from_fn(|lane| ratio[lane] * both[lane][k]));
                (mean, sd, noise)
            }
            _ => {
                let means = self.means();
                // Differences from one draw keep their digits beside a large common part.
                let first = means[means.len() / 2].map(|mean| mean.min(f64::MAX));
                let shift = self.average(|k, lane| means[k][lane] - first[lane]);
                let sd = self.root_mean_square(|k, lane| match shift[lane].is_finite() {
                    true => means[k][lane] - first[lane] - shift[lane],
                    false => f64::INFINITY,
                });
                (from_fn(|lane| first[lane] + shift[lane]), sd, self.noise_sd())
            }
        };
        self.job.check()?;
        let trials = self.trials;
        Ok(from_fn(|lane| [trials[lane] * mean[lane], trials[lane] * sd[lane], noise[lane]]))
    }

    /// The first of the moments, for one trial, at a fraction of their cost.
    pub fn mean(&self) -> Values {
        let link = self.choice.link();
        if let (Some([loc, scale]), Range::Positive { normal_moments }) = (self.normal, link.range)
        {
            let ratio = self.mean_ratio();
            return from_fn(|lane| ratio[lane] * normal_moments(loc[lane], scale[lane])[0]);
        }
        let means = self.means();
        self.average(|k, lane| means[k][lane])
    }

    /// Each component's, for one trial.
    pub fn means(&self) -> Vec<Values> {
        self.parts().map(|part| part.family.means(part.given(&self.classes))).collect()
    }

    /// The first component's mean over its inverse link, if that is the exponential.
    fn mean_ratio(&self) -> Values {
        self.families[0].means(self.first_at(&self.classes, &[0.0; WIDTH]))
    }

    fn noise_sd(&self) -> Values {
        let sds =
            Vec::from_iter(self.parts().map(|part| part.family.sds(part.given(&self.classes))));
        self.root_mean_square(|k, lane| self.noise[lane] * sds[k][lane])
    }

    /// The standard deviation that the noise amounts to on the scale of the linear predictor.
    pub fn resolution(&self, predictor: &Values) -> Values {
        let mut means = *predictor;
        (self.choice.link().inverse)(&mut means);
        let y = &from_fn(|lane| self.trials[lane] * means[lane]);
        let [_, curvature] = self.families[0].derivatives(self.first_at(y, predictor));
        from_fn(|lane| self.noise[lane] / curvature[lane].sqrt())
    }
}
