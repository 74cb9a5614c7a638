//! The residual's size, smoothed by the logarithmic barrier of its linear programme.
//!
//! The minima for falling `smoothing` are that programme's central path. The function is
//! self-concordant, so a short Newton step proves that the minimum is near.

use pulp::Simd;

use super::{Loss, Row, Terms};

pub struct Absolute {
    pub smoothing: f64,
    /// This times the excess is added. At `1 - 2 q`, the loss is twice that of the quantile `q`.
    pub tilt: f64,
}

impl Loss for Absolute {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let (excess, smoothing) = (row.predictor - row.y, self.smoothing);
        let size = (excess * excess + smoothing * smoothing).sqrt();
        let bound = size + smoothing;
        let inverse = (size * bound).recip();
        let loss = size - (bound * (0.5 / smoothing)).ln() * smoothing;
        Terms::new(
            loss + excess * self.tilt,
            excess * size * inverse + self.tilt,
            inverse * smoothing,
        )
        .weighted(row.weight)
    }
}
