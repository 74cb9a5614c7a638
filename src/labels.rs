//! Gives each distinct label of a column a number, and counts the rows of each.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::data::{DesignBlock, Matrix, Predictors};
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// The code of a row that has no label.
pub const MISSING: i32 = -1;

/// Writes each row's position among the distinct keys, in the order that they first appear, and
/// returns the first row of each.
pub fn number<K: Hash + Eq + Send>(
    key: impl Fn(usize) -> Option<K> + Sync,
    codes: &mut [i32],
    job: &Job,
) -> Result<Vec<usize>> {
    let length = codes.len().div_ceil(job.threads()).max(1 << 16);
    let empty = |codes| (codes, FxHashMap::<K, i32>::default(), Vec::new());
    let mut parts: Vec<_> = codes.chunks_mut(length).map(empty).collect();
    job.each(&mut parts, |part, (codes, seen, firsts)| {
        for rows in blocks(0..codes.len()) {
            job.check()?;
            for (row, code) in (part * length + rows.start..).zip(&mut codes[rows]) {
                *code = key(row).map_or(MISSING, |key| position(key, row, seen, firsts));
            }
        }
        Ok(())
    })?;
    // The first part's numbers stand, and the others' are changed to agree with them.
    let mut parts = parts.into_iter();
    let Some((_, mut seen, mut firsts)) = parts.next() else { return Ok(Vec::new()) };
    let mut others = Vec::new();
    for (codes, _, own) in parts {
        job.check()?;
        let agreed =
            |&row| position(key(row).expect("it has a label"), row, &mut seen, &mut firsts);
        others.push((codes, own.iter().map(agreed).collect::<Vec<_>>()));
    }
    job.each(&mut others, |_, (codes, table)| {
        codes.iter_mut().for_each(|code| *code = *table.get(*code as usize).unwrap_or(&MISSING));
        Ok(())
    })?;
    Ok(firsts)
}

#[inline(always)]
fn position<K: Hash + Eq>(
    key: K,
    row: usize,
    seen: &mut FxHashMap<K, i32>,
    firsts: &mut Vec<usize>,
) -> i32 {
    if let Some(&code) = seen.get(&key) {
        return code;
    }
    new_position(key, row, seen, firsts)
}

#[cold]
fn new_position<K: Hash + Eq>(
    key: K,
    row: usize,
    seen: &mut FxHashMap<K, i32>,
    firsts: &mut Vec<usize>,
) -> i32 {
    firsts.push(row);
    *seen.entry(key).or_insert(firsts.len() as i32 - 1)
}

/// As [`number`], but in increasing order, and it returns the distinct values.
pub fn number_integers(values: &[i64], codes: &mut [i32], job: &Job) -> Result<Vec<i64>> {
    let ends = |span: Range<usize>| {
        Ok(values[span].iter().fold([i64::MAX, i64::MIN], |[a, b], &x| [a.min(x), b.max(x)]))
    };
    let [low, high] = job.reduce(values.len(), ends, |[a, b], [c, d]| [a.min(c), b.max(d)])?;
    if high.abs_diff(low) >= values.len() as u64 {
        let firsts = number(|row| Some(values[row]), codes, job)?;
        let mut distinct: Vec<(i64, usize)> =
            firsts.iter().map(|&row| values[row]).zip(0..).collect();
        distinct.sort_unstable();
        let mut ranks = vec![0; distinct.len()];
        (0..).zip(&distinct).for_each(|(rank, &(_, code))| ranks[code] = rank);
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        return Ok(distinct.into_iter().map(|(value, _)| value).collect());
    }
    // Identifiers are usually this close together, and then a table needs no hashing.
    let (mut ranks, mut distinct) = (vec![MISSING; (high - low) as usize + 1], Vec::new());
    values.iter().for_each(|value| ranks[(value - low) as usize] = 0);
    for (step, rank) in (0..).zip(&mut ranks).filter(|(_, rank)| **rank == 0) {
        *rank = distinct.len() as i32;
        distinct.push(low + step);
    }
    job.fill(codes, |span, codes| {
        codes.iter_mut().zip(&values[span]).for_each(|(code, x)| *code = ranks[(x - low) as usize]);
        Ok(())
    })?;
    Ok(distinct)
}

