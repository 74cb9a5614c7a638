//! The tanh-sinh rule, whose nodes crowd to the ends of the range, where poles may be.

use std::f64::consts::PI;
use std::sync::LazyLock;

const STEP: f64 = 1.0 / 16.0;
/// On each side of the middle, so many steps come within 1e-15 of the ends, and within 1e-270.
const STEPS: usize = 50;
const FAR_STEPS: usize = 96;

pub struct Node {
    /// The distances from zero and from one.
    pub place: [f64; 2],
    pub weight: f64,
}

static NODES: LazyLock<Vec<Node>> = LazyLock::new(|| {
    let node = |index: usize| {
        let t = STEP * (index as f64 - FAR_STEPS as f64);
        let place = [-t, t].map(|t| (1.0 + (PI * t.sinh()).exp()).recip());
        Node { place, weight: STEP * PI * t.cosh() * place[0] * place[1] }
    };
    (0..=2 * FAR_STEPS).map(node).collect()
});

/// Between zero and one, for a bounded integrand.
pub fn nodes() -> &'static [Node] {
    &NODES[FAR_STEPS - STEPS..=FAR_STEPS + STEPS]
}

/// For one that grows as a power towards the ends.
pub fn far_nodes() -> &'static [Node] {
    &NODES
}

pub fn integral(from: f64, to: f64, function: impl Fn(f64) -> f64) -> f64 {
    let term = |node: &Node| node.weight * function(from + (to - from) * node.place[0]);
    (to - from) * nodes().iter().map(term).sum::<f64>()
}
