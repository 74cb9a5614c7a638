//! The linear predictor is the mean.

use super::{Link, Range};

pub static LINK: Link = Link {
    name: "identity",
    scale: "mean response",
    range: Range::Real,
    forward: |mean| mean,
    inverse: |_| {},
    log_derivative: |_| 0.0,
};
