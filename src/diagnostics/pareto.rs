//! A generalised Pareto distribution for the largest of some importance weights.
//!
//! It is fitted by the method of Zhang and Stephens (2009), as in Vehtari, Simpson, Gelman, Yao and
//! Gabry (2024).

const SHORTEST_TAIL: usize = 5;
/// The estimate is drawn towards one half, as if by this many more weights.
const PRIOR_WEIGHTS: f64 = 10.0;

pub struct Tail {
    /// The weights have `1 / shape` moments.
    pub shape: f64,
    scale: f64,
    threshold: f64,
    /// The positions of the weights above the threshold, from the least of them up.
    pub members: Vec<usize>,
}

impl Tail {
    /// `efficiency` is each weight's worth in independent ones. `None` if too few weights differ.
    pub fn of(weights: &[f64], efficiency: f64) -> Option<Self> {
        let count = weights.len() as f64;
        let length = (count / 5.0).min(3.0 * (count / efficiency).sqrt()).ceil() as usize;
        if length < SHORTEST_TAIL {
            return None;
        }
        // No weight is negative, so their bits are in their order.
        let mut keys: Vec<u64> = weights.iter().map(|weight| weight.to_bits()).collect();
        let threshold = f64::from_bits(*keys.select_nth_unstable(weights.len() - length - 1).1);
        let mut members: Vec<usize> =
            (0..weights.len()).filter(|&k| weights[k] > threshold).collect();
        if members.len() < SHORTEST_TAIL {
            return None;
        }
        members.sort_by_key(|&k| weights[k].to_bits());
        let excesses: Vec<f64> = members.iter().map(|&k| weights[k] - threshold).collect();
        let length = excesses.len() as f64;
        let (quartile, largest) =
            (excesses[(length / 4.0 + 0.5) as usize - 1], excesses[excesses.len() - 1]);
        let shape_at = |rate: f64| {
            let log_product =
                |some: &[f64]| some.iter().map(|e| 1.0 - rate * e).product::<f64>().ln();
            excesses.chunks(6).map(log_product).sum::<f64>() / length
        };

        // The rate is minus the shape over the scale. Its estimate is a mean under its likelihood.
        let nodes = 30 + length.sqrt() as usize;
        let profile = (1..=nodes).map(|node| {
            let rate = largest.recip()
                + (1.0 - (nodes as f64 / (node as f64 - 0.5)).sqrt()) / (3.0 * quartile);
            let shape = shape_at(rate);
            (rate, length * ((-rate / shape).ln() - shape - 1.0))
        });
        let profile: Vec<(f64, f64)> = profile.filter(|node| node.1.is_finite()).collect();
        let peak = profile.iter().map(|node| node.1).fold(f64::NEG_INFINITY, f64::max);
        let (moment, mass) =
            profile.iter().fold((0.0, 0.0), |(moment, mass), (rate, log_likelihood)| {
                let weight = (log_likelihood - peak).exp();
                (moment + weight * rate, mass + weight)
            });
        let (rate, fitted) = (moment / mass, shape_at(moment / mass));
        let shape = (length * fitted + 0.5 * PRIOR_WEIGHTS) / (length + PRIOR_WEIGHTS);
        shape.is_finite().then_some(Self { shape, scale: -fitted / rate, threshold, members })
    }

    /// The weight that the fit expects of each member.
    pub fn smoothed(&self) -> impl Iterator<Item = f64> {
        let count = self.members.len();
        (0..count).map(move |rank| {
            let above = 1.0 - (rank as f64 + 0.5) / count as f64;
            self.threshold + self.scale * (-self.shape * above.ln()).exp_m1() / self.shape
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_recovers_the_shape_of_pareto_quantiles() {
        for shape in [-0.5, 0.2, 0.7, 1.5] {
            let quantile = |rank: i32| (((f64::from(rank) + 0.5) / 1e6).powf(-shape) - 1.0) / shape;
            let found = Tail::of(&(0..1_000_000).map(quantile).collect::<Vec<_>>(), 1.0).unwrap();
            assert!((found.shape - shape).abs() < 0.01, "{} for {shape}", found.shape);
        }
    }
}
