//! Finds an auxiliary parameter, such as sigma, by the secant method on its profile.
//!
//! At the best coefficients for its value, the profile's derivative is the function's own.

use super::newton::Search;
use crate::error::Result;
use crate::optimize::Status;

const MAX_STEPS: usize = 100;
/// The coefficients are found to this share of the auxiliary's distance from its own minimum.
const INNER_SHARE: f64 = 0.01;

impl Search<'_> {
    /// Goes downhill to the first minimum in the variable at `position`.
    pub(super) fn profile(&mut self, position: usize, tolerance: f64) -> Result<Status> {
        let limits = self.limits[position];
        let (mut inner, mut ends) = (tolerance.max(0.1), [f64::NEG_INFINITY, f64::INFINITY]);
        let mut before: Option<[f64; 2]> = None;
        for _ in 0..MAX_STEPS {
            let status = self.run(inner)?;
            if status != Status::Converged {
                return Ok(status);
            }
            let (at, rows, prior) =
                (self.here.point[position], self.here.rows.auxiliary, self.here.priors[position]);
            let (smooth, curvature) = (rows[0] + prior[0], rows[1].abs() + prior[1]);
            let falling = [(true, 1.0), (false, -1.0)].into_iter().find_map(|(upwards, sign)| {
                limits.piece(at, upwards).filter(|piece| sign * (smooth + piece.derivative) < 0.0)
            });
            let derivative = falling.map_or(0.0, |piece| smooth + piece.derivative);
            // The coefficients follow the auxiliary, which makes the profile the flatter of the two.
            let secant = before.map(|[there, slope]| (derivative - slope) / (at - there));
            let rise =
                secant.filter(|&rise| rise > 0.0).map_or(curvature, |rise| rise.min(curvature));
            let distance = if derivative == 0.0 { 0.0 } else { derivative.abs() / rise.sqrt() };
            let is_close =
                distance <= tolerance || (ends[1] - ends[0]) * curvature.sqrt() <= tolerance;
            let wanted = tolerance.max(INNER_SHARE * derivative.abs() / curvature.sqrt());
            if inner > 10.0 * wanted || (is_close && inner > tolerance) {
                inner = if is_close { tolerance } else { wanted };
                continue;
            }
            let Some(piece) = falling.filter(|_| !is_close) else { return Ok(Status::Converged) };

            ends[usize::from(derivative > 0.0)] = at;
            let longest =
                before.map_or(0.5, |[there, _]| 2.0 * (at - there).abs()).min(limits.reach);
            let step = if secant.is_some_and(|rise| rise <= 0.0) {
                longest
            } else {
                longest.min(derivative.abs() / rise)
            };
            let mut next = (at - step.copysign(derivative)).clamp(piece.low, piece.high);
            if next <= ends[0] || next >= ends[1] {
                next = 0.5 * (ends[0] + ends[1]);
            }
            (self.here.point[position], before) = (next, Some([at, derivative]));
            inner = tolerance.max(0.1 * wanted);
            self.dual.iter_mut().for_each(|dual| dual.tighten());
            self.reevaluate()?;
        }
        Ok(Status::OutOfSteps)
    }
}
