//! Undoes label switching, by Celeux's clustering of the draws' states in the space of parameters.

use super::{Kind, Shape};
use crate::error::Result;
use crate::latent::Point;
use crate::runtime::Job;

const MAX_ROUNDS: usize = 8;

/// The points' reports, with states that correspond, in the order of their first means' averages.
pub fn relabelled(shape: Shape, points: &[Point], pivot: &[f64], job: &Job) -> Result<Vec<f64>> {
    let (states, mut all, mut centres) = (shape.states, Vec::new(), Vec::new());
    points.iter().for_each(|point| add_features(shape, point, &mut all));
    add_features(shape, pivot, &mut centres);
    let width = centres.len() / states;
    let mut orders = Vec::from_iter((0..points.len() * states).map(|at| at % states));
    // At first, every state has the spread of them all.
    let pooled = moments(all.chunks(width), width).1;
    let mut variances = pooled.repeat(states);
    for round in 0..MAX_ROUNDS {
        job.check()?;
        let precisions = Vec::from_iter(variances.iter().map(|variance| variance.recip()));
        let (mut costs, mut has_changed) = (vec![0.0; states * states], false);
        for (features, order) in all.chunks(states * width).zip(orders.chunks_mut(states)) {
            for (label, row) in costs.chunks_mut(states).enumerate() {
                let measure = centres[label * width..].iter().zip(&precisions[label * width..]);
                for (cost, own) in row.iter_mut().zip(features.chunks(width)) {
                    let terms = own.iter().zip(measure.clone());
                    *cost = terms
                        .map(|(x, (centre, precision))| (x - centre).powi(2) * precision)
                        .sum();
                }
            }
            has_changed |= assign(&costs, order);
        }
        if points.len() == 1 || (round > 0 && !has_changed) {
            break;
        }
        (centres, variances) = (Vec::new(), Vec::new());
        for label in 0..states {
            let own = |(draw, order): (usize, &[usize])| {
                &all[(draw * states + order[label]) * width..][..width]
            };
            let (mean, variance) = moments(orders.chunks(states).enumerate().map(own), width);
            centres.extend(mean);
            variances.extend(variance);
        }
    }
    let first_mean = |label: usize| -> f64 {
        let draws = points.iter().zip(orders.chunks(states));
        draws.map(|(point, order)| shape.parts(point).means[order[label] * shape.width]).sum()
    };
    let mut labels = Vec::from_iter((0..states).map(|label| (first_mean(label), label)));
    labels.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut reports, mut sorted) =
        (Vec::with_capacity(points.len() * shape.report_size()), vec![0; states]);
    for (point, order) in points.iter().zip(orders.chunks(states)) {
        sorted.iter_mut().zip(&labels).for_each(|(to, (_, label))| *to = order[*label]);
        reports.extend(shape.reordered(&point[..shape.report_size()], &sorted));
    }
    Ok(reports)
}

/// What tells each state from the others, on scales where its spread is about even.
fn add_features(shape: Shape, point: &[f64], features: &mut Vec<f64>) {
    let (parts, size) = (shape.parts(point), shape.matrices().1);
    for (state, means) in parts.means.chunks(shape.width).enumerate() {
        let share =
            parts.transitions.get(state * (shape.states + 1)).unwrap_or(&parts.weights[state]);
        features.push(share.sqrt());
        if let Kind::Gaussian(_) = shape.kind {
            features.extend(means);
            for cell in shape.cells(state) {
                let diagonal =
                    parts.covariances[cell.matrix * size * size..].iter().step_by(size + 1);
                features.extend(diagonal.take(size).map(|variance| variance.ln()));
            }
        } else {
            features.extend(means.iter().map(|mean| mean.sqrt()));
        }
    }
}

/// Means, and variances that are never zero.
fn moments<'a>(
    rows: impl Iterator<Item = &'a [f64]> + Clone,
    width: usize,
) -> (Vec<f64>, Vec<f64>) {
    let (mut means, mut variances) = (vec![0.0; width], vec![0.0; width]);
    let share = (rows.clone().count() as f64).recip();
    for row in rows.clone() {
        means.iter_mut().zip(row).for_each(|(mean, value)| *mean += share * value);
    }
    for row in rows {
        for ((variance, mean), value) in variances.iter_mut().zip(&means).zip(row) {
            *variance += share * (value - mean).powi(2);
        }
    }
    let floors = means.iter().map(|mean| (1e-12 * mean).powi(2).max(1e-250));
    variances.iter_mut().zip(floors).for_each(|(variance, floor)| *variance += floor);
    (means, variances)
}

/// Gives each row of `costs` its own column, at the least total cost, by the Hungarian method.
/// It says whether that differs from the `order` that it is given.
fn assign(costs: &[f64], order: &mut [usize]) -> bool {
    let size = order.len();
    let is_cheapest = |(row, &own): (&[f64], &usize)| row.iter().all(|&cost| cost >= row[own]);
    if costs.chunks(size).zip(&*order).all(is_cheapest)
        || !costs.iter().all(|cost| cost.is_finite())
    {
        return false;
    }
    // The last column is a spare one, which holds the row that is being placed.
    let (mut of_rows, mut of_columns) = (vec![0.0; size], vec![0.0; size + 1]);
    let (mut owners, mut way) = (vec![usize::MAX; size + 1], vec![size; size + 1]);
    for row in 0..size {
        let (mut slack, mut is_seen) = (vec![f64::INFINITY; size + 1], vec![false; size + 1]);
        let mut column = size;
        owners[size] = row;
        while owners[column] != usize::MAX {
            is_seen[column] = true;
            let (owner, mut nearest) = (owners[column], (f64::INFINITY, size));
            for j in (0..size).filter(|&j| !is_seen[j]) {
                let reduced = costs[owner * size + j] - of_rows[owner] - of_columns[j];
                if reduced < slack[j] {
                    (slack[j], way[j]) = (reduced, column);
                }
                nearest = if slack[j] < nearest.0 { (slack[j], j) } else { nearest };
            }
            for j in 0..=size {
                if is_seen[j] {
                    of_rows[owners[j]] += nearest.0;
                    of_columns[j] -= nearest.0;
                } else {
                    slack[j] -= nearest.0;
                }
            }
            column = nearest.1;
        }
        while column != size {
            owners[column] = owners[way[column]];
            column = way[column];
        }
    }
    let has_changed = (0..size).any(|column| order[owners[column]] != column);
    (0..size).for_each(|column| order[owners[column]] = column);
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numeric::irregular;

    #[test]
    fn the_assignment_is_the_cheapest_of_all() {
        for trial in 0..200 {
            let costs = Vec::from_iter((0..16).map(|at| irregular(16 * trial + at)));
            let total = |order: &[usize]| (0..4).map(|i| costs[4 * i + order[i]]).sum::<f64>();
            let orders = (0..256).map(|code| [code % 4, code / 4 % 4, code / 16 % 4, code / 64]);
            let permutations = orders.filter(|order| (0..4).all(|j| order.contains(&j)));
            let least = permutations.map(|order| total(&order)).fold(f64::INFINITY, f64::min);
            let mut order = [0, 1, 2, 3];
            assign(&costs, &mut order);
            assert_eq!(total(&order), least);
        }
    }
}
