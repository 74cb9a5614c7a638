//! The hot core of credibly. Each module uses only the ones above it.

pub mod error;

pub mod runtime;

pub mod numeric;

pub mod data;

pub mod statistics;

pub mod family;

pub mod likelihood;

pub mod optimize;

pub mod model;

#[cfg(feature = "python")]
mod bindings;
