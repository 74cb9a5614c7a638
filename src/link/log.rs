//! The linear predictor is the logarithm of the mean, or of a multiple of it.

use super::{Link, Range};
use crate::numeric::exp_in_place;

pub static LINK: Link = Link {
    name: "log",
    scale: "log scale",
    range: Range::Positive { normal_moments },
    forward: f64::ln,
    inverse: exp_in_place,
    log_derivative: |predictor| predictor,
};

fn normal_moments(loc: f64, scale: f64) -> [f64; 2] {
    let mean = (loc + 0.5 * scale * scale).exp();
    [mean, mean * (scale * scale).exp_m1().sqrt()]
}
