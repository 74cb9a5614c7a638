//! The rows' loss as a function of their linear predictors, and of any one auxiliary.

use super::newton::Problem;
use crate::data::{Matrix, Predictors, Rows};
use crate::error::Result;
use crate::likelihood::{Likelihood, Order, Standardisation};
use crate::runtime::Job;

/// No row's curvature counts as less than this share of the square of its slope over its weight.
/// That keeps a Newton step finite where the loss is straight.
const MIN_CURVATURE: f64 = 1e-8;

#[derive(Default)]
pub struct Derivatives {
    pub value: f64,
    /// By each row's linear predictor.
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
    /// The first two by the auxiliary's variable.
    pub auxiliary: [f64; 2],
}

impl Problem<'_> {
    /// `predictors` are standardised, and lack their offsets.
    pub(super) fn derivatives(
        &self,
        predictors: &[f64],
        auxiliaries: &[f64],
        job: &Job,
    ) -> Result<Derivatives> {
        if self.kind.is_gaussian() {
            return Ok(self.squares(predictors, auxiliaries[0]));
        }
        // The family sees a model whose one column is the linear predictor.
        let Standardisation { centre, response_scale, .. } = *self.units;
        let units = &Standardisation { shift: vec![0.0], scale: vec![1.0], centre, response_scale };
        let rows = Rows { x: Predictors::Array(Matrix::from_rows(predictors, 1)), ..self.rows };
        let likelihood =
            Likelihood { kind: self.kind, rows, units, statistics: None, partitioned: None };
        let (layout, length) = (likelihood.layout(), likelihood.row_length());
        let mut each = vec![0.0; predictors.len() * length];
        let point = layout.join(0.0, &[1.0], auxiliaries);
        let order = if auxiliaries.is_empty() { Order::Gradient } else { Order::Hessian };
        let total = likelihood.evaluate(&point, order, job)?;
        likelihood.row_derivatives(&point, &mut each, job)?;
        let curvature = |(row, terms): (usize, &[f64])| match terms[1] {
            0.0 => terms[0].abs(),
            slope => terms[0].abs().max(MIN_CURVATURE * slope * slope / rows.weight(row)),
        };
        Ok(Derivatives {
            value: total.value,
            slopes: each.chunks(length).map(|terms| terms[1]).collect(),
            curvatures: each.chunks(length).enumerate().map(curvature).collect(),
            auxiliary: layout
                .auxiliaries()
                .next()
                .map_or([0.0; 2], |j| [total.gradient[j], total.hessian[(j, j)].hi]),
        })
    }

    /// The rows may be fewer or more than those that they stand for.
    fn squares(&self, predictors: &[f64], log_sigma: f64) -> Derivatives {
        let (rows, precision) = (&self.rows, (-2.0 * log_sigma).exp());
        let Standardisation { centre, response_scale, .. } = *self.units;
        let (mut slopes, mut curvatures, mut square) =
            (vec![0.0; rows.count()], vec![0.0; rows.count()], 0.0);
        for row in rows.counted() {
            let response = (rows.y.get(row, 0) - centre - rows.offset_of(row)) * response_scale;
            let (residual, weight) = (predictors[row] - response, rows.weight(row) * precision);
            (slopes[row], curvatures[row]) = (weight * residual, weight);
            square += weight * residual * residual;
        }
        let auxiliary = [self.count - square, 2.0 * square];
        Derivatives { value: 0.5 * square + self.count * log_sigma, slopes, curvatures, auxiliary }
    }
}
