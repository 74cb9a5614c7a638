//! The passes that give [wide](super::Wide) statistics, which never multiply two columns.

use faer::Mat;
use pulp::Simd;

use super::gram::Wide;
use super::merge::scale_for;
use super::{Statistics, Totals};
use crate::data::{Block, DesignBlock, Fingerprint, Predictors, Rows};
use crate::error::{Error, Result};
use crate::numeric::{Double, arch, dot_lanes};
use crate::runtime::{Job, blocks_of};

/// Each part of a pass has sums of its own for every column, so they are few.
const MAX_PARTS: usize = 4;
const PART_VALUES: usize = 1 << 20;

/// What `work` gives for each part of the rows. The parts depend on the shape alone.
pub fn in_parts<T: Send>(
    x: &Predictors<'_>,
    job: &Job,
    work: impl Fn(std::ops::Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (rows, length) = (x.rows(), x.block_rows());
    let count = (rows.saturating_mul(x.columns()) / PART_VALUES).clamp(1, MAX_PARTS);
    let step = rows.div_ceil(count).next_multiple_of(length).max(1);
    let mut parts: Vec<_> = blocks_of(0..rows, step).map(|span| (span, None)).collect();
    job.each(&mut parts, |_, (span, found)| work(span.clone()).map(|one| *found = Some(one)))?;
    Ok(parts.into_iter().filter_map(|(_, found)| found).collect())
}

/// The rows that count.
struct Counted {
    rows: Vec<usize>,
    weights: Vec<f64>,
    roots: Vec<f64>,
    totals: Totals,
    /// A column's value there is near its mean, and is exact if the column is constant.
    heaviest: usize,
}

impl Counted {
    fn of(all: &Rows<'_>) -> Result<Self> {
        let rows: Vec<usize> = all.counted().collect();
        let weights: Vec<f64> = rows.iter().map(|&row| all.weight(row)).collect();
        let totals = Totals {
            count: rows.len() as u64,
            weight: weights.iter().map(|&weight| Double::from(weight)).sum(),
            log_weight: all.weights.map_or(0.0, |_| weights.iter().map(|w| w.ln()).sum()),
        };
        if !(totals.log_weight + totals.weight.hi).is_finite() {
            return Err(Error::NotFinite);
        }
        let heaviest = (0..rows.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let roots = weights.iter().map(|weight| weight.sqrt()).collect();
        Ok(Self { rows, weights, roots, totals, heaviest: heaviest.unwrap_or(0) })
    }

    /// The response less its offset.
    fn response(&self, rows: &Rows<'_>) -> Vec<f64> {
        self.rows.iter().map(|&row| rows.value(row, rows.predictors())).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Summary {
    mean: Double,
    scale: f64,
    square: f64,
}

fn statistics(totals: Totals, summaries: &[Summary], root: Option<Mat<f64>>) -> Result<Statistics> {
    if !summaries.iter().all(|one| (one.mean.hi + one.square).is_finite()) {
        return Err(Error::NotFinite);
    }
    let squares = summaries.iter().map(|one| one.square).collect();
    Ok(Statistics {
        totals,
        anchor: vec![0.0; summaries.len() - 1],
        mean: summaries.iter().map(|one| one.mean).collect(),
        scale: summaries.iter().map(|one| one.scale).collect(),
        gram: Wide { squares, root: root.map(super::Root::stacked) }.into(),
    })
}

/// Turns a column's values in the rows that count into its part of a root.
#[pulp::with_simd(centre = arch())]
#[inline(always)]
fn centre_with<S: Simd>(simd: S, values: &mut [f64], counted: &Counted) -> Summary {
    let Counted { weights, roots, totals, heaviest, .. } = counted;
    let Some(&shift) = values.get(*heaviest) else {
        return Summary { scale: 1.0, ..Summary::default() };
    };
    values.iter_mut().for_each(|value| *value -= shift);
    let moved = dot_lanes(simd, values, weights) / totals.weight.hi;
    values.iter_mut().zip(roots).for_each(|(value, root)| *value = (*value - moved) * root);
    let (mut scale, mut square) = (1.0, dot_lanes(simd, values, values));
    if !(1e-80..1e80).contains(&square) {
        let level = shift * roots[*heaviest];
        scale = scale_for(values.iter().fold(level.abs(), |most, value| most.max(value.abs())));
        values.iter_mut().for_each(|value| *value *= scale);
        square = dot_lanes(simd, values, values);
    }
    Summary { mean: Double::exact_sum(shift, moved), scale, square }
}

/// Sufficient statistics that hold a [`Root`](super::Root).
pub fn accumulate_root(rows: &Rows<'_>, job: &Job) -> Result<(Statistics, Fingerprint)> {
    job.begin("reading rows", rows.count());
    let (counted, width) = (Counted::of(rows)?, rows.predictors());
    let (mut root, zeros) = (Mat::zeros(counted.rows.len(), width + 1), vec![0.0; width]);
    let (mut block, mut fingerprint) = (Block::new(rows, &zeros, 0), Fingerprint::default());
    for range in blocks_of(0..rows.count(), rows.x.block_rows()) {
        job.check()?;
        fingerprint = fingerprint.and(block.read_and_hash(rows, range.clone()));
        let [first, end] =
            [range.start, range.end].map(|at| counted.rows.partition_point(|&row| row < at));
        let (own, block) = (&counted.rows[first..end], &block.design);
        for place in 0..block.dense_columns() {
            let column = &mut root.col_as_slice_mut(block.column_at(place))[first..end];
            let values = &block.panel.column(place)[..range.len()];
            if own.len() == range.len() {
                column.copy_from_slice(values);
            } else {
                column
                    .iter_mut()
                    .zip(own)
                    .for_each(|(value, row)| *value = values[row - range.start]);
            }
        }
        for entry in &block.entries {
            if let Ok(row) = own.binary_search(&(range.start + entry.row as usize)) {
                root[(first + row, entry.column as usize)] += entry.value;
            }
        }
        job.advance(range.len());
    }
    root.col_as_slice_mut(width).copy_from_slice(&counted.response(rows));
    let summary = |j: usize| job.check().map(|()| centre(root.col_as_slice_mut(j), &counted));
    let summaries = (0..=width).map(summary).collect::<Result<Vec<_>>>()?;
    Ok((statistics(counted.totals, &summaries, Some(root))?, fingerprint))
}

/// Only each column's mean and norm. Some row must count.
pub fn summarise_columns(rows: &Rows<'_>, job: &Job) -> Result<Statistics> {
    job.begin("reading rows", rows.count());
    let (counted, width) = (Counted::of(rows)?, rows.predictors());
    let typical = counted.rows[counted.heaviest];
    let shift = rows.x.shift_near(&(0..width).map(|j| rows.x.get(typical, j)).collect::<Vec<_>>());
    let mut scale = vec![1.0; width];
    let mut sums = column_sums(rows, &shift, &scale, job)?;
    for (j, [.., largest]) in sums.iter().enumerate() {
        scale[j] = scale_for(largest.max(shift[j].abs()) * counted.roots[counted.heaviest]);
    }
    if scale.iter().any(|&scale| scale != 1.0) {
        sums = column_sums(rows, &shift, &scale, job)?;
    }
    let summary = |(j, &[total, square, _]): (usize, &[f64; 3])| {
        let moved = total / counted.totals.weight.hi;
        let mean = Double::exact_sum(shift[j], moved / scale[j]);
        Summary { mean, scale: scale[j], square: (square - total * moved).abs() }
    };
    let mut summaries: Vec<Summary> = sums.iter().enumerate().map(summary).collect();
    summaries.push(centre(&mut counted.response(rows), &counted));
    statistics(counted.totals, &summaries, None)
}

/// For each column less its shift, once scaled: its weighted sum, that of its squares, and its
/// largest size.
fn column_sums(rows: &Rows<'_>, shift: &[f64], scale: &[f64], job: &Job) -> Result<Vec<[f64; 3]>> {
    let length = rows.x.block_rows();
    let parts = in_parts(&rows.x, job, |span| {
        let mut block = DesignBlock::new(rows.x, shift, length, 0);
        let mut sums = vec![[0.0; 3]; shift.len()];
        for range in blocks_of(span, length) {
            job.check()?;
            let weights: Vec<f64> = range.clone().map(|row| rows.weight(row)).collect();
            block.read(range.clone());
            if rows.weights.is_some() {
                block.clear_absent(&weights);
            }
            let term = |[total, square, largest]: [f64; 3], value: f64, weight: f64| {
                let size = if value.abs() > largest { value.abs() } else { largest };
                [total + weight * value, square + weight * value * value, size]
            };
            for place in 0..block.dense_columns() {
                let (j, values) = (block.column_at(place), block.panel.column(place).iter());
                let each = values.zip(&weights);
                sums[j] = each.fold(sums[j], |sums, (value, &w)| term(sums, value * scale[j], w));
            }
            for entry in &block.entries {
                let j = entry.column as usize;
                sums[j] = term(sums[j], entry.value * scale[j], weights[entry.row as usize]);
            }
            job.advance(range.len());
        }
        Ok(sums)
    })?;
    let merged = parts.into_iter().reduce(|mut left, right| {
        for (a, b) in left.iter_mut().zip(right) {
            *a = [a[0] + b[0], a[1] + b[1], a[2].max(b[2])];
        }
        left
    });
    Ok(merged.expect("some row counts"))
}
