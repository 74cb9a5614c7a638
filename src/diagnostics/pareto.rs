//! How heavy the tail of some importance weights is.
//!
//! A generalised Pareto distribution is fitted to the largest, by the method of Zhang and Stephens
//! (2009), as in Vehtari, Simpson, Gelman, Yao and Gabry (2024).

const SHORTEST_TAIL: usize = 5;
/// The estimate is drawn towards one half, as if by this many more weights.
const PRIOR_WEIGHTS: f64 = 10.0;

/// The shape `k`: the weights have `1 / k` moments. NaN if too few of them differ.
pub fn tail_shape(weights: &[f64]) -> f64 {
    let count = weights.len() as f64;
    let length = (count / 5.0).min(3.0 * count.sqrt()).ceil() as usize;
    if length < SHORTEST_TAIL {
        return f64::NAN;
    }
    let mut weights = weights.to_vec();
    let (tail, &mut threshold, _) = weights.select_nth_unstable_by(length, |a, b| b.total_cmp(a));
    let mut excesses: Vec<f64> = tail.iter().map(|w| w - threshold).filter(|&e| e > 0.0).collect();
    excesses.sort_unstable_by(f64::total_cmp);
    if excesses.len() < SHORTEST_TAIL {
        return f64::NAN;
    }
    let length = excesses.len() as f64;
    let (quartile, largest) =
        (excesses[(length / 4.0 + 0.5) as usize - 1], excesses[excesses.len() - 1]);
    let shape_at = |rate: f64| excesses.iter().map(|e| (-rate * e).ln_1p()).sum::<f64>() / length;

    // The rate is minus the shape over the scale. Its estimate is a mean under its likelihood.
    let nodes = 30 + length.sqrt() as usize;
    let profile = (1..=nodes).map(|node| {
        let rate = largest.recip()
            + (1.0 - (nodes as f64 / (node as f64 - 0.5)).sqrt()) / (3.0 * quartile);
        let shape = shape_at(rate);
        (rate, length * ((-rate / shape).ln() - shape - 1.0))
    });
    let profile: Vec<(f64, f64)> = profile.collect();
    let peak = profile.iter().map(|node| node.1).fold(f64::NEG_INFINITY, f64::max);
    let (moment, mass) =
        profile.iter().fold((0.0, 0.0), |(moment, mass), (rate, log_likelihood)| {
            let weight = (log_likelihood - peak).exp();
            (moment + weight * rate, mass + weight)
        });
    (length * shape_at(moment / mass) + 0.5 * PRIOR_WEIGHTS) / (length + PRIOR_WEIGHTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_recovers_the_shape_of_pareto_quantiles() {
        for shape in [-0.5, 0.2, 0.7, 1.5] {
            let quantile = |rank: i32| ((f64::from(rank) + 0.5) / 1e6).powf(-shape) / shape;
            let found = tail_shape(&(0..1_000_000).map(quantile).collect::<Vec<_>>());
            assert!((found - shape).abs() < 0.01, "{found} for {shape}");
        }
    }
}
