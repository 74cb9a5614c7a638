//! The statistics of two sets of rows together.

use std::borrow::Cow;

use faer::Mat;

use super::root::cross_products;
use super::{MAX_SIDE, Statistics, Totals, Wide};
use crate::error::{Refusal, Result};
use crate::numeric::{Double, Triangle};
use crate::runtime::Job;

/// What two sets of rows have together, but for their products.
struct Pooled {
    totals: Totals,
    mean: Vec<Double>,
    scale: Vec<f64>,
    /// A row whose products are those between the two means.
    between: Vec<Double>,
}

impl Statistics {
    fn pooled(&self, other: &Self, means: [&[Double]; 2]) -> Pooled {
        let totals = self.totals.plus(other.totals);
        let share = other.totals.weight / totals.weight;
        let gaps: Vec<Double> = means[1].iter().zip(means[0]).map(|(&b, &a)| b - a).collect();
        let root = (self.totals.weight * share).sqrt();
        let between: Vec<Double> = gaps.iter().map(|&gap| gap * root).collect();
        let norms = [self.norms(), other.norms()];
        let scale: Vec<f64> = (0..gaps.len())
            .map(|j| scale_for(norms[0][j].max(norms[1][j]).max(between[j].hi.abs())))
            .collect();
        let mean = means[0].iter().zip(&gaps).map(|(&mean, &gap)| mean + gap * share).collect();
        let between = between.iter().zip(&scale).map(|(&value, &scale)| value * scale).collect();
        Pooled { totals, mean, scale, between }
    }

    /// As [`Self::merge`], in any form. Roots stack while that is smaller than the whole matrix.
    pub fn merge_any(&self, other: &Self, job: &Job) -> Result<Self> {
        if self.totals.count == 0 || other.totals.count == 0 {
            return Ok(self.merge(other));
        }
        let (count, width) = ((self.totals.count + other.totals.count) as usize, self.predictors());
        let roots = self.gram.root().zip(other.gram.root());
        let Some((first, second)) = roots.filter(|_| count < width || width > MAX_SIDE) else {
            return Ok(self.multiplied_out(job)?.merge(&*other.multiplied_out(job)?));
        };
        if count > MAX_SIDE {
            return Err(Refusal::TooWide.into());
        }
        let Pooled { totals, mean, scale, between } = self.pooled(other, [&self.mean, &other.mean]);
        // A single row is its own mean, and leaves only zeros.
        let parts = [(self, first.rows()), (other, second.rows())].map(|(part, rows)| {
            (part, if part.totals.count > 1 { rows } else { rows.get(..0, ..) })
        });
        let mut rows = Mat::zeros(parts[0].1.nrows() + parts[1].1.nrows() + 1, width + 1);
        for j in 0..=width {
            job.check()?;
            let within = parts.iter().flat_map(|(part, rows)| {
                let factor = scale[j] / part.scale[j];
                rows.col(j).iter().map(move |value| value * factor)
            });
            let column = rows.col_as_slice_mut(j).iter_mut();
            column.zip(within.chain([between[j].hi])).for_each(|(own, value)| *own = value);
        }
        Ok(Self {
            totals,
            anchor: self.anchor.clone(),
            mean,
            scale,
            gram: Wide::of_rows(rows).into(),
        })
    }

    /// As [`Self::whole`], but without the rounding and the cost of a rotation.
    pub fn multiplied_out(&self, job: &Job) -> Result<Cow<'_, Self>> {
        match self.gram.root() {
            Some(root) if self.predictors() <= MAX_SIDE => Ok(Cow::Owned(Self {
                gram: cross_products(root.rows(), job)?.into(),
                ..self.clone()
            })),
            _ => self.whole(job),
        }
    }

    /// Pools the whole products about each part's mean with those between the two means.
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
        let Pooled { totals, mean, scale, between } = self.pooled(other, [&means[0], &means[1]]);
        let gram = Triangle::from_fn(last + 1, |i, j| {
            let within = parts.iter().map(|(part, last_row)| {
                let entry = if i == last { last_row[j] } else { part.gram[(i, j)] };
                entry * (scale[i] / part.scale[i]) * (scale[j] / part.scale[j])
            });
            within.sum::<Double>() + between[i] * between[j]
        });
        Self {
            totals,
            anchor: anchor.iter().map(|value| value.hi).collect(),
            mean,
            scale,
            gram: gram.into(),
        }
    }

    /// The same statistics with the predictors in the order of `columns`, where `None` stands for
    /// a new column of zeros.
    pub fn reordered(&self, columns: &[Option<usize>]) -> Self {
        let order = [columns, &[Some(self.predictors())]].concat();
        let gram = match self.gram.wide() {
            None => Triangle::from_fn(order.len(), |i, j| {
                order[i].zip(order[j]).map_or(Double::ZERO, |place| self.gram[place])
            })
            .into(),
            Some(Wide { root: Some(root), .. }) => {
                let (rows, count) = (root.rows(), root.rows().nrows());
                let entry = |i, j: usize| order[j].map_or(0.0, |j| rows[(i, j)]);
                Wide::of_rows(Mat::from_fn(count, order.len(), entry)).into()
            }
            Some(Wide { squares, .. }) => {
                let squares = order.iter().map(|j| j.map_or(0.0, |j| squares[j])).collect();
                Wide { squares, root: None }.into()
            }
        };
        Self {
            totals: self.totals,
            anchor: columns.iter().map(|j| j.map_or(0.0, |j| self.anchor[j])).collect(),
            mean: order.iter().map(|j| j.map_or(Double::ZERO, |j| self.mean[j])).collect(),
            scale: order.iter().map(|j| j.map_or(1.0, |j| self.scale[j])).collect(),
            gram,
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
