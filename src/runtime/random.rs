//! Random streams that are the same on every platform.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

pub type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// The `index`-th of the streams of `seed`, which do not overlap.
pub fn stream(seed: u64, index: usize) -> Random {
    let mut random = Random::seed_from_u64(seed);
    (0..index).for_each(|_| random.jump());
    random
}

pub fn standard_normals(count: usize, scale: f64, random: &mut Random) -> Vec<f64> {
    (0..count).map(|_| scale * random.sample::<f64, _>(StandardNormal)).collect()
}