/// As [`number`]. A row's bytes lie in `buffer` between two of the `bounds`, unless it is `absent`.
pub fn number_texts(
    buffer: &[u8],
    bounds: &[i64],
    absent: Option<&[bool]>,
    codes: &mut [i32],
    job: &Job,
) -> Result<Vec<usize>> {
    let range = |row: usize| {
        let is_present = absent.is_none_or(|absent| !absent[row]);
        is_present.then(|| bounds[row] as usize..bounds[row + 1] as usize)
    };
    // The lengths are all below sixteen just if their bits are.
    if bounds.iter().zip(&bounds[1..]).fold(0, |bits, (start, end)| bits | (end - start)) >= 16 {
        return number(|row| range(row).map(|range| &buffer[range]), codes, job);
    }
    // Short labels are held in the table itself, with their lengths, and compare in two steps.
    let packed = |range: Range<usize>| {
        let word = buffer[range.start..].first_chunk();
        let bits = word.map_or_else(|| padded(&buffer[range.clone()]), |&b| u128::from_le_bytes(b));
        let bits = bits & ((1 << (8 * range.len())) - 1);
        Packed(bits as u64, (bits >> 64) as u64 | (range.len() as u64) << 56)
    };
    number(|row| range(row).map(packed), codes, job)
}

/// Inlined, it would make every label's bytes load one by one.
#[cold]
#[inline(never)]
fn padded(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte))
}

#[derive(PartialEq, Eq)]
struct Packed(u64, u64);

impl Hash for Packed {
    /// The halves of a long product depend on every bit.
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [a, b] = [self.0 ^ 0x9e37_79b9_7f4a_7c15, self.1 ^ 0xbf58_476d_1ce4_e5b9];
        let product = u128::from(a) * u128::from(b);
        state.write_u64(product as u64 ^ (product >> 64) as u64);
    }
}

/// Whether the labels are printable ASCII with only single spaces within, and differ from each other
/// and from all the `others` by more than case.
pub fn are_plainly_distinct(labels: &[&str], others: &[&str]) -> bool {
    let is_plain = |label: &&str| {
        let mut before = b' ';
        let suits = |byte: u8| {
            let is_doubled = std::mem::replace(&mut before, byte) == b' ' && byte == b' ';
            (b' '..=b'~').contains(&byte) && !is_doubled
        };
        label.bytes().all(suits) && !label.ends_with(' ')
    };
    let (all, mut end) = (labels.concat().to_ascii_lowercase(), 0);
    let mut seen = FxHashSet::with_capacity_and_hasher(labels.len() + others.len(), FxBuildHasher);
    seen.extend(others.iter().map(|other| other.as_bytes()));
    labels.iter().all(|label| {
        end += label.len();
        is_plain(label) && seen.insert(&all.as_bytes()[end - label.len()..end])
    })
}

/// For each of `size` labels, the sum of its rows' `frequencies`, and the first of those rows. Only
/// the rows in `mask` count.
pub fn count(
    codes: Predictors<'_>,
    size: usize,
    mask: Option<&[bool]>,
    frequencies: Option<Matrix<'_>>,
) -> (Vec<f64>, Vec<usize>) {
    let (mut tally, mut firsts) = (vec![0.0; size], vec![usize::MAX; size]);
    let mut block = DesignBlock::new(codes, &[0.0], codes.rows().min(BLOCK_ROWS), 0);
    for rows in blocks(0..codes.rows()) {
        block.read(rows.clone());
        for (row, &code) in rows.zip(block.panel.column(0)) {
            if code >= 0.0 && mask.is_none_or(|mask| mask[row]) {
                tally[code as usize] += frequencies.map_or(1.0, |values| values.get(row, 0));
                firsts[code as usize] = firsts[code as usize].min(row);
            }
        }
    }
    (tally, firsts)
}

