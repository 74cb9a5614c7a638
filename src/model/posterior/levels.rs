//! The directions that move one set of rows and no others: levels, baselines and cells.
//!
//! They are found from the cross-products alone, so it does not matter whether indicators came as a
//! factor or as columns, in what units, or in how many partitions. A column that is no indicator
//! may give a useless direction, and that does no harm.

use faer::Mat;

use crate::density::{Direction, sparse_dot};
use crate::error::Result;
use crate::runtime::Job;

/// One set lies within another if it shares all but this much of its weight.
const TOLERANCE: f64 = 1e-6;
/// How many ways of dividing one set are tried.
const MAX_PARTITIONS: usize = 32;
/// Indicators that all lie within one another could give a set for each pair.
const MAX_SETS_FOR_EACH_COLUMN: usize = 4;

/// A combination of the columns that is one on some rows and zero on the rest.
struct Indicator {
    direction: Direction,
    /// Its cross-product with each column, and with itself.
    products: Vec<f64>,
    weight: f64,
}

impl Indicator {
    fn holds(&self, other: &Self) -> bool {
        let shared = sparse_dot(&other.direction, &self.products);
        (shared - other.weight).abs() <= TOLERANCE * other.weight
    }

    /// What is left of it, once it loses each of `parts` in turn that still lies within it.
    fn without<'a>(&self, parts: impl Iterator<Item = (usize, &'a Self)>) -> (Self, Vec<usize>) {
        let (products, direction) = (self.products.clone(), self.direction.clone());
        let (mut rest, mut lost) = (Self { direction, products, weight: self.weight }, Vec::new());
        for (index, part) in parts {
            if rest.holds(part) {
                rest.direction.extend(part.direction.iter().map(|&(j, entry)| (j, -entry)));
                rest.products.iter_mut().zip(&part.products).for_each(|(own, part)| *own -= part);
                rest.weight -= part.weight;
                lost.push(index);
            }
        }
        (rest, lost)
    }
}

/// The directions that no one column gives: what is left of the intercept or of an indicator, once
/// the disjoint indicators within it are taken away. `gram` has the column of ones at `intercept`,
/// and only `columns` may move.
pub fn baselines(
    gram: &Mat<f64>,
    intercept: usize,
    columns: &[usize],
    job: &Job,
) -> Result<Vec<Direction>> {
    // If a column is `c` on some rows and zero elsewhere, `c` is its sum of squares over its sum.
    let indicator = |j: usize| {
        let unit = gram[(intercept, j)] / gram[(j, j)];
        let products: Vec<f64> = gram.col(j).iter().map(|product| product * unit).collect();
        Indicator { direction: vec![(j, unit)], weight: products[intercept], products }
    };
    let (whole, others) =
        (gram[(intercept, intercept)], columns.iter().filter(|&&j| j != intercept));
    let mut sets: Vec<Indicator> =
        others.map(|&j| indicator(j)).filter(|set| set.weight > 1e-12 * whole).collect();
    sets.push(indicator(intercept));
    let given = sets.len();
    // Small sets go first, since what is left of them may be part of a larger one.
    let mut order: Vec<usize> = (0..given).collect();
    order.sort_by(|&a, &b| sets[a].weight.total_cmp(&sets[b].weight));
    let mut ones = columns.contains(&intercept).then(|| vec![(intercept, 1.0)]);
    for parent in order {
        job.check()?;
        if parent + 1 < given && sets.len() > MAX_SETS_FOR_EACH_COLUMN * given {
            continue;
        }
        let parts: Vec<usize> =
            (0..sets.len()).filter(|&k| k != parent && sets[parent].holds(&sets[k])).collect();
        let mut is_tried: Vec<bool> = (0..sets.len()).map(|k| k >= given).collect();
        for _ in 0..MAX_PARTITIONS {
            // A factor's columns are adjacent, so a turn that begins among them takes them all.
            let Some(first) = parts.iter().position(|&k| !is_tried[k]) else { break };
            let turn = parts[first..].iter().chain(&parts[..first]).map(|&k| (k, &sets[k]));
            let (rest, lost) = sets[parent].without(turn);
            lost.iter().for_each(|&k| is_tried[k] = true);
            if rest.weight > 1e-9 * sets[parent].weight {
                // One column taken from the intercept is a baseline only if little is left.
                if lost.len() > 1 || parent + 1 < given || rest.weight < 0.5 * whole {
                    sets.push(rest);
                }
            } else if parent + 1 == given && ones.is_none() {
                ones = Some(rest.direction[1..].iter().map(|&(j, entry)| (j, -entry)).collect());
            }
        }
    }
    // Without an intercept, a factor that has all its levels stands in for it.
    let movable = |set: Indicator| match set.direction[0].0 == intercept {
        true => Some(merged([ones.as_deref()?, &set.direction[1..]].concat())),
        false => Some(merged(set.direction)),
    };
    Ok(sets.into_iter().skip(given).filter_map(movable).collect())
}

