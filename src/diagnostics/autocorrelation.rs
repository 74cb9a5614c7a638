//! Variances and autocorrelations of chains that are split in half, so that a trend shows too.

use std::sync::Arc;

use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlannerScalar};

pub struct Halves {
    count: usize,
    length: usize,
    transform: Arc<dyn Fft<f64>>,
}

impl Halves {
    pub fn new(chains: usize, draws: usize) -> Self {
        let length = draws / 2;
        let transform = FftPlannerScalar::new().plan_fft_forward((2 * length).next_power_of_two());
        Self { count: 2 * chains, length, transform }
    }

    pub fn total(&self) -> usize {
        self.count * self.length
    }

    /// The chains without their middle draws, if their length is odd.
    pub fn split(&self, values: &[f64]) -> Vec<f64> {
        let chains = values.chunks(2 * values.len() / self.count);
        let halves =
            chains.flat_map(|chain| [&chain[..self.length], &chain[chain.len() - self.length..]]);
        halves.collect::<Vec<_>>().concat()
    }

    /// The halves' means, their mean variance, and the estimate of the whole variance.
    fn variances(&self, values: &[f64]) -> (Vec<f64>, f64, f64) {
        let mean = |values: &[f64]| sum_of(values, |value| value) / values.len() as f64;
        let squares = |values: &[f64], mean: f64| sum_of(values, |value| (value - mean).powi(2));
        let means: Vec<f64> = values.chunks(self.length).map(mean).collect();
        let total: f64 =
            values.chunks(self.length).zip(&means).map(|(half, &mean)| squares(half, mean)).sum();
        let between = squares(&means, mean(&means)) / (self.count - 1) as f64;
        let within = total / (self.total() - self.count) as f64;
        (means, within, total / self.total() as f64 + between)
    }

    pub fn r_hat(&self, values: &[f64]) -> f64 {
        let (_, within, whole) = self.variances(values);
        (whole / within).sqrt()
    }

    /// The halves' mean autocovariance at each lag.
    fn autocovariances(&self, values: &[f64], means: &[f64]) -> Vec<f64> {
        let zeros = |length: usize| vec![Complex::<f64>::ZERO; length];
        let size = self.transform.len();
        let (mut power, mut pair) = (zeros(size), zeros(size));
        let mut scratch = zeros(self.transform.get_inplace_scratch_len());
        // With one half as the real part and one as the imaginary, a transform serves both.
        for (chain, means) in values.chunks(2 * self.length).zip(means.chunks(2)) {
            let (first, second) = chain.split_at(self.length);
            for (entry, (a, b)) in pair.iter_mut().zip(first.iter().zip(second)) {
                *entry = Complex::new(a - means[0], b - means[1]);
            }
            pair[self.length..].fill(Complex::ZERO);
            self.transform.process_with_scratch(&mut pair, &mut scratch);
            power.iter_mut().zip(&pair).for_each(|(sum, entry)| sum.re += entry.norm_sqr());
        }
        self.transform.process_with_scratch(&mut power, &mut scratch);
        power[..self.length].iter().map(|entry| entry.re / (size * self.total()) as f64).collect()
    }

    /// By Geyer's initial monotone sequence: pairs of lags count while their sum is positive.
    pub fn effective_size(&self, values: &[f64]) -> f64 {
        let (total, (means, within, whole)) = (self.total() as f64, self.variances(values));
        if whole == 0.0 {
            return total;
        }
        let autocovariances = self.autocovariances(values, &means);
        let correlation =
            |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - autocovariances[lag]) / whole };
        let pair = |lag: usize| correlation(lag) + correlation(lag + 1);
        let (mut lag, mut least, mut sum) = (0, f64::INFINITY, 0.0);
        while lag + 4 < self.length && pair(lag) > 0.0 {
            least = least.min(pair(lag));
            sum += least;
            lag += 2;
        }
        let last = if pair(lag) >= 0.0 { correlation(lag) } else { correlation(lag).max(0.0) };
        total / (2.0 * sum - 1.0 + last).max(total.log10().recip())
    }
}

/// Eight running sums, which the compiler keeps in vectors.
fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let ((whole, rest), mut sums) = (values.as_chunks::<8>(), [0.0; 8]);
    for chunk in whole {
        sums.iter_mut().zip(chunk).for_each(|(sum, &value)| *sum += term(value));
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| term(value)).sum::<f64>()
}
