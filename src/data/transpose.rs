//! Turns rows of adjacent values into panel columns, four by four, with AVX2.

use std::arch::x86_64::*;

use pulp::x86::V3;

use super::Element;
use super::fingerprint::{KEY_STEP, mix};
use crate::numeric::{Panel, Prefetcher, Runs, Stretch, prefetch_into};

/// Rows taken together, so that each visit to a column writes a whole cache line.
const ROWS: usize = 8;

/// The byte shuffle that rotates each 64-bit lane by eight bits.
const ROTATE_BYTES: [[u8; 16]; 2] = [[7, 0, 1, 2, 3, 4, 5, 6, 15, 8, 9, 10, 11, 12, 13, 14]; 2];

/// Fills the panel's columns from `first` on with the rows less `shift`, as far as whole groups
/// of rows go, and returns how many rows that was, with their hash if `HASH`. Meanwhile it
/// fetches `next`.
///
/// # Safety
/// For each of the panel's rows, `row` must point to `shift.len()` adjacent readable elements.
pub unsafe fn read<const HASH: bool>(
    _proof: V3,
    element: Element,
    row: impl Fn(usize) -> *const u8,
    shift: &[f64],
    panel: &mut Panel,
    first: usize,
    next: Runs<'_>,
) -> (usize, u64) {
    if shift.len() < 4 {
        return (0, 0);
    }
    assert!(first + shift.len() <= panel.columns());
    let rows = panel.rows() / ROWS * ROWS;
    let (output, stride) = panel.columns_from_mut(first);
    let output = output.as_mut_ptr();
    let next = Prefetcher::new(next, 1, rows / ROWS * 2 * shift.len().div_ceil(4)).next_loop();
    // SAFETY: a `V3` exists only where AVX2 does, the assertion bounds the output, and the caller
    // vouches for the input.
    let hash = unsafe {
        match element {
            Element::F64 => transpose::<false, HASH>(row, rows, shift, output, stride, next),
            Element::F32 => transpose::<true, HASH>(row, rows, shift, output, stride, next),
            _ => unreachable!("only floats are transposed"),
        }
    };
    (rows, hash)
}

/// # Safety
/// As for [`read`], and `output` must hold `shift.len()` columns of `rows` values, `stride` apart.
#[target_feature(enable = "avx2")]
unsafe fn transpose<const SINGLE: bool, const HASH: bool>(
    row: impl Fn(usize) -> *const u8,
    rows: usize,
    shift: &[f64],
    output: *mut f64,
    stride: usize,
    mut next: Stretch,
) -> u64 {
    let mut key: __m256i = bytemuck::cast([mix(1), mix(2), mix(3), mix(4)]);
    let (mut hash, bytes) = (_mm256_setzero_si256(), if SINGLE { 4 } else { 8 });
    let rotate_bytes: __m256i = bytemuck::cast(ROTATE_BYTES);
    for top in (0..rows).step_by(ROWS) {
        let sources: [*const u8; ROWS] = std::array::from_fn(|index| row(top + index));
        // If rows are adjacent, the next group starts here.
        let mut coming = sources[ROWS - 1].wrapping_add(shift.len() * bytes);
        for left in (0..shift.len()).step_by(4) {
            // The last group overlaps the one before it rather than pass the end of the row.
            let left = left.min(shift.len() - 4);
            // Each of the group's eight vectors enters this sum at a different rotation.
            let mut folded = _mm256_setzero_si256();
            for half in [0, 4] {
                next.step();
                for _ in 0..bytes / 4 {
                    prefetch_into::<1>(coming);
                    coming = coming.wrapping_add(64);
                }
                // SAFETY: four columns from `left` on and eight rows from `top` on are in range.
                // None of these loads and stores needs alignment.
                unsafe {
                    let shifts = _mm256_loadu_pd(shift.as_ptr().add(left));
                    let mut load = |index: usize| {
                        let source = sources[half + index].add(left * bytes);
                        let values = match SINGLE {
                            true => _mm256_cvtps_pd(_mm_loadu_ps(source.cast())),
                            false => _mm256_loadu_pd(source.cast()),
                        };
                        folded = _mm256_add_epi64(
                            _mm256_shuffle_epi8(folded, rotate_bytes),
                            _mm256_castpd_si256(values),
                        );
                        _mm256_sub_pd(values, shifts)
                    };
                    let [a, b, c, d] = [load(0), load(1), load(2), load(3)];
                    let pairs = [
                        (_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d)),
                        (_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d)),
                    ];
                    for (column, (upper, lower)) in pairs.into_iter().enumerate() {
                        let corner = output.add((left + column) * stride + top + half);
                        _mm256_storeu_pd(corner, _mm256_permute2f128_pd::<0x20>(upper, lower));
                        let later = _mm256_permute2f128_pd::<0x31>(upper, lower);
                        _mm256_storeu_pd(corner.add(2 * stride), later);
                    }
                }
            }
            if HASH {
                // The vector form of `keyed_product`.
                key = _mm256_add_epi64(key, _mm256_set1_epi64x(KEY_STEP as i64));
                let keyed = _mm256_xor_si256(folded, key);
                hash =
                    _mm256_add_epi64(hash, _mm256_mul_epu32(keyed, _mm256_srli_epi64::<32>(keyed)));
            }
        }
    }
    bytemuck::cast::<_, [u64; 4]>(hash).into_iter().fold(0, u64::wrapping_add)
}
