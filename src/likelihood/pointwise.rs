//! Each row's log-likelihood at many points, a few rows at a time.

use pulp::Simd;

use super::Likelihood;
use super::batch::{LineValues, observed, prepare};
use crate::data::Block;
use crate::error::Result;
use crate::family::{Family, HELD, Observed, WithFamilies};
use crate::numeric::arch;
use crate::numeric::products::{LINES, combine_lines, line_group};
use crate::runtime::{Job, blocks_of};

/// With 4,000 points, these rows' values fill the second-level cache.
const ROWS: usize = 16;

impl Likelihood<'_> {
    /// For each row that counts, writes what `summarise` makes of its log-likelihoods at `points`.
    pub fn summarise_rows<T: Send>(
        &self,
        points: &[f64],
        output: &mut [T],
        summarise: impl Fn(&[f64]) -> T + Sync,
        job: &Job,
    ) -> Result<()> {
        self.kind.with(Pointwise { likelihood: self, points, output, summarise, job })
    }
}

struct Pointwise<'a, T, G> {
    likelihood: &'a Likelihood<'a>,
    points: &'a [f64],
    output: &'a mut [T],
    summarise: G,
    job: &'a Job,
}

impl<T: Send, G: Fn(&[f64]) -> T + Sync> WithFamilies for Pointwise<'_, T, G> {
    type Output = Result<()>;

    fn with<F: Family>(self, family_at: impl Fn(&[f64]) -> F) -> Result<()> {
        let Self { likelihood, points, output, summarise, job } = self;
        let (families, lines) = prepare(likelihood, points, family_at);
        job.fill(output, |span, output| {
            let mut block = Block::of_length(&likelihood.rows, 0, ROWS);
            let mut table = vec![0.0; ROWS * families.len()];
            for (range, output) in blocks_of(span, ROWS).zip(output.chunks_mut(ROWS)) {
                job.check()?;
                let observed = observed(likelihood, &mut block, range);
                fill_table(&mut table, &families, &lines, &block, &observed);
                for (row, (entry, values)) in
                    output.iter_mut().zip(table.chunks(families.len())).enumerate()
                {
                    if observed.weight[row] != 0.0 {
                        *entry = summarise(values);
                    }
                }
                job.advance(output.len());
            }
            Ok(())
        })
    }
}

#[pulp::with_simd(fill_table = arch())]
#[inline(always)]
fn fill_table_with<S: Simd, F: Family>(
    simd: S,
    table: &mut [f64],
    families: &[F],
    lines: &[f64],
    block: &Block,
    observed: &Observed,
) {
    let width = HELD * S::F64_LANES;
    let (mut predictors, count) = (LineValues::absent(), families.len());
    for (group, families) in families.chunks(LINES).enumerate() {
        let lines = line_group(lines, block.panel.columns() + 1, group);
        combine_lines(simd, &mut predictors.0, &block.panel, &observed.offset, lines);
        for (k, family) in families.iter().enumerate() {
            for index in 0..ROWS / width {
                let losses =
                    family.terms(observed.row::<S, HELD>(simd, &predictors.0[k], index)).loss;
                for (lane, loss) in losses.values().iter().enumerate() {
                    table[(index * width + lane) * count + group * LINES + k] = -loss;
                }
            }
        }
    }
}
