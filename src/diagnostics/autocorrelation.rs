//! Variances and autocorrelations of chains that are split in half, so that a trend shows too.

use std::cell::LazyCell;

use crate::numeric::sum_of;
use rustfft::FftPlannerScalar;
use rustfft::num_complex::Complex;

/// Most chains need only the first few lags, which are quicker found one by one.
const DIRECT_LAGS: usize = 64;

pub struct Halves {
    count: usize,
    length: usize,
}

impl Halves {
    pub fn new(chains: usize, draws: usize) -> Self {
        Self { count: 2 * chains, length: draws / 2 }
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
        let mean = |values: &[f64]| sum_of(values, values, |value, _| value) / values.len() as f64;
        let squares =
            |values: &[f64], mean: f64| sum_of(values, values, |value, _| (value - mean).powi(2));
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

    /// The centred halves' mean autocovariance at every lag.
    fn autocovariances(&self, centred: &[f64]) -> Vec<f64> {
        let size = (2 * self.length).next_power_of_two();
        let transform = FftPlannerScalar::new().plan_fft_forward(size);
        let mut power = vec![Complex::<f64>::ZERO; size];
        for half in centred.chunks(self.length) {
            let mut spectrum: Vec<_> = half.iter().map(Complex::from).collect();
            spectrum.resize(size, Complex::ZERO);
            transform.process(&mut spectrum);
            power.iter_mut().zip(spectrum).for_each(|(sum, entry)| sum.re += entry.norm_sqr());
        }
        transform.process(&mut power);
        power[..self.length].iter().map(|entry| entry.re / (size * self.total()) as f64).collect()
    }

    /// By Geyer's initial monotone sequence: pairs of lags count while their sum is positive.
    pub fn effective_size(&self, values: &[f64]) -> f64 {
        let (total, (means, within, whole)) = (self.total() as f64, self.variances(values));
        if whole == 0.0 {
            return total;
        }
        let mut centred = values.to_vec();
        for (half, mean) in centred.chunks_mut(self.length).zip(means) {
            half.iter_mut().for_each(|value| *value -= mean);
        }
        let all = LazyCell::new(|| self.autocovariances(&centred));
        let correlation = |lag: usize| {
            let product = |half: &[f64]| sum_of(half, &half[lag..], |a, b| a * b);
            let autocovariance = match lag {
                0 => return 1.0,
                1..DIRECT_LAGS => centred.chunks(self.length).map(product).sum::<f64>() / total,
                _ => all[lag],
            };
            1.0 - (within - autocovariance) / whole
        };
        let (mut lag, mut least, mut sum) = (0, f64::INFINITY, 0.0);
        let mut pair = correlation(0) + correlation(1);
        while lag + 4 < self.length && pair > 0.0 {
            least = least.min(pair);
            sum += least;
            lag += 2;
            pair = correlation(lag) + correlation(lag + 1);
        }
        let last = if pair >= 0.0 { correlation(lag) } else { correlation(lag).max(0.0) };
        total / (2.0 * sum - 1.0 + last).max(total.log10().recip())
    }
}
