//! The order in which levels are eliminated, and where the factor then has entries.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SymbolicSparseColMatRef;
use faer::sparse::linalg::amd;

use crate::error::{Refusal, Result};
use crate::mixed::sums::GroupSums;
use crate::runtime::Job;

/// The factor and its inverse then take 1.6 GB.
pub const MAX_ENTRIES: usize = 100_000_000;
/// Dense kernels are so much quicker that they take over at a column with one entry in so many.
const DENSE_FROM: usize = 4;
/// What a sparse multiplication costs, in dense ones.
const SPARSE_COST: usize = 16;
/// Above this cost, a minimum-degree ordering is worth the search.
const COSTLY: usize = 4_000_000_000;

pub struct Pattern {
    /// For each group and level, the position of its first effect. The others follow that.
    pub positions: Vec<Vec<u32>>,
    pub size: usize,
    /// Where each sparse column starts in `rows`, and where the last ends.
    pub(super) starts: Vec<usize>,
    /// In increasing order within a column, from its diagonal.
    pub(super) rows: Vec<u32>,
    /// For each pair of groups, where each of its products is stored.
    pub slots: Vec<Vec<u32>>,
    /// About how many multiplications a factor and its inverse take.
    pub cost: usize,
    /// The rows of the dense matrix.
    dense_rows: Vec<u32>,
}

/// Levels are nodes, and those that share a row are neighbours.
struct Graph {
    widths: Vec<usize>,
    starts: Vec<u32>,
    neighbours: Vec<u32>,
}

/// The nodes below each of the first nodes in some order, as their places in that order.
struct Elimination {
    order: Vec<u32>,
    starts: Vec<usize>,
    below: Vec<u32>,
    cost: usize,
}

impl Graph {
    /// `firsts` has each group's first node.
    fn of(sums: &GroupSums, firsts: &[usize]) -> Self {
        let mut widths = vec![0; sums.groups.iter().map(|group| group.levels).sum()];
        for (group, &first) in sums.groups.iter().zip(firsts) {
            widths[first..first + group.levels].fill(group.width());
        }
        let edges = || {
            sums.pairs[sums.groups.len()..].iter().flat_map(|pair| {
                let [f, g] = pair.groups.map(|group| firsts[group]);
                pair.cells.iter().map(move |&[i, j]| [f + i as usize, g + j as usize])
            })
        };
        let mut starts = vec![0u32; widths.len() + 1];
        edges().flatten().for_each(|node| starts[node + 1] += 1);
        (0..widths.len()).for_each(|node| starts[node + 1] += starts[node]);
        let (mut next, mut neighbours) = (starts.clone(), vec![0; starts[widths.len()] as usize]);
        edges().for_each(|[i, j]| {
            for (node, other) in [(i, j), (j, i)] {
                neighbours[next[node] as usize] = other as u32;
                next[node] += 1;
            }
        });
        Self { widths, starts, neighbours }
    }

    fn minimum_degree_order(&self, job: &Job) -> Result<Vec<u32>> {
        let (size, starts, rows) =
            (self.widths.len(), self.starts.clone(), self.neighbours.clone());
        job.abandonable(usize::MAX, move || {
            let matrix =
                SymbolicSparseColMatRef::new_unsorted_checked(size, size, &starts, None, &rows);
            let (mut order, mut places) = (vec![0; size], vec![0; size]);
            let mut scratch =
                MemBuffer::new(amd::order_maybe_unsorted_scratch::<u32>(size, rows.len()));
            let stack = MemStack::new(&mut scratch);
            amd::order_maybe_unsorted(&mut order, &mut places, matrix, Default::default(), stack)
                .map_or_else(|_| (0..size as u32).collect(), |_| order)
        })
    }

    /// `None` if the factor would be too large.
    fn eliminate(&self, order: Vec<u32>, job: &Job) -> Result<Option<Elimination>> {
        const NONE: u32 = u32::MAX;
        let nodes = order.len();
        let mut places = vec![0; nodes];
        order.iter().enumerate().for_each(|(place, &node)| places[node as usize] = place as u32);
        let width = |place: u32| self.widths[order[place as usize] as usize];
        // A node's children in the elimination tree are a linked list.
        let (mut child, mut sibling) = (vec![NONE; nodes], vec![NONE; nodes]);
        let (mut seen_by, mut own) = (vec![NONE; nodes], Vec::new());
        let (mut starts, mut below) = (vec![0], Vec::<u32>::new());
        let (mut left, mut entries, mut cost) = (self.widths.iter().sum::<usize>(), 0, 0);
        for (place, &node) in (0u32..).zip(&order) {
            job.check()?;
            own.clear();
            let mut meet = |other: u32| {
                if other > place && std::mem::replace(&mut seen_by[other as usize], place) != place
                {
                    own.push(other);
                }
            };
            let [from, to] = [node, node + 1].map(|node| self.starts[node as usize] as usize);
            self.neighbours[from..to].iter().for_each(|&other| meet(places[other as usize]));
            let mut next = child[place as usize];
            while next != NONE {
                let inherited = &below[starts[next as usize]..starts[next as usize + 1]];
                inherited.iter().copied().for_each(&mut meet);
                next = sibling[next as usize];
            }
            let height = width(place) + own.iter().map(|&other| width(other)).sum::<usize>();
            if child[place as usize] != NONE && height * DENSE_FROM > left {
                break;
            }
            own.sort_unstable();
            if let Some(&parent) = own.first() {
                sibling[place as usize] = std::mem::replace(&mut child[parent as usize], place);
            }
            below.extend(&own);
            starts.push(below.len());
            left -= width(place);
            entries += width(place) * height;
            cost += width(place) * height * height * SPARSE_COST;
            // The nodes below one node are all neighbours afterwards.
            if entries + height * height / 2 > MAX_ENTRIES {
                return Ok(None);
            }
        }
        let fits = entries + left * left <= MAX_ENTRIES;
        Ok(fits.then(|| Elimination { order, starts, below, cost: cost + left.pow(3) }))
    }
}

