//! The likeliest path of states.

use super::Densities;
use crate::error::Result;
use crate::latent::Blocks;
use crate::numeric::Panel;
use crate::runtime::{BLOCK_ROWS, Job};

/// Fills `path` with each row's state.
pub fn viterbi(
    densities: &Densities<'_>,
    blocks: &Blocks<'_>,
    path: &mut [i64],
    job: &Job,
) -> Result<()> {
    let states = densities.shape.states;
    let (mut scores, mut spare) = (vec![0.0; path.len() * states], None);
    for index in 0..blocks.count() {
        job.check()?;
        let block = blocks.get(index, &mut spare);
        let mut table = Panel::new(block.weights.len(), states);
        densities.write_logs(block, &mut table);
        for state in 0..states {
            let logs = table.column(state);
            blocks.each_row(index, |place, row| scores[row * states + state] = logs[place]);
        }
    }
    // By the state that they lead to.
    let entry = |at: usize| densities.transitions[at % states * states + at / states].ln();
    let arrivals = Vec::from_iter((0..states * states).map(entry));
    let row_at = |position: usize| blocks.observations.order.map_or(position, |all| all[position]);
    let (mut start, mut earlier, nothing) = (0, vec![0.0; states], vec![0.0; states]);
    for &length in blocks.observations.lengths.unwrap_or_default() {
        // Each row's scores become those of the best paths to it, less the highest.
        for position in start..start + length {
            if position % BLOCK_ROWS == 0 {
                job.check()?;
            }
            let own = &mut scores[row_at(position) * states..][..states];
            let peak = likeliest(own, &nothing).1;
            for ((score, arrivals), first) in
                own.iter_mut().zip(arrivals.chunks(states)).zip(&densities.initial)
            {
                let arrival =
                    if position == start { first.ln() } else { likeliest(&earlier, arrivals).1 };
                *score = (*score - peak) + arrival;
            }
            let highest = likeliest(own, &nothing).1;
            earlier.iter_mut().zip(&*own).for_each(|(value, score)| *value = score - highest);
        }
        let mut onwards = &nothing[..];
        for row in (start..start + length).rev().map(row_at) {
            let state = likeliest(&scores[row * states..][..states], onwards).0;
            (path[row], onwards) = (state as i64, &arrivals[state * states..][..states]);
        }
        start += length;
    }
    Ok(())
}

/// The place and the value of the highest sum.
#[inline]
fn likeliest(first: &[f64], second: &[f64]) -> (usize, f64) {
    let sums = first.iter().zip(second).map(|(a, b)| a + b).enumerate();
    sums.fold((0, f64::NEG_INFINITY), |best, one| if one.1 > best.1 { one } else { best })
}
