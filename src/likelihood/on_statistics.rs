//! The Gaussian loss from sufficient statistics, at a cost that does not depend on the rows.

use super::{Evaluation, Order, Standardisation};
use crate::family::Kind;
use crate::layout::Layout;
use crate::numeric::{Double, Triangle};
use crate::statistics::Statistics;

pub struct OnStatistics<'a> {
    pub statistics: &'a Statistics,
    pub units: &'a Standardisation,
}

impl OnStatistics<'_> {
    pub fn layout(&self) -> Layout {
        Layout::of(Kind::gaussian(), self.units.predictors())
    }

    pub fn evaluate(&self, point: &[f64], order: Order) -> Evaluation {
        let Self { statistics, units } = *self;
        let (layout, response) = (self.layout(), units.predictors());
        let (linear, sigma) = (layout.only(), layout.auxiliary(0));
        let (log_sigma, count) = (point[sigma], statistics.totals.count as f64);
        let precision = (-2.0 * log_sigma).exp();

        let coef: Vec<Double> = (point[linear.coefficients()].iter().zip(&units.scale))
            .map(|(coef, scale)| (coef * scale / units.response_scale).into())
            .collect();
        let at_shift: Double =
            coef.iter().zip(&units.shift).map(|(&coef, &shift)| coef * shift).sum();
        let mean = (statistics.residual_mean(&coef) + at_shift - units.centre.into())
            * units.response_scale
            - point[linear.intercept()].into();
        let total = statistics.totals.weight.hi * mean.hi;
        let products = statistics.residual_products(&coef);
        let unit = units.response_scale / statistics.scale[response];
        let square = precision * (products[response].hi.max(0.0) * unit * unit + total * mean.hi);

        let mut gradient = vec![0.0; layout.size()];
        gradient[linear.intercept()] = -precision * total;
        for (j, mean) in units.means(statistics).into_iter().enumerate() {
            let centred = products[j].hi * unit * (units.scale[j] / statistics.scale[j]);
            gradient[linear.coefficient(j)] = -precision * (centred + mean * total);
        }
        gradient[sigma] = count - square;
        let mut hessian = Triangle::zeros(0);
        if order != Order::Gradient {
            hessian = units.gram(statistics, layout, &[precision]);
            if order == Order::RoughHessian {
                hessian[(sigma, sigma)] = (2.0 * count).into();
            } else {
                linear.positions().for_each(|j| hessian[(sigma, j)] = (-2.0 * gradient[j]).into());
                hessian[(sigma, sigma)] = (2.0 * square).into();
            }
        }
        Evaluation { value: 0.5 * square + count * log_sigma, gradient, hessian }
    }
}