impl Pattern {
    /// Groups of more levels go first, which makes no fill-in if they are nested.
    pub fn of(sums: &GroupSums, job: &Job) -> Result<Self> {
        let mut by_levels: Vec<usize> = (0..sums.groups.len()).collect();
        by_levels.sort_by_key(|&f| std::cmp::Reverse(sums.groups[f].levels));
        let (mut firsts, mut nodes) = (vec![0; by_levels.len()], 0);
        for f in by_levels {
            firsts[f] = nodes;
            nodes += sums.groups[f].levels;
        }
        let graph = Graph::of(sums, &firsts);
        let mut best = graph.eliminate((0..nodes as u32).collect(), job)?;
        if best.as_ref().is_none_or(|found| found.cost > COSTLY) {
            let other = graph.eliminate(graph.minimum_degree_order(job)?, job)?;
            best = best.into_iter().chain(other).min_by_key(|found| found.cost);
        }
        let Elimination { order, starts: node_starts, below, cost } =
            best.ok_or(Refusal::TooCrossed)?;

        let (mut of_node, mut size) = (vec![0u32; nodes], 0);
        for &node in &order {
            of_node[node as usize] = size as u32;
            size += graph.widths[node as usize];
        }
        let effects = |node: u32| {
            let first = of_node[node as usize];
            first..first + graph.widths[node as usize] as u32
        };
        let (mut starts, mut rows) = (vec![0], Vec::new());
        for (&node, ends) in order.iter().zip(node_starts.windows(2)) {
            job.check()?;
            for column in effects(node) {
                rows.extend(column..effects(node).end);
                for &place in &below[ends[0]..ends[1]] {
                    rows.extend(effects(order[place as usize]));
                }
                starts.push(rows.len());
            }
        }
        let dense_rows = (starts.len() as u32 - 1..size as u32).collect();
        let positions = sums.groups.iter().zip(firsts);
        let positions = positions.map(|(group, first)| of_node[first..][..group.levels].to_vec());
        let mut pattern = Self {
            positions: positions.collect(),
            size,
            starts,
            rows,
            slots: Vec::new(),
            dense_rows,
            cost,
        };
        for pair in &sums.pairs {
            job.check()?;
            let [k, l] = pair.groups.map(|f| sums.groups[f].width());
            let mut slots = Vec::with_capacity(pair.products.len());
            for cell in &pair.cells {
                let [i, j] = [0, 1].map(|side| pattern.position(pair.groups[side], cell[side]));
                for a in i..i + k {
                    slots.extend((j..j + l).map(|b| pattern.slot(a.max(b), a.min(b)) as u32));
                }
            }
            pattern.slots.push(slots);
        }
        Ok(pattern)
    }

    #[inline(always)]
    pub fn position(&self, group: usize, level: u32) -> usize {
        self.positions[group][level as usize] as usize
    }

    /// How many columns are sparse.
    #[inline(always)]
    pub(super) fn sparse(&self) -> usize {
        self.starts.len() - 1
    }

    /// The size of the dense matrix, which is stored by columns after the sparse ones.
    pub(super) fn dense(&self) -> usize {
        self.size - self.sparse()
    }

    pub fn entries(&self) -> usize {
        self.rows.len() + self.dense().pow(2)
    }

    /// Those of a column's entries after its diagonal one, which they follow in its storage.
    #[inline(always)]
    pub fn rows_below(&self, column: usize) -> &[u32] {
        match column.checked_sub(self.sparse()) {
            Some(column) => &self.dense_rows[column + 1..],
            None => &self.rows[self.starts[column] + 1..self.starts[column + 1]],
        }
    }

    /// Where an entry of the factor is stored.
    #[inline]
    pub(super) fn slot(&self, row: usize, column: usize) -> usize {
        match column.checked_sub(self.sparse()) {
            Some(column) => self.rows.len() + column * self.dense() + row - self.sparse(),
            None => {
                let own = &self.rows[self.starts[column]..self.starts[column + 1]];
                self.starts[column] + own.partition_point(|&other| (other as usize) < row)
            }
        }
    }

    #[inline(always)]
    pub fn diagonal(&self, column: usize) -> usize {
        if column < self.sparse() { self.starts[column] } else { self.slot(column, column) }
    }
}
