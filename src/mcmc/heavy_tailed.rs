//! The distribution of independent proposals: a Gaussian fit, mixed with Student's t.
//!
//! A t distribution alone varies too much in radius to match a Gaussian of many variables. In the
//! mixture, the Gaussian part gets proposals accepted, and the t part covers the tails.

use std::f64::consts::{PI, TAU};

use rand::RngExt;
use rand_distr::ChiSquared;

use crate::density::Whitening;
use crate::numeric::dot;
use crate::runtime::{Random, standard_normals};

const FREEDOM: f64 = 4.0;

/// The mixture in whitened variables, where its density depends on the squared radius alone.
#[derive(Clone, Copy)]
pub struct Radial {
    dimension: usize,
    heavy_share: f64,
    /// Of the Gaussian part and of the heavy one, with their shares.
    log_constants: [f64; 2],
}

impl Radial {
    pub fn new(dimension: usize, heavy_share: f64) -> Self {
        let half = dimension as f64 / 2.0;
        let heavy = libm::lgamma(FREEDOM / 2.0 + half)
            - libm::lgamma(FREEDOM / 2.0)
            - half * (FREEDOM * PI).ln();
        let log_constants = [(-heavy_share).ln_1p() - half * TAU.ln(), heavy_share.ln() + heavy];
        Self { dimension, heavy_share, log_constants }
    }

    pub fn draw(&self, random: &mut Random) -> Vec<f64> {
        let mut scale = 1.0;
        if random.random::<f64>() < self.heavy_share {
            let spread = ChiSquared::new(FREEDOM).expect("the freedom is positive");
            scale = (FREEDOM / random.sample(spread)).sqrt();
        }
        standard_normals(self.dimension, scale, random)
    }

    pub fn log_density(&self, z: &[f64]) -> f64 {
        let square = dot(z, z);
        let gaussian = self.log_constants[0] - 0.5 * square;
        let power = 0.5 * (FREEDOM + self.dimension as f64);
        let heavy = self.log_constants[1] - power * (1.0 + square / FREEDOM).ln();
        gaussian.max(heavy) + (1.0 + (-(gaussian - heavy).abs()).exp()).ln()
    }
}

pub struct HeavyTailed {
    pub fit: Whitening,
    pub radial: Radial,
}
