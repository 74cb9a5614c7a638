//! The rows sorted into sets that are integrated together, in runs of about a block.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::model::Model;
use super::responses::Responses;
use crate::error::Result;
use crate::runtime::{BLOCK_ROWS, Job};

/// Some whole sets, with their rows in order.
pub struct Run {
    /// The number of its first set.
    pub first: usize,
    /// Where each set's rows start, and where the last's end.
    starts: Vec<usize>,
    /// Each row's part, and its place in that.
    rows: Vec<[u32; 2]>,
    pub responses: Responses,
    /// The rows of the first group's columns, once a quadrature asks for them.
    pub columns: OnceLock<Vec<f64>>,
}

impl Run {
    pub fn sets(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.windows(2).map(|ends| ends[0]..ends[1])
    }

    pub fn set_count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn set(&self, index: usize) -> Range<usize> {
        self.starts[index]..self.starts[index + 1]
    }

    #[inline(always)]
    pub fn row(&self, place: usize) -> [usize; 2] {
        self.rows[place].map(|index| index as usize)
    }

    pub fn rows(&self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.rows.len()).map(|place| self.row(place))
    }
}

impl Model<'_> {
    fn counted(&self) -> impl Iterator<Item = [usize; 2]> {
        self.parts.iter().enumerate().flat_map(|(index, part)| {
            let rows = (0..part.range.len()).filter(|&row| part.responses.weight[row] != 0.0);
            rows.map(move |row| [index, row])
        })
    }

    fn levels(&self, group: usize) -> Vec<u32> {
        self.counted().map(|[part, row]| self.parts[part].groups.cells[group][row]).collect()
    }

    /// A set for each level of the first group.
    pub fn by_level(&self) -> &[Run] {
        self.by_level.get_or_init(|| self.runs(&self.levels(0)))
    }

    /// A set for each distinct row of `Z`. The effects move its linear predictors as one.
    pub fn by_site(&self) -> &[Run] {
        self.by_site.get_or_init(|| {
            let mut sets = self.levels(0);
            let mut split = |values: &mut dyn Iterator<Item = u64>| {
                let mut numbers =
                    FxHashMap::with_capacity_and_hasher(sets.len(), Default::default());
                for (set, value) in sets.iter_mut().zip(values) {
                    let next = numbers.len() as u32;
                    *set = *numbers.entry((*set, value.rotate_right(32))).or_insert(next);
                }
            };
            for (f, &k) in self.terms.widths.iter().enumerate() {
                if f > 0 {
                    split(&mut self.levels(f).into_iter().map(u64::from));
                }
                for column in 0..k {
                    let value =
                        |[part, row]: [usize; 2]| self.parts[part].groups.z[f][row * k + column];
                    if self.counted().any(|row| value(row) != 1.0) {
                        split(&mut self.counted().map(|row| (value(row) + 0.0).to_bits()));
                    }
                }
            }
            self.runs(&sets)
        })
    }

    /// `sets` has that of each row that counts.
    fn runs(&self, sets: &[u32]) -> Vec<Run> {
        let count = sets.iter().max().map_or(0, |&last| last as usize + 1);
        let mut starts = vec![0; count + 1];
        sets.iter().for_each(|&set| starts[set as usize + 1] += 1);
        (0..count).for_each(|set| starts[set + 1] += starts[set]);
        let (mut next, mut sorted) = (starts.clone(), vec![[0; 2]; sets.len()]);
        for (row, &set) in self.counted().zip(sets) {
            sorted[next[set as usize]] = row.map(|index| index as u32);
            next[set as usize] += 1;
        }
        let (mut found, mut first) = (Vec::new(), 0);
        for end in 1..=count {
            if starts[end] - starts[first] >= BLOCK_ROWS || end == count {
                let rows = sorted[starts[first]..starts[end]].to_vec();
                let index =
                    |&[part, row]: &[u32; 2]| self.parts[part as usize].range.start + row as usize;
                let responses = Responses::of(&self.rows, rows.iter().map(index));
                let starts =
                    starts[first..=end].iter().map(|start| start - starts[first]).collect();
                found.push(Run { first, starts, rows, responses, columns: OnceLock::new() });
                first = end;
            }
        }
        found
    }

    /// Maps the runs, each at so many nodes.
    pub fn map_runs<T: Default + Send>(
        &self,
        (runs, nodes): (&[Run], usize),
        job: &Job,
        work: impl Fn(&Run) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (mut found, alone) =
            (Vec::from_iter(runs.iter().map(|_| T::default())), Job::sequential());
        let job = if self.rows.count() * nodes > 1 << 14 { job } else { &alone };
        job.each(&mut found, |index, own| work(&runs[index]).map(|value| *own = value))?;
        Ok(found)
    }
}
