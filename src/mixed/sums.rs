//! The cross-products of the groups' columns `Z` with `[Z 1 X y]`. They merge across partitions.

use std::ops::Range;

use faer::Mat;
use rustc_hash::FxHashMap;

use super::blocks::{product, sized, table, transform};
use super::sparse::MAX_ENTRIES;
pub use crate::data::GroupRows;
use crate::data::{Block, DesignBlock, Rows};
use crate::error::{Error, Refusal, Result};
use crate::numeric::difference;
use crate::runtime::{Job, blocks_of};

#[derive(Clone)]
pub struct GroupSums {
    /// What was taken from the columns of `[X y]`.
    pub shift: Vec<f64>,
    pub groups: Vec<Group>,
    /// First each group with itself, and then each with each later one.
    pub pairs: Vec<Pair>,
}

#[derive(Clone)]
pub struct Group {
    pub levels: usize,
    pub has_intercept: bool,
    /// What was taken from its columns. Only an intercept can make up for that.
    pub shift: Vec<f64>,
    /// Levels by its columns by `[1 X y]`.
    pub with_fixed: Vec<f64>,
}

/// A cell is a level of each of two groups, which share a row.
#[derive(Clone)]
pub struct Pair {
    pub groups: [usize; 2],
    pub cells: Vec<[u32; 2]>,
    /// Cells by the first group's columns by the second's.
    pub products: Vec<f64>,
}

/// What the sums need of some rows. One that does not count has zeros throughout.
#[derive(Clone, Default)]
pub struct GroupBlock {
    /// For each pair, each row's cell. For a group with itself, that is the level.
    pub cells: Vec<Vec<u32>>,
    /// For each group, the rows by its shifted columns.
    pub z: Vec<Vec<f64>>,
}

impl Group {
    pub fn width(&self) -> usize {
        self.shift.len()
    }

    /// Takes the coefficients of the user's columns to those of columns less `shift`.
    pub fn shifting(shift: &[f64]) -> Mat<f64> {
        let entry = |i: usize, j: usize| f64::from(i == j) + if i == 0 { shift[j] } else { 0.0 };
        Mat::from_fn(shift.len(), shift.len(), entry)
    }
}

pub fn pairs_of(groups: usize) -> impl Iterator<Item = [usize; 2]> {
    let distinct = (0..groups).flat_map(move |f| (f + 1..groups).map(move |g| [f, g]));
    (0..groups).map(|f| [f, f]).chain(distinct)
}

/// Numbers a pair's cells as they come.
#[derive(Default)]
struct Numbering(FxHashMap<[u32; 2], u32>);

impl Numbering {
    #[inline]
    fn number(&mut self, cell: [u32; 2], pair: &mut Pair) -> u32 {
        *self.0.entry(cell).or_insert_with(|| {
            pair.cells.push(cell);
            pair.cells.len() as u32 - 1
        })
    }
}

impl GroupSums {
    /// The sums of no rows. `groups` need no products.
    fn zeros(shift: Vec<f64>, mut groups: Vec<Group>) -> Result<Self> {
        let effects: usize = groups.iter().map(|group| group.levels * group.width()).sum();
        let widest = groups.iter().map(Group::width).max().unwrap_or(0);
        if effects.saturating_mul(widest + shift.len()) > MAX_ENTRIES {
            return Err(Refusal::TooCrossed.into());
        }
        for group in &mut groups {
            group.with_fixed = vec![0.0; group.levels * group.width() * (shift.len() + 1)];
        }
        let pair = |[f, g]: [usize; 2]| {
            let levels = if f == g { groups[f].levels } else { 0 };
            Pair {
                groups: [f, g],
                cells: (0..levels as u32).map(|level| [level; 2]).collect(),
                products: vec![0.0; levels * groups[f].width().pow(2)],
            }
        };
        Ok(Self { shift, pairs: pairs_of(groups.len()).map(pair).collect(), groups })
    }

