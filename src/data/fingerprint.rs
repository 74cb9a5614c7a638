//! A hash of the rows, taken as they are read.
//!
//! Results keep the caller's arrays rather than a copy. Before they read those again, the hash
//! tells whether anything has changed. It guards against accidents, not against adversaries.

use super::{Block, Rows};
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

pub(super) const KEY_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// A step of SplitMix64.
pub(super) const fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(KEY_STEP);
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

pub(super) static ROW_KEYS: [u64; BLOCK_ROWS] = {
    let mut keys = [0; BLOCK_ROWS];
    let mut row = 0;
    while row < BLOCK_ROWS {
        keys[row] = mix(row as u64);
        row += 1;
    }
    keys
};

/// One term of a hash, under a key for its position: the product of halves of UMAC's NH.
#[inline(always)]
pub(super) fn keyed_product(value: f64, key: u64) -> u64 {
    let keyed = value.to_bits() ^ key;
    (keyed & 0xffff_ffff) * (keyed >> 32)
}

impl Fingerprint {
    /// The hash of two sets of blocks, in either order.
    pub fn and(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

/// The hash of all the rows, in a pass of its own.
pub fn fingerprint(rows: &Rows<'_>, job: &Job) -> Result<Fingerprint> {
    let shift = vec![0.0; rows.predictors()];
    let hash_span = |span| {
        let mut block = Block::new(rows, &shift, 0);
        blocks_of(span, rows.x.block_rows()).try_fold(Fingerprint::default(), |hash, range| {
            job.check()?;
            Ok(hash.and(block.read_and_hash(rows, range)))
        })
    };
    job.reduce(rows.count(), hash_span, Fingerprint::and)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;

    #[test]
    fn common_edits_change_the_hash() {
        let hash = |x: &[f64], columns| {
            let x = Matrix::from_rows(x, columns);
            let y = Matrix::from_rows(&[1.0; 1200][..x.rows()], 1);
            fingerprint(&Rows::new(x, y), &Job::sequential()).unwrap()
        };
        let original: Vec<f64> = (0..1200).map(|index| (index % 7) as f64).collect();
        let edits: [fn(&mut [f64]); 6] = [
            |x| x[701] += 1e-12,
            |x| x.swap(2, 4),
            |x| x.swap(2, 3),
            |x| x.swap(2, 2 + 4 * BLOCK_ROWS),
            |x| x.iter_mut().for_each(|value| *value = -*value),
            |x| x.iter_mut().for_each(|value| *value += 1.0),
        ];
        for edit in edits {
            let mut edited = original.clone();
            edit(&mut edited);
            for columns in [2, 4, 5] {
                assert_ne!(hash(&edited, columns), hash(&original, columns));
            }
        }
    }
}
