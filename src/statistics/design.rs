//! A few rows that have the same sums of squares as all of them.
//!
//! In both functions, `fit` is the least-squares fit on `columns`. The parameters are the linear
//! predictor at `origin` and then a coefficient for every predictor.

use faer::Mat;

use super::{Solution, Statistics};
use crate::numeric::dot;

impl Statistics {
    /// A matrix of full row rank, whose products are those of the weighted design. With an
    /// intercept, its first row is the mean. It is zero for the parameters that are not in the fit.
    pub fn design_factor(
        &self,
        fit: &Solution,
        columns: &[usize],
        intercept: bool,
        origin: &[f64],
    ) -> Mat<f64> {
        let (first, root_weight) = (usize::from(intercept), self.totals.weight.hi.sqrt());
        let mut factor = Mat::zeros(first + fit.factor.nrows(), 1 + self.predictors());
        for (values, &j) in fit.factor.col_iter().zip(columns) {
            factor.get_mut(first.., 1 + j).copy_from(values);
        }
        if intercept {
            factor[(0, 0)] = root_weight;
            for &j in columns {
                factor[(0, 1 + j)] = root_weight * (self.mean[j] - origin[j].into()).hi;
            }
        }
        factor
    }

    /// The residuals of those rows at `parameters`. The fit's own residuals come on top of them.
    pub fn design_target(
        &self,
        fit: &Solution,
        columns: &[usize],
        intercept: bool,
        origin: &[f64],
        parameters: &[f64],
    ) -> Vec<f64> {
        let coef: Vec<f64> = columns.iter().map(|&j| parameters[1 + j]).collect();
        let fitted = &fit.factor * faer::ColRef::from_slice(&coef);
        let mut target: Vec<f64> =
            fit.effects.iter().zip(fitted.iter()).map(|(effect, fitted)| effect - fitted).collect();
        if intercept {
            let gaps: Vec<f64> =
                columns.iter().map(|&j| (self.mean[j] - origin[j].into()).hi).collect();
            let level = (self.means()[self.predictors()] - parameters[0].into()).hi;
            target.insert(0, self.totals.weight.hi.sqrt() * (level - dot(&gaps, &coef)));
        }
        target
    }
}
