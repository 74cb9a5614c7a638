//! The training values that a basis is learnt from.

use faer::Col;

use crate::conjugate::Rule;
use crate::numeric::Double;

/// Finite values, and how many rows each stands for.
pub struct Points {
    pub values: Vec<f64>,
    /// None is one each.
    pub weights: Option<Vec<f64>>,
}

impl Points {
    /// The standard deviation divides by one less than the number of rows.
    pub fn mean_and_sd(&self) -> (f64, f64) {
        let (values, weights) = (&self.values, &self.weights);
        let weight = |i: usize| weights.as_ref().map_or(1.0, |weights| weights[i]);
        let count: f64 = (0..values.len()).map(weight).sum();
        let total: Double =
            (0..values.len()).map(|i| Double::exact_product(values[i], weight(i))).sum();
        let mean = (total / Double::from(count)).hi;
        let deviations = Col::from_fn(values.len(), |i| (values[i] - mean) * weight(i).sqrt());
        (mean, deviations.norm_l2() / (count - 1.0).sqrt())
    }

    /// In order, each with the weight of all its copies.
    fn distinct(&self) -> (Vec<f64>, Vec<f64>) {
        let Some(weights) = &self.weights else {
            let mut sorted = self.values.clone();
            sorted.sort_unstable_by(f64::total_cmp);
            return sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).unzip();
        };
        let mut pairs: Vec<(f64, f64)> = self.values.iter().copied().zip(weights.clone()).collect();
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let total = |run: &[(f64, f64)]| (run[0].0, run.iter().map(|pair| pair.1).sum::<f64>());
        pairs.chunk_by(|a, b| a.0 == b.0).map(total).unzip()
    }

    /// The distinct values if they are few, and otherwise their ends and Gauss's rule of `size`
    /// nodes. Either way, they keep their range and their moments below twice that.
    pub fn compressed(&self, size: Option<usize>) -> (Vec<f64>, Vec<f64>) {
        let (values, weights) = self.distinct();
        let Some(size) = size.filter(|size| values.len() > size + 2) else {
            return (values, weights);
        };
        let (low, high, total) = (values[0], values[values.len() - 1], weights.iter().sum::<f64>());
        let shares = weights.iter().map(|weight| weight / total).collect();
        let rule = Rule { nodes: values, weights: shares }.gauss(size);
        let inner = rule.iter().map(|(node, share)| (node.clamp(low, high), share * total));
        [(low, 0.0)].into_iter().chain(inner).chain([(high, 0.0)]).unzip()
    }

    /// Knots at evenly spaced quantiles, from the least value to the greatest.
    ///
    /// If ties would put another knot on an end, or more than `most` in one place, they are the
    /// quantiles of the distinct values.
    pub fn quantile_knots(&self, intervals: usize, most: usize) -> Vec<f64> {
        let (values, weights) = self.distinct();
        let knots = quantiles(&values, weights, intervals);
        let runs: Vec<usize> = knots.chunk_by(|a, b| a == b).map(<[f64]>::len).collect();
        if runs[0] == 1 && runs[runs.len() - 1] == 1 && runs.iter().all(|&run| run <= most) {
            return knots;
        }
        quantiles(&values, vec![1.0; values.len()], intervals)
    }
}

/// NumPy's, of `sorted` values that each come as often as their count.
fn quantiles(sorted: &[f64], mut counts: Vec<f64>, intervals: usize) -> Vec<f64> {
    (1..counts.len()).for_each(|k| counts[k] += counts[k - 1]);
    let last = counts.len() - 1;
    let ranked = |rank: f64| sorted[counts.partition_point(|&end| end <= rank).min(last)];
    let quantile = |k: usize| {
        let share = if k == intervals { 1.0 } else { k as f64 * (intervals as f64).recip() };
        let rank = share * (counts[last] - 1.0);
        let (below, above) = (ranked(rank.floor()), ranked(rank.ceil()));
        below + rank.fract() * (above - below)
    };
    (0..=intervals).map(quantile).collect()
}
