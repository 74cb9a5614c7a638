//! The likeliest path of states.

use super::Densities;
use crate::error::Result;
use crate::latent::Blocks;
use crate::numeric::Panel;
use crate::runtime::{BLOCK_ROWS, Job};

/// Below this, the paths' scores are all raised, so that their differences keep their digits.
const LOWEST_SCORE: f64 = -100.0;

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
    // The commonest numbers of states are compiled apart, so that their loops unroll.
    let decode = match states {
        2 => decode::<2>,
        3 => decode::<3>,
        4 => decode::<4>,
        _ => decode::<0>,
    };
    decode(densities, blocks, &mut scores, path, job)
}

/// From the `scores`, which are each row's log density in each state. `K` is their number, or zero.
fn decode<const K: usize>(
    densities: &Densities<'_>,
    blocks: &Blocks<'_>,
    scores: &mut [f64],
    path: &mut [i64],
    job: &Job,
) -> Result<()> {
    let states = if K == 0 { densities.shape.states } else { K };
    // By the state that they lead to.
    let entry = move |at: usize| densities.transitions[at % states * states + at / states].ln();
    let arrivals = Vec::from_iter((0..states * states).map(entry));
    let row_at = |position: usize| blocks.observations.order.map_or(position, |all| all[position]);
    let (mut start, nothing) = (0, vec![0.0; states]);
    // The scores of the best paths to each state, at the last row and at this one.
    let (mut earlier, mut best) = (vec![0.0; states], vec![0.0; states]);
    for &length in blocks.observations.lengths.unwrap_or_default() {
        // Each row's scores give way to the states that those paths came from.
        for position in start..start + length {
            if position % BLOCK_ROWS == 0 {
                job.check()?;
            }
            let own = &mut scores[row_at(position) * states..][..states];
            let peak = likeliest(own, &nothing[..states]).1;
            for state in 0..states {
                let (from, arrival) = match position == start {
                    true => (0, densities.initial[state].ln()),
                    false => likeliest(&earlier[..states], &arrivals[state * states..][..states]),
                };
                best[state] = (own[state] - peak) + arrival;
                own[state] = f64::from_bits(from as u64);
            }
            let highest = likeliest(&best[..states], &nothing[..states]).1;
            if highest < LOWEST_SCORE {
                best.iter_mut().for_each(|score| *score -= highest);
            }
            std::mem::swap(&mut earlier, &mut best);
        }
        let mut state = likeliest(&earlier, &nothing).0;
        for row in (start..start + length).rev().map(row_at) {
            (path[row], state) = (state as i64, scores[row * states + state].to_bits() as usize);
        }
        start += length;
    }
    Ok(())
}

/// The place and the value of the highest sum.
#[inline(always)]
fn likeliest(first: &[f64], second: &[f64]) -> (usize, f64) {
    let sums = first.iter().zip(second).map(|(a, b)| a + b).enumerate();
    sums.fold((0, f64::NEG_INFINITY), |best, one| if one.1 > best.1 { one } else { best })
}
