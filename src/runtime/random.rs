//! Random streams that are the same on every platform.

use rand::SeedableRng;

pub type Random = rand_xoshiro::Xoshiro256PlusPlus;

/// The `index`-th of the streams of `seed`, which do not overlap.
pub fn stream(seed: u64, index: usize) -> Random {
    let mut random = Random::seed_from_u64(seed);
    (0..index).for_each(|_| random.jump());
    random
}
