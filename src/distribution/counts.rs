//! Distributions of counts. Their probabilities are Gamma and Beta densities and tails.

use std::sync::OnceLock;

use super::gamma::{Beta, Gamma};
use super::inversion::invert;
use super::{Tails, Univariate, swapped};
use crate::numeric::special::{beta_tails, gamma_tails, log_beta, log_choose, normal_deviate};

pub enum Count {
    Binomial {
        trials: f64,
        probability: f64,
    },
    Poisson {
        rate: f64,
    },
    /// The variance is `rate + dispersion * rate²`.
    NegativeBinomial {
        rate: f64,
        dispersion: f64,
    },
    BetaBinomial {
        trials: f64,
        a: f64,
        b: f64,
        cumulative: OnceLock<Vec<f64>>,
    },
}

/// The two shares of one that have these odds.
fn shares(odds: f64) -> [f64; 2] {
    [(1.0 + odds.recip()).recip(), (1.0 + odds).recip()]
}

/// The probability up to each count, by the ratios of neighbours outwards from the mean.
fn beta_binomial_sums(trials: f64, a: f64, b: f64) -> Vec<f64> {
    let ratio = |count: usize| {
        let (count, left) = (count as f64, trials - count as f64);
        (left / (b + (left - 1.0))) * ((a + count) / (count + 1.0))
    };
    let (mut sums, middle) = (vec![0.0; trials as usize + 1], (trials * (a / (a + b))) as usize);
    // Arithmetic below the normal range is slow.
    let flushed = |term: f64| if term < f64::MIN_POSITIVE { 0.0 } else { term };
    sums[middle] = 1.0;
    for count in middle..trials as usize {
        sums[count + 1] = flushed(sums[count] * ratio(count));
    }
    for count in (0..middle).rev() {
        sums[count] = flushed(sums[count + 1] * ratio(count).recip());
    }
    let mut total = 0.0;
    for sum in &mut sums {
        total += *sum;
        *sum = total;
    }
    sums.iter_mut().for_each(|sum| *sum /= total);
    sums
}

impl Univariate for Count {
    fn is_discrete(&self) -> bool {
        true
    }

    fn support(&self) -> [f64; 2] {
        match *self {
            Self::Binomial { trials, .. } | Self::BetaBinomial { trials, .. } => [0.0, trials],
            Self::Poisson { .. } | Self::NegativeBinomial { .. } => [0.0, f64::INFINITY],
        }
    }

    fn log_density_inside(&self, count: f64) -> f64 {
        match *self {
            Self::Binomial { trials: 1.0, probability } => {
                if count == 0.0 {
                    (-probability).ln_1p()
                } else {
                    probability.ln()
                }
            }
            Self::Binomial { trials, probability } => {
                Beta::new(count + 1.0, trials - count + 1.0).log_density(probability)
                    - trials.ln_1p()
            }
            Self::Poisson { rate } => Gamma::new(count + 1.0).log_density(rate),
            Self::NegativeBinomial { rate, dispersion } => {
                let size = dispersion.recip();
                Beta::new(count + 1.0, size + 1.0).log_density_at(shares(dispersion * rate))
                    - (dispersion * count).ln_1p()
                    - (size + count).ln_1p()
            }
            Self::BetaBinomial { trials, a, b, .. } => {
                log_choose(trials, count) + log_beta(a + count, b + (trials - count))
                    - log_beta(a, b)
            }
        }
    }