/// With each position once.
fn merged(mut direction: Direction) -> Direction {
    direction.sort_by_key(|entry| entry.0);
    let sum = |entries: &[(usize, f64)]| (entries[0].0, entries.iter().map(|entry| entry.1).sum());
    direction.chunk_by(|a, b| a.0 == b.0).map(sum).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows that each baseline moves, for every cell of a table of three by four.
    fn moved(columns: &[&dyn Fn(usize, usize) -> f64], has_intercept: bool) -> Vec<Vec<usize>> {
        let x = Mat::from_fn(12, 1 + columns.len(), |row, j| match j {
            0 => 1.0,
            _ => columns[j - 1](row / 4, row % 4),
        });
        let free: Vec<usize> = (usize::from(!has_intercept)..x.ncols()).collect();
        let found = baselines(&(x.transpose() * &x), 0, &free, &Job::sequential()).unwrap();
        let rows = |direction: &Direction| {
            assert!(direction.iter().all(|(j, _)| free.contains(j)));
            let value = |row: usize| direction.iter().map(|&(j, d)| x[(row, j)] * d).sum::<f64>();
            (0..12).filter(|&row| value(row).abs() > 1e-9).collect()
        };
        found.iter().map(rows).collect()
    }

    #[test]
    fn each_factor_gives_its_baseline_in_any_units() {
        let a = |level: usize| move |a: usize, _: usize| -3.5 * f64::from(a == level);
        let b = |level: usize| move |_: usize, b: usize| 1e4 * f64::from(b == level);
        let found = moved(&[&a(1), &b(1), &a(2), &b(2), &b(3)], true);
        assert!(found.contains(&vec![0, 1, 2, 3]) && found.contains(&vec![0, 4, 8]));
        assert!(moved(&[&a(0), &a(1), &a(2), &b(1), &b(2), &b(3)], false).contains(&vec![0, 4, 8]));
    }

    #[test]
    fn an_interaction_gives_the_cells_that_it_leaves_out() {
        let cell = |rows: [usize; 2], columns: [usize; 2]| {
            move |a: usize, b: usize| {
                f64::from((rows[0]..rows[1]).contains(&a) && (columns[0]..columns[1]).contains(&b))
            }
        };
        let mut columns: Vec<_> = (1..3).map(|a| cell([a, a + 1], [0, 4])).collect();
        columns.extend((1..4).map(|b| cell([0, 3], [b, b + 1])));
        columns.extend((0..6).map(|k| cell([1 + k / 3, 2 + k / 3], [1 + k % 3, 2 + k % 3])));
        let columns: Vec<_> = columns.iter().map(|one| one as &dyn Fn(_, _) -> _).collect();
        let found = moved(&columns, true);
        assert!([0, 1, 2, 3, 4, 8].iter().all(|&row| found.contains(&vec![row])), "{found:?}");
    }
}
