//! Where climbs begin: at rough partitions of some rows, or at a maximum with one state moved.

use rand::RngExt;
use rand::seq::index;

use super::{Kind, Parts, Shape};
use crate::latent::conjugate::{choose, gamma, normal, normalise};
use crate::latent::{Observations, Point};
use crate::numeric::{Square, difference, dot, norm};
use crate::runtime::Random;

const POOL: usize = 2048;
/// A partition is of this many of those rows, and so many more for each state.
const MIN_ROWS: usize = 64;
const ROWS_FOR_EACH_STATE: usize = 24;
const LLOYD_STEPS: usize = 3;

pub struct Starts {
    shape: Shape,
    sds: Vec<f64>,
    /// Rows from all over the table, with each missing value at its column's mean.
    rows: Vec<Vec<f64>>,
    /// The same in the two measures of distance: standardised, and whitened.
    scaled: [Vec<Vec<f64>>; 2],
}

impl Starts {
    pub fn new(shape: Shape, observations: &Observations<'_>, sds: &[f64]) -> Self {
        let (x, columns) = (observations.x, shape.columns());
        let count = x.rows().min(POOL);
        let read =
            |one: usize| Vec::from_iter((0..columns).map(|j| x.get(one * x.rows() / count, j)));
        let mut rows = Vec::from_iter((0..count).map(read));
        let mut standardised = rows.clone();
        for (j, sd) in sds.iter().enumerate().take(columns) {
            let observed = || rows.iter().map(|row| row[j]).filter(|value| !value.is_nan());
            let mean = observed().sum::<f64>() / observed().count().max(1) as f64;
            for (row, scaled) in rows.iter_mut().zip(&mut standardised) {
                row[j] = if row[j].is_nan() { mean } else { row[j] };
                scaled[j] = (row[j] - mean) / sd;
            }
        }
        let mut whitened = standardised.clone();
        if shape.matrices().1 > 1 {
            let mut covariance = Square::identity(columns).scaled(1e-9);
            standardised.iter().for_each(|row| covariance.add_outer(1.0 / count as f64, row, row));
            if let Some(root) = covariance.cholesky() {
                whitened.iter_mut().for_each(|row| root.solve_lower(row));
            }
        }
        Self { shape, sds: sds.to_vec(), rows, scaled: [standardised, whitened] }
    }

    /// Its probabilities are not yet normalised, and it has no counts.
    pub fn fresh(&self, index: usize, random: &mut Random) -> Point {
        let (shape, mut point) = (self.shape, vec![0.0; self.shape.point_size()]);
        let mut parts = shape.parts_mut(&mut point);
        parts.weights.fill(1.0);
        let is_by_time = shape.is_markov && index % 7 == 4;
        let stickiness = if is_by_time { 100.0 } else { [1.0, 10.0, 30.0, 0.05, 3.0][index % 5] };
        for (state, row) in parts.transitions.chunks_mut(shape.states).enumerate() {
            row.fill_with(|| gamma(2.0, random));
            row[state] *= stickiness;
        }
        let groups = match shape.kind {
            _ if is_by_time => self.periods(random),
            Kind::Categorical => vec![Vec::from_iter(0..self.rows.len()); shape.states],
            _ => self.partition(index, random),
        };
        if shape.kind == Kind::Categorical {
            for (counts, group) in parts.means.chunks_mut(shape.width).zip(&groups) {
                let class = |row: usize| (self.rows[row][0] as usize).min(shape.width - 1);
                group.iter().for_each(|&row| counts[class(row)] += 1.0);
                let evenness = if is_by_time { 20.0 } else { 1.0 };
                counts.iter_mut().for_each(|one| *one = (*one + 0.5) * gamma(evenness, random));
                normalise(counts);
            }
            return point;
        }
        for (means, group) in parts.means.chunks_mut(shape.width).zip(&groups) {
            for (j, mean) in means.iter_mut().enumerate() {
                *mean =
                    group.iter().map(|&row| self.rows[row][j]).sum::<f64>() / group.len() as f64;
                if shape.kind == Kind::Poisson {
                    *mean = (*mean + 0.05 * self.sds[j]) * (0.1 * normal(random)).exp();
                }
            }
        }
        if shape.kind != Kind::Poisson {
            self.write_covariances(&groups, index % 8 == 2, &mut parts, random);
        }
        point
    }

    /// The rows in consecutive groups, for a series that changes once and for all.
    fn periods(&self, random: &mut Random) -> Vec<Vec<usize>> {
        let count = self.rows.len();
        let mut lengths = Vec::from_iter((0..self.shape.states).map(|_| gamma(4.0, random)));
        normalise(&mut lengths);
        let mut start = 0.0;
        let period = |length: f64| {
            let first = ((start * count as f64) as usize).min(count - 1);
            start += length;
            (first..((start * count as f64) as usize).clamp(first + 1, count)).collect()
        };
        lengths.into_iter().map(period).collect()
    }