/// Writes a `function` of each value in one column.
pub fn map(
    x: Predictors<'_>,
    function: impl Fn(f64) -> i32 + Sync,
    codes: &mut [i32],
    job: &Job,
) -> Result<()> {
    job.fill(codes, |span, codes| {
        let mut block = DesignBlock::new(x, &[0.0], span.len().min(BLOCK_ROWS), 0);
        for (rows, codes) in blocks(span).zip(codes.chunks_mut(BLOCK_ROWS)) {
            block.read(rows);
            codes.iter_mut().zip(block.panel.column(0)).for_each(|(code, &x)| *code = function(x));
        }
        Ok(())
    })
}

/// Finds the position of a value among the `levels`.
pub fn position_among(levels: &[f64]) -> impl Fn(f64) -> i32 + Sync {
    // Identifiers are usually whole and close together, and then a table needs no hashing.
    let [low, high] = [f64::min, f64::max].map(|end| levels.iter().copied().fold(f64::NAN, end));
    let is_whole = |x: f64| x == f64::from(x as i32);
    let is_close = high - low < 8.0 * levels.len() as f64 && levels.iter().all(|&x| is_whole(x));
    // Adding zero makes the two zeros one.
    let bits = |x: f64| (x + 0.0).to_bits().swap_bytes();
    let place = move |x: f64| (x as i32).wrapping_sub(low as i32) as usize;
    let (mut table, mut positions) = (Vec::new(), FxHashMap::default());
    if is_close {
        table.resize(place(high) + 1, MISSING);
        levels.iter().zip(0..).for_each(|(&x, position)| table[place(x)] = position);
    } else {
        positions.extend(levels.iter().map(|&x| bits(x)).zip(0..));
    }
    move |x| {
        let found =
            if is_close && is_whole(x) { table.get(place(x)) } else { positions.get(&bits(x)) };
        *found.unwrap_or(&MISSING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_differ_by_any_byte_and_by_length() {
        for stem in ["fifteen bytes", "more than sixteen bytes"] {
            let (and, but) = (&*format!("{stem} a"), &*format!("{stem} b"));
            let (texts, mut codes) = (["a", "a\0", "", and, but, "a", "", "b"], [0; 8]);
            let bounds: Vec<i64> = (0..=8).map(|row| texts[..row].concat().len() as i64).collect();
            let job = &Job::sequential();
            let firsts = number_texts(texts.concat().as_bytes(), &bounds, None, &mut codes, job);
            assert_eq!(firsts.unwrap(), [0, 1, 2, 3, 4, 7]);
            assert_eq!(codes, [0, 1, 2, 3, 4, 0, 2, 5]);
        }
    }

    #[test]
    fn plain_labels_differ_by_more_than_case_or_spaces() {
        assert!(are_plainly_distinct(&["New York", "york"], &["na"]));
        for odd in ["new york", "NA", "York ", " York", "N  Y", "Zürich", "a\tb"] {
            assert!(!are_plainly_distinct(&["New York", odd], &["na"]));
        }
    }

    #[test]
    fn positions_are_found_among_any_levels() {
        for last in [3.0, 3.5, 1e12] {
            let levels = [-2.0, 0.0, last];
            let values = [last, -0.0, -2.0, -3.0, 1.0, 0.5, 4.0, f64::NAN, 1e300];
            assert_eq!(values.map(position_among(&levels)), [2, 1, 0, -1, -1, -1, -1, -1, -1]);
        }
    }

    #[test]
    fn integers_are_ranked_however_far_apart() {
        for [a, b, c] in [[-1, 0, 2], [i64::MIN, 5, i64::MAX]] {
            let mut codes = [0; 5];
            let found = number_integers(&[c, a, c, b, a], &mut codes, &Job::sequential());
            assert_eq!((found.unwrap(), codes), (vec![a, b, c], [2, 0, 2, 1, 0]));
        }
    }
}
