//! The hot core of credibly. Each module uses only the ones above it.

pub mod error;

pub mod runtime;

pub mod numeric;

pub mod data;

pub mod statistics;

#[cfg(feature = "python")]
mod bindings;
