//! Huber's loss with its scale: `scale * (rho(residual / scale) + consistency)`.
//!
//! This is convex in the coefficients and the scale together, and its minimum solves the
//! equations known as Huber's Proposal 2.

use pulp::Simd;

use super::{Loss, Row, Terms};

pub struct Huber {
    pub threshold: f64,
    pub consistency: f64,
    pub scale: f64,
}

impl Loss for Huber {
    const AUXILIARIES: usize = 1;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let z = (row.predictor - row.y) * self.scale.recip();
        let clipped = z.at_least(-self.threshold).at_most(self.threshold);
        let inside = z.abs().if_below(self.threshold, z.constant(1.0), z.constant(0.0));
        let loss = (clipped * (z - clipped * 0.5) + self.consistency) * self.scale;
        let square = clipped * clipped;
        let by_scale = (square * -0.5 + self.consistency) * self.scale;
        Terms::new(loss, clipped, inside * self.scale.recip())
            .with_auxiliary(by_scale, -inside * clipped, by_scale + inside * square * self.scale)
            .weighted(row.weight)
    }
}
