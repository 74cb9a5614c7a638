//! Markov chain samplers. They know a [`LogDensity`](crate::density::LogDensity), and nothing of
//! regression.

mod chain;
mod heavy_tailed;
mod independence;
mod initial_scales;
mod leaps;
mod missed_modes;
mod moments;
mod nuts;
mod pilot;
mod recentre;
mod strategy;
mod supervisor;
mod trajectories;
mod walk;
mod warm_up;

pub use chain::{Chain, Method, Sampler, Tally};
pub use nuts::USUAL_ACCEPTANCE;
pub use strategy::{
    CAUTIOUS_ACCEPTANCES, Choice, explore_briefly, sample_by, sample_from, sample_near,
    sample_transported, sample_uncorrelated, sample_with,
};
pub use supervisor::{Fault, HOPELESS_R_HAT, MAX_R_HAT, MIN_ESS, Options, Run, USUAL_DRAWS};
pub use trajectories::{Gradient, Particle, Position, Trajectories};
pub use walk::Proposal;
