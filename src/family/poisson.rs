//! Counts, with the logarithm of their mean as the linear predictor.

use pulp::Simd;

use super::{Family, Row, Terms};

pub struct Poisson;

impl Family for Poisson {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd>(&self, row: Row<S>) -> Terms<S> {
        let mean = row.predictor.exp();
        Terms::new(mean - row.y * row.predictor, mean - row.y, mean).weighted(row.weight)
    }
}
