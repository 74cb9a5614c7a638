//! The statistics of two sets of rows together.

use super::Statistics;
use crate::numeric::{Double, Triangle};

impl Statistics {
    /// Pools the products about each part's mean with those between the two means.
    pub fn merge(&self, other: &Self) -> Self {
        assert_eq!(self.predictors(), other.predictors());
        if self.totals.count == 0 || other.totals.count == 0 {
            return if self.totals.count == 0 { other.clone() } else { self.clone() };
        }
        let last = self.predictors();
        let anchor = self.shared_anchor(other);
        let parts = [self, other].map(|part| (part, part.residual_products(&anchor)));
        let means = [self, other].map(|part| {
            let mut mean = part.mean.clone();
            mean[last] = part.residual_mean(&anchor);
            mean
        });
        let totals = self.totals.plus(other.totals);
        let share = other.totals.weight / totals.weight;
        let gaps: Vec<Double> = (0..=last).map(|j| means[1][j] - means[0][j]).collect();
        let between: Vec<Double> =
            gaps.iter().map(|&gap| gap * (self.totals.weight * share).sqrt()).collect();

        let norms = [self.norms(), other.norms()];
        let scale: Vec<f64> = (0..=last)
            .map(|j| scale_for(norms[0][j].max(norms[1][j]).max(between[j].hi.abs())))
            .collect();
        let gram = Triangle::from_fn(last + 1, |i, j| {
            let within = parts.iter().map(|(part, last_row)| {
                let entry = if i == last { last_row[j] } else { part.gram[(i, j)] };
                entry * (scale[i] / part.scale[i]) * (scale[j] / part.scale[j])
            });
            within.sum::<Double>() + (between[i] * scale[i]) * (between[j] * scale[j])
        });
        let mean = (0..=last).map(|j| means[0][j] + gaps[j] * share).collect();
        Self { totals, anchor: anchor.iter().map(|value| value.hi).collect(), mean, scale, gram }
    }

    /// The same statistics with the predictors in the order of `columns`, where `None` stands for
    /// a new column of zeros.
    pub fn reordered(&self, columns: &[Option<usize>]) -> Self {
        let order = [columns, &[Some(self.predictors())]].concat();
        Self {
            totals: self.totals,
            anchor: columns.iter().map(|j| j.map_or(0.0, |j| self.anchor[j])).collect(),
            mean: order.iter().map(|j| j.map_or(Double::ZERO, |j| self.mean[j])).collect(),
            scale: order.iter().map(|j| j.map_or(1.0, |j| self.scale[j])).collect(),
            gram: Triangle::from_fn(order.len(), |i, j| {
                order[i].zip(order[j]).map_or(Double::ZERO, |place| self.gram[place])
            }),
        }
    }

    /// Of the two anchors and zero, the one that leaves the smallest residuals in both parts.
    fn shared_anchor(&self, other: &Self) -> Vec<Double> {
        let last = self.predictors();
        let residual_norm = |anchor: &Vec<Double>| {
            let within = |part: &Self| {
                part.residual_products(anchor)[last].hi.abs().sqrt() / part.scale[last]
            };
            let gap = (self.residual_mean(anchor) - other.residual_mean(anchor)).hi;
            let between = gap * self.totals.weight.hi.min(other.totals.weight.hi).sqrt();
            within(self).hypot(within(other)).hypot(between).abs()
        };
        let mut candidates = vec![self.anchor.clone(), vec![0.0; last], other.anchor.clone()];
        candidates.dedup();
        let candidates =
            candidates.into_iter().map(|anchor| anchor.into_iter().map(Double::from).collect());
        candidates
            .min_by(|a, b| residual_norm(a).total_cmp(&residual_norm(b)))
            .expect("there is a candidate")
    }
}

/// One for ordinary magnitudes. For others, the power of two that brings them near one.
pub(super) fn scale_for(magnitude: f64) -> f64 {
    if magnitude == 0.0 || (1e-40..1e40).contains(&magnitude) {
        return 1.0;
    }
    2f64.powi(-magnitude.log2().clamp(-1000.0, 1000.0) as i32)
}
