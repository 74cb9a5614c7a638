//! Polynomials that are orthogonal on the training rows.

use std::f64::consts::PI;
use std::ops::Range;

use faer::{ColRef, Mat, RowRef};

use super::Points;
use crate::runtime::{BLOCK_ROWS, blocks};

/// Rounding has spoilt polynomials whose mean product is beyond this.
const MAX_OVERLAP: f64 = 1e-3;

/// From degree one up, by their three-term recurrence in a variable between -1 and 1.
pub struct Recurrence {
    pub middle: f64,
    pub half: f64,
    pub centres: Vec<f64>,
    /// A zero, and then one for each centre.
    pub sizes: Vec<f64>,
    pub divisor: f64,
}

fn has_more_distinct_than(count: usize, values: &[f64]) -> bool {
    let mut seen = Vec::new();
    values.iter().any(|value| {
        if !seen.contains(value) {
            seen.push(*value);
        }
        seen.len() > count
    })
}

/// The sum over the rows of the product of all the `factors` and `last`.
fn sum_products(factors: &[&[f64]], last: &[f64]) -> f64 {
    let sum_block = |rows: Range<usize>| {
        let products = &mut [1.0; BLOCK_ROWS][..rows.len()];
        for factor in factors {
            products.iter_mut().zip(&factor[rows.clone()]).for_each(|(product, x)| *product *= x);
        }
        RowRef::from_slice(products) * ColRef::from_slice(&last[rows])
    };
    blocks(0..last.len()).map(sum_block).sum()
}

impl Recurrence {
    /// Of variance one on values that differ, by Stieltjes's procedure. None if they are so skewed
    /// that rounding would decide the curve.
    pub fn learn(points: Points, degree: usize) -> Option<Self> {
        let Points { values: mut t, weights } = points;
        let mut weights = weights.unwrap_or_else(|| vec![1.0; t.len()]);
        let (low, high) = t
            .iter()
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &x| (x.min(low), x.max(high)));
        let (middle, half) = (low / 2.0 + high / 2.0, high / 2.0 - low / 2.0);
        t.iter_mut().for_each(|x| *x = (*x - middle) / half);
        if !has_more_distinct_than(degree, &t) {
            // Too few values define too few orthogonal polynomials, so Chebyshev's points join them.
            t.extend((0..=degree).map(|k| (PI * k as f64 / degree as f64).cos()));
            weights.resize(t.len(), 1.0);
        }
        let total: f64 = weights.iter().sum();
        let (mut centres, mut sizes) = (Vec::new(), vec![0.0]);
        let (mut before, mut now) = (vec![0.0; t.len()], vec![1.0; t.len()]);
        for k in 0..degree {
            let centre = sum_products(&[&weights, &t, &now], &now) / total;
            // The next polynomial takes the place of the one before.
            for ((before, t), now) in before.iter_mut().zip(&t).zip(&now) {
                *before = (t - centre) * now - sizes[k] * *before;
            }
            let size = (sum_products(&[&weights, &before], &before) / total).sqrt();
            before.iter_mut().for_each(|after| *after /= size);
            std::mem::swap(&mut before, &mut now);
            centres.push(centre);
            sizes.push(size);
        }
        let found = Self { middle, half, centres, sizes, divisor: 1.0 };
        let mut overlaps = vec![0.0; degree.saturating_sub(1)];
        for rows in blocks(0..t.len()) {
            let terms = found.at(&t[rows.clone()]);
            let last = [&weights[rows.clone()], &now[rows]];
            for (k, overlap) in overlaps.iter_mut().enumerate() {
                *overlap += sum_products(&last, terms.col_as_slice(k)) / total;
            }
        }
        (!overlaps.iter().any(|overlap| overlap.abs() > MAX_OVERLAP)).then_some(found)
    }

    /// Each polynomial, in any linear form: given that of `one`, and how to multiply one by the
    /// variable less a centre.
    fn terms(&self, one: Vec<f64>, times: impl Fn(&[f64], f64) -> Vec<f64>) -> Mat<f64> {
        let mut terms = Mat::zeros(one.len(), self.centres.len());
        let (mut before, mut now) = (vec![0.0; one.len()], one);
        for (k, &centre) in self.centres.iter().enumerate() {
            let mut after = times(&now, centre);
            let (size, next_size, divisor) = (self.sizes[k], self.sizes[k + 1], self.divisor);
            for ((after, before), term) in
                after.iter_mut().zip(&before).zip(terms.col_as_slice_mut(k))
            {
                *after = (*after - size * before) / next_size;
                *term = *after / divisor;
            }
            (before, now) = (now, after);
        }
        terms
    }

    pub(super) fn columns(&self, x: &[f64]) -> Mat<f64> {
        let t: Vec<f64> = x.iter().map(|x| (x - self.middle) / self.half).collect();
        self.at(&t)
    }

    /// The linear form is the values, and then the slopes.
    pub(super) fn slopes(&self, x: &[f64]) -> Mat<f64> {
        let count = x.len();
        let both = self.terms([vec![1.0; count], vec![0.0; count]].concat(), |form, centre| {
            let factor = |k: usize| (x[k % count] - self.middle) / self.half - centre;
            let extra = |k: usize| if k < count { 0.0 } else { form[k - count] / self.half };
            (0..2 * count).map(|k| factor(k) * form[k] + extra(k)).collect()
        });
        both.subrows(count, count).to_owned()
    }

    /// At values of the variable between -1 and 1.
    fn at(&self, t: &[f64]) -> Mat<f64> {
        self.terms(vec![1.0; t.len()], |values, centre| {
            t.iter().zip(values).map(|(t, value)| (t - centre) * value).collect()
        })
    }

    /// A column for each polynomial: its coefficients on the predictor's powers, from zero up.
    pub fn in_powers(&self) -> Mat<f64> {
        let count = 1 + self.centres.len();
        self.terms((0..count).map(|k| f64::from(k == 0)).collect(), |powers, centre| {
            let raised = |k: usize| if k == 0 { 0.0 } else { powers[k - 1] / self.half };
            (0..count).map(|k| raised(k) - (self.middle / self.half + centre) * powers[k]).collect()
        })
    }
}
