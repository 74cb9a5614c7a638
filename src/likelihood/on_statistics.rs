//! The Gaussian loss from sufficient statistics, at a cost that does not depend on the rows.

use super::{Evaluation, Order, Standardisation};
use crate::numeric::{Double, Triangle};
use crate::statistics::Statistics;

pub struct OnStatistics<'a> {
    pub statistics: &'a Statistics,
    pub units: &'a Standardisation,
}

impl OnStatistics<'_> {
    pub fn evaluate(&self, point: &[f64], order: Order) -> Evaluation {
        let Self { statistics, units } = *self;
        let last = units.predictors();
        let (log_sigma, count) = (point[last + 1], statistics.totals.count as f64);
        let precision = (-2.0 * log_sigma).exp();

        let coef: Vec<Double> = (0..last)
            .map(|j| (point[j + 1] * units.scale[j] / units.response_scale).into())
            .collect();
        let at_shift: Double =
            coef.iter().zip(&units.shift).map(|(&coef, &shift)| coef * shift).sum();
        let mean = (statistics.residual_mean(&coef) + at_shift - units.centre.into())
            * units.response_scale
            - point[0].into();
        let total = statistics.totals.weight.hi * mean.hi;
        let (products, unit) =
            (statistics.residual_products(&coef), units.response_scale / statistics.scale[last]);
        let square = precision * (products[last].hi.max(0.0) * unit * unit + total * mean.hi);

        let mut gradient = vec![-precision * total];
        for (j, mean) in units.means(statistics).into_iter().enumerate() {
            let centred = products[j].hi * unit * (units.scale[j] / statistics.scale[j]);
            gradient.push(-precision * (centred + mean * total));
        }
        let mut hessian = Triangle::zeros(0);
        if order != Order::Gradient {
            hessian = units.gram(statistics, precision, last + 2);
            for (j, slope) in gradient.iter().enumerate() {
                hessian[(last + 1, j)] =
                    if order == Order::RoughHessian { 0.0 } else { -2.0 * slope }.into();
            }
            hessian[(last + 1, last + 1)] =
                (2.0 * if order == Order::RoughHessian { count } else { square }).into();
        }
        gradient.push(count - square);
        Evaluation { value: 0.5 * square + count * log_sigma, gradient, hessian }
    }
}