    fn tails_inside(&self, count: f64) -> Tails {
        match *self {
            Self::Binomial { trials: 1.0, probability } => [1.0 - probability, probability],
            Self::Binomial { trials, probability } => {
                beta_tails(trials - count, count + 1.0, [1.0 - probability, probability])
            }
            Self::Poisson { rate } => swapped(gamma_tails(count + 1.0, rate)),
            Self::NegativeBinomial { rate, dispersion } => {
                // Long before a count overflows anything, only its ratio to the mean matters.
                let unit = (count / 1e100).max(1.0);
                let place = swapped(shares(dispersion * (rate / unit)));
                beta_tails(dispersion.recip(), count / unit + 1.0, place)
            }
            Self::BetaBinomial { trials, a, b, ref cumulative } => {
                let below =
                    cumulative.get_or_init(|| beta_binomial_sums(trials, a, b))[count as usize];
                [below, 1.0 - below]
            }
        }
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        Tabulated::new(self, 0).quantile_inside(tails)
    }

    fn log_densities(&self, values: &mut [f64]) {
        let tabulated = Tabulated::new(self, values.len());
        values.iter_mut().for_each(|x| *x = tabulated.log_density(*x));
    }

    fn cdfs(&self, values: &mut [f64]) {
        let tabulated = Tabulated::new(self, values.len());
        values.iter_mut().for_each(|x| *x = tabulated.tails(*x)[0]);
    }

    fn quantiles(&self, values: &mut [f64]) {
        let tabulated = Tabulated::new(self, 4 * values.len());
        values.iter_mut().for_each(|p| *p = tabulated.quantile([*p, 1.0 - *p]));
    }

    fn mean(&self) -> f64 {
        match *self {
            Self::Binomial { trials, probability } => trials * probability,
            Self::Poisson { rate } | Self::NegativeBinomial { rate, .. } => rate,
            Self::BetaBinomial { trials, a, b, .. } => trials * (a / (a + b)),
        }
    }

    fn sd(&self) -> f64 {
        let variance_over_mean = match *self {
            Self::Binomial { probability, .. } => 1.0 - probability,
            Self::Poisson { .. } => 1.0,
            Self::NegativeBinomial { rate, dispersion } => 1.0 + dispersion * rate,
            Self::BetaBinomial { trials, a, b, .. } => {
                b / (a + b) * (a + b + trials) / (a + b + 1.0)
            }
        };
        match self.mean() * variance_over_mean {
            f64::INFINITY => self.mean().sqrt() * variance_over_mean.sqrt(),
            variance => variance.sqrt(),
        }
    }
}

/// Keeps its answers for the counts about the mean, since many arguments repeat those.
struct Tabulated<'a> {
    count: &'a Count,
    first: f64,
    entries: Vec<(OnceLock<f64>, OnceLock<Tails>)>,
}

impl<'a> Tabulated<'a> {
    const MAX_ENTRIES: usize = 512;

    fn new(count: &'a Count, arguments: usize) -> Self {
        let size = arguments.min(Self::MAX_ENTRIES);
        let first = (count.mean() - (size / 2) as f64).floor().max(0.0);
        Self { count, first, entries: vec![Default::default(); size] }
    }

    fn entry(&self, count: f64) -> Option<&(OnceLock<f64>, OnceLock<Tails>)> {
        self.entries.get((count - self.first) as usize).filter(|_| count >= self.first)
    }
}

impl Univariate for Tabulated<'_> {
    fn is_discrete(&self) -> bool {
        true
    }

    fn support(&self) -> [f64; 2] {
        self.count.support()
    }

    fn log_density_inside(&self, count: f64) -> f64 {
        let compute = || self.count.log_density_inside(count);
        self.entry(count).map_or_else(compute, |entry| *entry.0.get_or_init(compute))
    }

    fn tails_inside(&self, count: f64) -> Tails {
        let compute = || self.count.tails_inside(count);
        self.entry(count).map_or_else(compute, |entry| *entry.1.get_or_init(compute))
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        if let Count::Binomial { trials: 1.0, probability: probability @ 0.0.. } = *self.count {
            return f64::from(tails[0] > 1.0 - probability);
        }
        invert(self, tails, self.mean() + self.sd() * normal_deviate(tails) - 0.5)
    }

    fn mean(&self) -> f64 {
        self.count.mean()
    }

    fn sd(&self) -> f64 {
        self.count.sd()
    }
}
