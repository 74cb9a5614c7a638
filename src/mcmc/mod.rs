//! Markov chain samplers. They know a [`LogDensity`](crate::density::LogDensity), and nothing of
//! regression.

mod chain;
mod heavy_tailed;
mod independence;
mod landmarks;
mod leaps;
mod moments;
mod nuts;
mod pilot;
mod scout;
mod strategy;
mod supervisor;
mod walk;
mod warm_up;

pub use chain::{Method, Tally};
pub use strategy::{Choice, sample_from, sample_near, sample_with};
pub use supervisor::{Fault, LEAST_ESS, MOST_R_HAT, Plan, Run};
pub use walk::Proposal;