    /// One pass over the rows. `keep` is shown each block of them.
    pub fn of(
        rows: &Rows<'_>,
        groups: &[GroupRows<'_>],
        job: &Job,
        keep: impl FnMut(Range<usize>, &GroupBlock),
    ) -> Result<Self> {
        job.begin("summing by level", rows.count());
        Self::of_span(rows, 0..rows.count(), groups, job, keep)
    }

    /// The same on several threads, if there is one group whose levels have many rows. Each part
    /// needs a table of all the levels, so there are few parts, and the sizes alone say how many.
    pub fn in_parts(rows: &Rows<'_>, groups: &[GroupRows<'_>], job: &Job) -> Result<Self> {
        let worth = match groups {
            [only] => rows.count() / (20 * only.levels).max(1 << 15),
            _ => 1,
        };
        let count = 1 << worth.clamp(1, 8).ilog2();
        let bound = |part: usize| part * rows.count() / count;
        let mut parts = vec![None; count];
        job.begin("summing by level", rows.count());
        job.each(&mut parts, |part, sums| {
            let span = bound(part)..bound(part + 1);
            Self::of_span(rows, span, groups, job, |_, _| ()).map(|found| *sums = Some(found))
        })?;
        let add = |to: &mut [f64], from: &[f64]| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to += from)
        };
        let merge = |mut sums: Self, part: Self| {
            add(&mut sums.groups[0].with_fixed, &part.groups[0].with_fixed);
            add(&mut sums.pairs[0].products, &part.pairs[0].products);
            sums
        };
        Ok(parts.into_iter().flatten().reduce(merge).expect("there is a part"))
    }

    /// The shifts are the same for any span.
    fn of_span(
        rows: &Rows<'_>,
        span: Range<usize>,
        groups: &[GroupRows<'_>],
        job: &Job,
        mut keep: impl FnMut(Range<usize>, &GroupBlock),
    ) -> Result<Self> {
        let (first, mut shift) = (rows.counted().next(), rows.typical());
        let typical_response = shift.pop().expect("the response is last");
        let shift = rows.x.shift_near(&shift);
        let group = |own: &GroupRows<'_>| {
            let mut shift = vec![0.0; own.width()];
            if let Some(row) = first.filter(|_| own.has_intercept) {
                own.row(row, &mut shift);
                shift[0] = 0.0;
            }
            let &GroupRows { levels, has_intercept, .. } = own;
            Group { levels, has_intercept, shift, with_fixed: Vec::new() }
        };
        let all_shifts = [&shift[..], &[typical_response]].concat();
        let mut sums = Self::zeros(all_shifts, groups.iter().map(group).collect())?;
        let mut numberings: Vec<Numbering> =
            sums.pairs.iter().map(|_| Default::default()).collect();
        let (mut block, mut response) = (Block::new(rows, &shift, 0), Vec::new());
        let mut own = GroupBlock {
            cells: vec![Vec::new(); sums.pairs.len()],
            z: vec![Vec::new(); groups.len()],
        };
        for range in blocks_of(span, rows.x.block_rows()) {
            job.check()?;
            block.read(rows, range.clone());
            block.clear_absent(rows);
            let weights = &block.side.weights()[..range.len()];
            sums.read(groups, range.start, weights, &mut numberings, &mut own)?;
            let less_offset = block.side.response().iter().zip(block.side.offset());
            response.clear();
            response.extend(less_offset.map(|(y, offset)| y - offset - typical_response));
            sums.add_pairs(&own, weights);
            sums.add_fixed(&own, &block.design, &response, weights);
            job.advance(range.len());
            keep(range, &own);
        }
        let products = sums.pairs.iter().flat_map(|pair| &pair.products);
        let mut all = products.chain(sums.groups.iter().flat_map(|group| &group.with_fixed));
        if all.any(|value| !value.is_finite()) { Err(Error::NotFinite) } else { Ok(sums) }
    }

    /// Fills `block` with the rows from `start`, and makes room for any new cells.
    fn read(
        &mut self,
        groups: &[GroupRows<'_>],
        start: usize,
        weights: &[f64],
        numberings: &mut [Numbering],
        block: &mut GroupBlock,
    ) -> Result<()> {
        for (f, group) in groups.iter().enumerate() {
            let (k, codes) = (group.width(), &group.codes[start..][..weights.len()]);
            block.cells[f].clear();
            block.cells[f].extend(codes.iter().map(|&code| code.max(0) as u32));
            block.z[f].resize(k * weights.len(), 0.0);
            sized!(k => for (row, z) in block.z[f].chunks_exact_mut(k).enumerate() {
                group.row(start + row, z);
                let counts = weights[row] != 0.0 && codes[row] >= 0;
                for (value, shift) in z.iter_mut().zip(&self.groups[f].shift[..k]) {
                    *value = if counts { *value - shift } else { 0.0 };
                }
            });
        }
        let (levels, cells) = block.cells.split_at_mut(groups.len());
        let distinct = self.pairs.iter_mut().zip(numberings).skip(groups.len());
        for ((pair, numbering), cells) in distinct.zip(cells) {
            let [f, g] = pair.groups;
            cells.clear();
            for (row, &weight) in weights.iter().enumerate() {
                let is_idle = weight == 0.0 && !pair.cells.is_empty();
                let cell = [levels[f][row], levels[g][row]];
                cells.push(if is_idle { 0 } else { numbering.number(cell, pair) });
            }
            let entries = pair.cells.len() * groups[f].width() * groups[g].width();
            if entries > MAX_ENTRIES {
                return Err(Refusal::TooCrossed.into());
            }
            pair.products.resize(entries, 0.0);
        }
        Ok(())
    }

    pub fn add_pairs(&mut self, block: &GroupBlock, weights: &[f64]) {
        for (pair, cells) in self.pairs.iter_mut().zip(&block.cells) {
            let [k, l] = pair.groups.map(|f| self.groups[f].width());
            let [left, right] = pair.groups.map(|f| &block.z[f]);
            let products = &mut pair.products[..];
            sized!(k, l => {
                let rows = left.chunks_exact(k).zip(right.chunks_exact(l));
                for ((&cell, weight), (left, right)) in cells.iter().zip(weights).zip(rows) {
                    let sums = &mut products[cell as usize * k * l..][..k * l];
                    for a in 0..k {
                        (0..l).for_each(|b| sums[a * l + b] += weight * left[a] * right[b]);
                    }
                }
            });
        }
    }

    /// `design` is less the shift, with zeros in the rows that do not count.
    pub fn add_fixed(
        &mut self,
        block: &GroupBlock,
        design: &DesignBlock<'_>,
        response: &[f64],
        weights: &[f64],
    ) {
        let (width, dense) = (self.shift.len() + 1, design.dense_columns());
        let places: Vec<usize> = (0..dense).map(|place| 1 + design.column_at(place)).collect();
        let (storage, stride) = design.panel.storage();
        for ((group, levels), z) in self.groups.iter_mut().zip(&block.cells).zip(&block.z) {
            let (k, table) = (group.width(), &mut group.with_fixed[..]);
            sized!(k, dense => for (row, z) in z.chunks_exact(k).enumerate() {
                if weights[row] == 0.0 {
                    continue;
                }
                let own = &mut table[levels[row] as usize * k * width..][..k * width];
                for (a, value) in z.iter().enumerate() {
                    let (sums, factor) = (&mut own[a * width..][..width], weights[row] * value);
                    sums[0] += factor;
                    sums[width - 1] += factor * response[row];
                    for (place, &column) in places[..dense].iter().enumerate() {
                        sums[column] += factor * storage[place * stride + row];
                    }
                }
            });
            for entry in &design.entries {
                let (row, column) = (entry.row as usize, 1 + entry.column as usize);
                for a in 0..k {
                    table[(levels[row] as usize * k + a) * width + column] +=
                        weights[row] * z[row * k + a] * entry.value;
                }
            }
        }
    }

    /// The sums of several parts, each with the places of its levels among `levels`.
    pub fn merged(parts: &[(&Self, &[&[u32]])], levels: &[usize], job: &Job) -> Result<Self> {
        // A part with no rows has arbitrary shifts.
        let has_rows = |part: &&Self| part.pairs[0].products.iter().any(|&sum| sum != 0.0);
        let first = parts.iter().map(|part| part.0).find(has_rows).unwrap_or(parts[0].0);
        let group = |(own, &levels): (&Group, &usize)| Group {
            levels,
            has_intercept: own.has_intercept,
            shift: own.shift.clone(),
            with_fixed: Vec::new(),
        };
        let groups = first.groups.iter().zip(levels).map(group).collect();
        let mut sums = Self::zeros(first.shift.clone(), groups)?;
        let mut numberings: Vec<Numbering> =
            sums.pairs.iter().map(|_| Default::default()).collect();
        for &(part, places) in parts {
            job.check()?;
            sums.add(part, places, &mut numberings);
        }
        Ok(sums)
    }

    fn add(&mut self, part: &Self, places: &[&[u32]], numberings: &mut [Numbering]) {
        let (fixed_gaps, width) = (difference(&part.shift, &self.shift), self.shift.len() + 1);
        let mut moves = Vec::new();
        for ((group, theirs), places) in self.groups.iter_mut().zip(&part.groups).zip(places) {
            let (k, own_gaps) = (group.width(), difference(&theirs.shift, &group.shift));
            for (from, &level) in theirs.with_fixed.chunks_exact(k * width).zip(*places) {
                let to = &mut group.with_fixed[level as usize * k * width..];
                for (a, gap) in own_gaps.iter().enumerate() {
                    let moved = |j: usize| from[a * width + j] + gap * from[j];
                    to[a * width] += moved(0);
                    for j in 1..width {
                        to[a * width + j] += moved(j) + fixed_gaps[j - 1] * moved(0);
                    }
                }
            }
            moves.push(Group::shifting(&own_gaps));
        }
        for ((pair, theirs), numbering) in self.pairs.iter_mut().zip(&part.pairs).zip(numberings) {
            let ([f, g], mut products) = (pair.groups, theirs.products.clone());
            let size = moves[f].nrows() * moves[g].nrows();
            transform(&mut products, moves[f].as_ref(), moves[g].as_ref());
            for (&[i, j], from) in theirs.cells.iter().zip(products.chunks_exact(size)) {
                let cell = [places[f][i as usize], places[g][j as usize]];
                let number = if f == g { cell[0] } else { numbering.number(cell, pair) } as usize;
                pair.products.resize(pair.cells.len() * size, 0.0);
                let to = &mut pair.products[number * size..];
                to.iter_mut().zip(from).for_each(|(sum, term)| *sum += term);
            }
        }
    }

    /// With the columns of `X` at `places` among `columns`, of which the others are zero.
    pub fn with_columns(&self, places: &[usize], columns: usize) -> Result<Self> {
        let places: Vec<usize> = places.iter().copied().chain([columns]).collect();
        let mut shift = vec![0.0; columns + 1];
        places.iter().zip(&self.shift).for_each(|(&place, &own)| shift[place] = own);
        let mut sums = Self::zeros(shift, self.groups.clone())?;
        for (group, old) in sums.groups.iter_mut().zip(&self.groups) {
            let rows = old.with_fixed.chunks_exact(places.len() + 1);
            for (to, from) in group.with_fixed.chunks_exact_mut(columns + 2).zip(rows) {
                to[0] = from[0];
                places.iter().zip(&from[1..]).for_each(|(&place, &sum)| to[1 + place] = sum);
            }
        }
        Ok(Self { pairs: self.pairs.clone(), ..sums })
    }

    /// For each group, `Z'W [1 X y] basis` by rows. The basis is for the shifted columns, and may
    /// stop short of `y`.
    pub fn times(&self, basis: &Mat<f64>) -> Vec<Vec<f64>> {
        let times = |group: &Group| {
            let rows = group.levels * group.width();
            let whole = table(&group.with_fixed, rows, self.shift.len() + 1);
            product(whole.subcols(0, basis.nrows()), basis.as_ref())
        };
        self.groups.iter().map(times).collect()
    }
}
