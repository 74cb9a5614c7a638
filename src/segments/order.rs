//! Brings each segment's rows together.

/// The rows in the order of their segments, and where each of those starts and the last one ends.
///
/// A row's segment is `places[code]`. A row whose code has no place is in none. The sort is stable.
pub fn sort_by_segment(codes: &[i32], places: &[usize], count: usize) -> (Vec<isize>, Vec<isize>) {
    let place = |code: i32| places.get(code as usize).map_or(count, |&place| place.min(count));
    // Rows of one segment often come together, and a run of them is one step.
    let runs = || codes.chunk_by(|a, b| a == b);
    let mut bounds = vec![0; count + 2];
    runs().for_each(|run| bounds[place(run[0]) + 1] += run.len());
    for segment in 0..=count {
        bounds[segment + 1] += bounds[segment];
    }
    let (mut order, mut next, mut row) = (vec![0; codes.len()], bounds.clone(), 0);
    for run in runs() {
        let next = &mut next[place(run[0])];
        order[*next..][..run.len()].iter_mut().zip(row..).for_each(|(slot, row)| *slot = row);
        *next += run.len();
        row += run.len() as isize;
    }
    order.truncate(bounds[count]);
    (order, bounds[..=count].iter().map(|&bound| bound as isize).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_within_a_segment() {
        let found = sort_by_segment(&[0, 1, 1, -1, 0, 2, 1], &[2, 0, 9], 3);
        assert_eq!(found, (vec![1, 2, 6, 0, 4], vec![0, 3, 3, 5]));
    }
}
