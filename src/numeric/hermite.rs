//! Gauss-Hermite rules for the standard Normal distribution.

use std::sync::OnceLock;

pub const MAX_NODES: usize = 200;

pub struct Rule {
    pub nodes: Vec<f64>,
    /// They keep their digits at the far nodes too.
    pub log_weights: Vec<f64>,
}

/// The nodes are Golub and Welsch's eigenvalues, and the weights Christoffel's numbers.
pub fn rule(count: usize) -> &'static Rule {
    static RULES: [OnceLock<Rule>; MAX_NODES + 1] = [const { OnceLock::new() }; MAX_NODES + 1];
    RULES[count].get_or_init(|| {
        let entry = |i: usize, j: usize| if i == j + 1 { (i as f64).sqrt() } else { 0.0 };
        let nodes =
            faer::Mat::from_fn(count, count, entry).self_adjoint_eigenvalues(faer::Side::Lower);
        let nodes: Vec<f64> = nodes.expect("the matrix is small and finite");
        let log_weight = |&node: &f64| {
            let (mut before, mut value, mut squares) = (0.0, 1.0, 0.0f64);
            for degree in (0..count).map(|degree| degree as f64) {
                squares += value * value;
                (before, value) =
                    (value, (node * value - degree.sqrt() * before) / (degree + 1.0).sqrt());
            }
            -squares.ln()
        };
        Rule { log_weights: nodes.iter().map(log_weight).collect(), nodes }
    })
}
