//! A power of the residual's size: `(residual^2 + smoothing^2)^(power / 2) / power`.
//!
//! Powers below two have no curvature at zero without smoothing, and are found as its limit.

use pulp::Simd;

use super::{Loss, Row, Terms};

pub struct Power {
    pub power: f64,
    pub smoothing: f64,
}

impl Loss for Power {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let excess = row.predictor - row.y;
        let smoothing = self.smoothing * self.smoothing;
        let square = (excess * excess + smoothing).at_least(1e-200);
        let ratio = (square.ln() * (0.5 * self.power - 1.0)).exp();
        let curvature =
            ratio * ((square.recip() * smoothing) * (2.0 - self.power) + (self.power - 1.0));
        Terms::new(ratio * square * self.power.recip(), ratio * excess, curvature)
            .weighted(row.weight)
    }
}
