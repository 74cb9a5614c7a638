//! The hot core of credibly. Each module uses only the ones above it.

pub mod error;

pub mod runtime;

pub mod numeric;

pub mod distribution;

pub mod data;

pub mod labels;

pub mod statistics;

pub mod linear_map;

pub mod aliasing;

pub mod reduction;

pub mod limits;

pub mod conjugate;

pub mod density;

pub mod constraint;

pub mod link;

pub mod loss;

pub mod family;

pub mod layout;

pub mod likelihood;

pub mod robust;

pub mod diagnostics;

pub mod optimize;

pub mod mcmc;

pub mod variational;

pub mod model;

pub mod prediction;

pub mod evidence;

pub mod wide;

pub mod regression;

pub mod priors;

pub mod absorb;

pub mod mixed;

pub mod latent;

pub mod segments;

pub mod basis;

#[cfg(feature = "python")]
mod bindings;