    /// Some rows in groups. Seeds are far apart and refined, as in k-means++, or else anywhere.
    fn partition(&self, index: usize, random: &mut Random) -> Vec<Vec<usize>> {
        let (states, is_careful) = (self.shape.states, index % 4 < 2);
        let scaled = &self.scaled[usize::from(index % 2 == 1 || index % 8 == 6)];
        let count = scaled.len().min(MIN_ROWS + ROWS_FOR_EACH_STATE * states);
        let chosen = index::sample(random, scaled.len(), count).into_vec();
        let distance = |row: usize, centre: &[f64]| {
            scaled[row].iter().zip(centre).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
        };
        let (mut nearest, mut seeds) = (vec![f64::MAX / count as f64; count], Vec::new());
        for _ in 0..states {
            let mut draw = || chosen[choose(&nearest, random)];
            let left = |seed: usize| -> f64 {
                let each = chosen.iter().zip(&nearest);
                each.map(|(&row, near)| near.min(distance(row, &scaled[seed]))).sum()
            };
            let seed = match is_careful && !seeds.is_empty() {
                true => [draw(), draw(), draw()].map(|seed| (left(seed), seed)).into_iter(),
                false => [(0.0, draw()); 3].into_iter(),
            };
            let seed = seed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, seed)| seed);
            for (near, &row) in nearest.iter_mut().zip(&chosen) {
                let own = distance(row, &scaled[seed]);
                *near = near.min(if is_careful { own } else { f64::from(own > 0.0) });
            }
            seeds.push(seed);
        }
        let mut centres = Vec::from_iter(seeds.iter().map(|&seed| scaled[seed].clone()));
        let mut groups = Vec::new();
        for _ in 0..if is_careful { LLOYD_STEPS } else { 1 } {
            groups = Vec::from_iter(seeds.iter().map(|&seed| vec![seed]));
            for &row in &chosen {
                let each = centres.iter().map(|centre| distance(row, centre)).zip(0..);
                groups[each.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |one| one.1)].push(row);
            }
            for (centre, group) in centres.iter_mut().zip(&groups) {
                for (j, value) in centre.iter_mut().enumerate() {
                    *value =
                        group.iter().map(|&row| scaled[row][j]).sum::<f64>() / group.len() as f64;
                }
            }
        }
        groups
    }

    /// Each group's own, drawn towards the pooled one. Uneven ones find states that share a mean.
    fn write_covariances(
        &self,
        groups: &[Vec<usize>],
        is_uneven: bool,
        parts: &mut Parts<&mut [f64]>,
        random: &mut Random,
    ) {
        let (shape, size) = (self.shape, self.shape.matrices().1);
        let rows = groups.iter().map(Vec::len).sum::<usize>() as f64;
        let (mut own, mut pooled) = (Vec::new(), vec![Square::zeros(size); shape.width / size]);
        for cell in shape.all_cells() {
            let mut scatter = Square::zeros(size);
            for &row in &groups[cell.state] {
                let means = &parts.means[cell.start..][..size];
                let deviations = difference(&self.rows[row][cell.first_column..], means);
                scatter.add_outer(1.0, &deviations, &deviations);
            }
            pooled[cell.first_column / size].add(rows.recip(), scatter.values());
            own.push(scatter);
        }
        let factors = Vec::from_iter(groups.iter().map(|_| (1.5 * normal(random)).exp()));
        let borrowed = 2.0 * (size + 1) as f64;
        for (cell, mut scatter) in shape.all_cells().zip(own) {
            scatter.add(borrowed, pooled[cell.first_column / size].values());
            for j in 0..size {
                // Few rows may be tied in a column, or too few for all the columns.
                let floor = if scatter[(j, j)] > 0.0 { 1e-6 * scatter[(j, j)] } else { 0.0 };
                scatter[(j, j)] += floor.max(1e-12 * self.sds[cell.first_column + j].powi(2));
            }
            let factor = if is_uneven { factors[cell.state] } else { 1.0 };
            let matrix = scatter.scaled(factor / (groups[cell.state].len() as f64 + borrowed));
            let found = &mut parts.covariances[cell.matrix * size * size..];
            // Of the cells that share a matrix, the widest keeps every row within reach.
            if matrix[(0, 0)] > found[0] {
                found[..size * size].copy_from_slice(matrix.values());
            }
        }
    }

    /// One state gives up its place: to take half of another's, to start at some row, or to be
    /// empty. A Markov chain may instead only begin in another state.
    pub fn near(&self, point: &[f64], index: usize, random: &mut Random) -> Point {
        let (shape, given) = (self.shape, self.shape.parts(point));
        let (states, width) = (shape.states, shape.width);
        let size = |state: usize| given.sizes[state * given.sizes.len() / states];
        let moved = favouring(states, |state| size(state) * self.isolation(given, state), random);
        let split = match index % 2 {
            0 => favouring(states, |state| -self.log_spread(given, state), random),
            _ => choose(&Vec::from_iter((0..states).map(size)), random),
        };
        let split = if split == moved { (split + 1) % states } else { split };
        let only_begins = shape.is_markov && index % 8 == 3;
        let mut order = Vec::from_iter(0..states);
        order[moved] = if only_begins { moved } else { split };
        let mut found = shape.reordered(point, &order);
        let mut parts = shape.parts_mut(&mut found);
        for row in parts.simplexes().filter(|_| !only_begins) {
            row[split] *= 0.5;
            row[moved] = row[split];
        }
        if shape.is_markov {
            parts.transitions.iter_mut().for_each(|value| *value += 0.02 * gamma(1.0, random));
            parts.weights.fill(0.01);
            parts.weights[random.random_range(0..states)] = if only_begins { 1.0 } else { 0.01 };
        }
        if only_begins {
            return found;
        }
        if !shape.is_markov && index % 8 == 3 {
            parts.weights[moved] *= 1e-4;
        }
        let is_seeded = index % 4 == 1 && shape.kind != Kind::Categorical;
        let (offsets, row) =
            (self.offsets(given, split, random), random.random_range(0..self.rows.len()));
        for (j, offset) in offsets.into_iter().enumerate() {
            let centre = given.means[split * width + j];
            let ([to, other], seed) = match shape.kind {
                Kind::Gaussian(_) => {
                    ([centre + offset, centre - offset], self.rows[row].get(j).copied())
                }
                _ => (
                    [centre * offset.exp(), centre / offset.exp()],
                    self.rows[row].get(j).map(|x| x + 0.1),
                ),
            };
            parts.means[moved * width + j] = seed.filter(|_| is_seeded).unwrap_or(to);
            parts.means[split * width + j] = if is_seeded { centre } else { other };
        }
        match shape.kind {
            Kind::Categorical => parts.means.chunks_mut(width).for_each(normalise),
            _ if shape.matrices().0 >= states && (is_seeded || index % 8 == 6) => {
                let (each, factor) =
                    (parts.covariances.len() / states, random.random_range(0.05..0.7));
                parts.covariances[moved * each..][..each].iter_mut().for_each(|one| *one *= factor);
            }
            _ => (),
        }
        found
    }

    fn log_spread(&self, point: Parts<&[f64]>, state: usize) -> f64 {
        let roots =
            covariances(self.shape, point, state).into_iter().map(Square::semidefinite_root);
        roots.map(|root| root.log_determinant()).sum()
    }

    /// The squared distance from a state's means to the nearest other state's, in its own measure.
    fn isolation(&self, point: Parts<&[f64]>, state: usize) -> f64 {
        let others = (0..self.shape.states).filter(|&other| other != state);
        others.map(|other| distance(self.shape, point, state, other)).fold(f64::MAX, f64::min)
    }

    /// How far the halves of a state go from its means, or from their logarithms.
    fn offsets(&self, point: Parts<&[f64]>, state: usize, random: &mut Random) -> Vec<f64> {
        let mut offsets = Vec::from_iter((0..self.shape.width).map(|_| 0.5 * normal(random)));
        let (covariances, size) = (covariances(self.shape, point, state), self.shape.matrices().1);
        let cells = covariances.len() as f64;
        for (index, matrix) in covariances.into_iter().enumerate() {
            let (own, sds) = (&mut offsets[index * size..][..size], &self.sds[index * size..]);
            // Each of these power steps turns the direction towards the state's longest axis.
            let mut direction = Vec::from_iter(own.iter().zip(sds).map(|(z, sd)| z / sd));
            for _ in 0..random.random_range(0..6) {
                direction = matrix.times(&direction);
                direction.iter_mut().zip(sds).for_each(|(value, sd)| *value /= sd * sd);
            }
            let root = matrix.semidefinite_root();
            let unit = root.transposed().times(&direction);
            let length = norm(unit.iter().copied()) * cells.powf(0.25) / 0.8;
            own.iter_mut().zip(root.times(&unit)).for_each(|(to, value)| *to = value / length);
        }
        offsets
    }
}

