//! Brings each segment's rows together.

use crate::error::Result;
use crate::numeric::prefetch;
use crate::runtime::Job;

/// Values that one task copies.
const TASK: usize = 1 << 17;
/// Rows between asking for one and copying it.
const AHEAD: usize = 48;

/// A stable sort of rows by their segments. Rows of one segment often come together, so it steps
/// through runs of equal codes.
pub struct Sort<'a> {
    codes: &'a [i32],
    places: &'a [usize],
    /// Where each segment starts, and then the rows that are in none.
    pub bounds: Vec<usize>,
    /// Whether every row is where it belongs already.
    pub is_needless: bool,
}

impl<'a> Sort<'a> {
    /// A row's segment is `places[code]`, if there is such a place and it is below `count`.
    pub fn new(codes: &'a [i32], places: &'a [usize], count: usize) -> Self {
        let mut sort = Self { codes, places, bounds: vec![0; count + 1], is_needless: true };
        let (mut sizes, mut last) = (vec![0; count + 1], 0);
        for run in codes.chunk_by(|a, b| a == b) {
            let place = sort.place(run[0]);
            sizes[place] += run.len();
            sort.is_needless &= last <= place && place < count;
            last = place;
        }
        (0..count).for_each(|k| sort.bounds[k + 1] = sort.bounds[k] + sizes[k]);
        sort
    }

    fn place(&self, code: i32) -> usize {
        let none = self.bounds.len() - 1;
        self.places.get(code as usize).map_or(none, |&place| place.min(none))
    }

    /// Writes the rows that are in a segment.
    pub fn write(&self, order: &mut [isize]) {
        let mut next = self.bounds.clone();
        for (row, &code) in (0..).zip(self.codes) {
            let next = &mut next[self.place(code)];
            if let Some(slot) = order.get_mut(*next) {
                (*slot, *next) = (row, *next + 1);
            }
        }
    }
}

/// Copies rows of `width` values: those in `order`, or else all. Threads share the page faults,
/// which cost more than the copying.
pub fn take_rows(
    values: &[f64],
    width: usize,
    order: Option<&[isize]>,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let step = TASK.div_ceil(width);
    job.each(&mut output.chunks_mut(step * width).collect::<Vec<_>>(), |task, output| {
        let Some(order) = order else {
            output.copy_from_slice(&values[task * step * width..][..output.len()]);
            return Ok(());
        };
        let order = &order[task * step..];
        for (k, (output, &row)) in output.chunks_exact_mut(width).zip(order).enumerate() {
            if let Some(&later) = order.get(k + AHEAD) {
                prefetch(values.as_ptr().wrapping_add(later as usize * width).cast());
            }
            let own = &values[row as usize * width..][..width];
            match (output, own) {
                // A call to copy so few would take longer than they do.
                ([a], &[b]) => *a = b,
                ([a, b], &[c, d]) => (*a, *b) = (c, d),
                (output, own) => output.copy_from_slice(own),
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_within_a_segment() {
        let (sort, mut order) = (Sort::new(&[0, 1, 1, -1, 0, 2, 1], &[2, 0, 9], 3), [0; 5]);
        sort.write(&mut order);
        assert_eq!(
            (order, sort.bounds, sort.is_needless),
            ([1, 2, 6, 0, 4], vec![0, 3, 3, 5], false)
        );
        assert!(Sort::new(&[1, 1, 0], &[1, 0], 2).is_needless);
    }
}
