//! Gives each distinct label of a column a number, and counts the rows of each.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::FxHashMap;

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
        for (row, code) in (part * length..).zip(codes.iter_mut()) {
            job.check()?;
            *code = key(row).map_or(MISSING, |key| position(key, row, seen, firsts));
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

/// Bytes with their first sixteen at hand, which is all that most labels have.
#[derive(Eq)]
pub struct Text<'a> {
    head: u128,
    bytes: &'a [u8],
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn within(buffer: &'a [u8], range: Range<usize>) -> Self {
        let (bytes, count) = (&buffer[range.clone()], range.len().min(16));
        let head = buffer[range.start..]
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|k| bytes.get(k).copied().unwrap_or(0)));
        let kept = u128::MAX.checked_shr(128 - 8 * count as u32).unwrap_or(0);
        Self { head: u128::from_le_bytes(head) & kept, bytes }
    }
}

impl PartialEq for Text<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let (length, is_alike) = (self.bytes.len(), self.head == other.head);
        is_alike && length == other.bytes.len() && (length <= 16 || self.bytes == other.bytes)
    }
}

impl Hash for Text<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.head.to_le_bytes());
        if self.bytes.len() > 16 {
            state.write(&self.bytes[16..]);
        }
    }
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
    // Adding zero makes the two zeros one.
    let bits = |x: f64| (x + 0.0).to_bits().swap_bytes();
    let positions: FxHashMap<u64, i32> = levels.iter().map(|&x| bits(x)).zip(0..).collect();
    move |x| *positions.get(&bits(x)).unwrap_or(&MISSING)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_differ_by_any_byte_and_by_length() {
        let texts = ["a", "a\0", "", "sixteen bytes ..and", "sixteen bytes ..but", "a", "", "b"];
        let (buffer, mut codes) = (texts.concat(), [0; 8]);
        let start = |row: usize| texts[..row].concat().len();
        let key = |row| Some(Text::within(buffer.as_bytes(), start(row)..start(row + 1)));
        assert_eq!(number(key, &mut codes, &Job::sequential()).unwrap(), [0, 1, 2, 3, 4, 7]);
        assert_eq!(codes, [0, 1, 2, 3, 4, 0, 2, 5]);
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