/// The covariance of each of a Gaussian state's cells.
fn covariances(shape: Shape, point: Parts<&[f64]>, state: usize) -> Vec<Square> {
    let size = shape.matrices().1;
    let matrix = |index: usize| Square::new(size, &point.covariances[index * size * size..]);
    let cells = (size > 0).then(|| shape.cells(state));
    cells.into_iter().flatten().map(|cell| matrix(cell.matrix)).collect()
}

/// The squared distance from a state's means to another's, in the first one's measure.
pub fn distance(shape: Shape, point: Parts<&[f64]>, state: usize, other: usize) -> f64 {
    let means = |state: usize| &point.means[state * shape.width..][..shape.width];
    let mut gaps = difference(means(other), means(state));
    let cells = gaps.chunks_mut(shape.matrices().1.max(1));
    for (matrix, gaps) in covariances(shape, point, state).into_iter().zip(cells) {
        matrix.semidefinite_root().solve_lower(gaps);
    }
    dot(&gaps, &gaps)
}

/// A random state, most often one of the lowest `score`.
fn favouring(states: usize, score: impl Fn(usize) -> f64, random: &mut Random) -> usize {
    let mut scored =
        Vec::from_iter((0..states).map(|state| (score(state), random.random::<u32>(), state)));
    scored.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let chances = Vec::from_iter((0..states).map(|rank| 1.0 / (1.0 + rank as f64)));
    scored[choose(&chances, random)].2
}
