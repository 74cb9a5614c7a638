//! Levels whose rows are all of one class, all zero or all censored, so that their estimates are infinite.
//!
//! A term's cells are the levels of its factor, or the combinations of those that it crosses. The
//! rows come with a grouping for each term, by its cells.

use faer::{ColRef, MatRef};
use serde::{Deserialize, Serialize};

use crate::aliasing::Dependences;
use crate::data::{Block, Linear, Matrix, Predictors, Rows};
use crate::error::Result;
use crate::family::Choice;
use crate::numeric::Double;
use crate::reduction::{Dataset, Partition, Reduction, reweighted};
use crate::runtime::{Job, blocks};
use crate::statistics::Statistics;

/// Columns that move the linear predictor by less than this share of the most are not involved.
const NEGLIGIBLE: f64 = 1e-6;

/// For each cell of a term, the sign of its infinite linear predictor, or zero.
#[derive(Clone, Serialize, Deserialize)]
pub struct Separated {
    pub term: usize,
    pub signs: Vec<f64>,
}

impl Separated {
    fn sign(&self, partition: &Partition<'_>, row: usize) -> f64 {
        self.signs[cell(partition, row, self.term)]
    }
}

fn cell(partition: &Partition<'_>, row: usize, term: usize) -> usize {
    partition.groups.expect("the rows come with their cells").get(row, term) as usize
}

/// For each cell of each term: whether some row keeps its linear predictor from falling for ever,
/// and whether some row keeps it from rising.
#[derive(Serialize, Deserialize)]
pub struct Outcomes {
    choice: Choice,
    sizes: Vec<usize>,
    /// These cells' rows are left out.
    aside: Vec<Separated>,
}

impl Reduction for Outcomes {
    const NAME: &'static str = "outcomes by cell";

    type Output = Vec<Vec<[bool; 2]>>;

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Self::Output> {
        let groups = partition.groups.expect("the rows come with their cells");
        let (rows, zeros) =
            (Rows { x: Predictors::Array(groups), ..partition.rows }, vec![0.0; groups.columns()]);
        let of_span = |span| {
            let mut seen: Self::Output =
                self.sizes.iter().map(|&size| vec![[false; 2]; size]).collect();
            let mut block = Block::new(&rows, &zeros, 0);
            for range in blocks(span) {
                job.check()?;
                block.read(&rows, range);
                let (cells, side) = (|term| block.design.panel.column(term), &block.side);
                let mut outcomes = vec![[false; 2]; side.weights().len()];
                for (row, outcome) in outcomes.iter_mut().enumerate() {
                    let stays =
                        |aside: &Separated| aside.signs[cells(aside.term)[row] as usize] == 0.0;
                    if side.weights()[row] != 0.0 && self.aside.iter().all(stays) {
                        let sign =
                            self.choice.separation_sign(side.response()[row], side.trials()[row]);
                        *outcome = [sign >= 0.0, sign <= 0.0];
                    }
                }
                for (term, seen) in seen.iter_mut().enumerate() {
                    for (&cell, outcome) in cells(term).iter().zip(&outcomes) {
                        // A row that does not count has no outcome, and may have no cell.
                        if let Some(seen) = seen.get_mut(cell as u32 as usize) {
                            *seen = [seen[0] | outcome[0], seen[1] | outcome[1]];
                        }
                    }
                }
            }
            Ok(seen)
        };
        job.reduce(rows.count(), of_span, |first, second| self.merge(first, second))
    }

    fn merge(&self, mut first: Self::Output, second: Self::Output) -> Self::Output {
        for (left, right) in first.iter_mut().flatten().zip(second.iter().flatten()) {
            *left = [left[0] | right[0], left[1] | right[1]];
        }
        first
    }
}

/// The statistics of the rows, with each one's sign as its response.
#[derive(Serialize, Deserialize)]
pub struct SignsAsResponse {
    cells: Separated,
    intercept: bool,
}

impl Reduction for SignsAsResponse {
    const NAME: &'static str = "signs as response";

    type Output = Statistics;

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Statistics> {
        let (rows, mut signs) = (partition.rows, vec![0.0; partition.rows.count()]);
        rows.counted().for_each(|row| signs[row] = self.cells.sign(partition, row));
        let weights: Vec<f64> = (0..rows.count()).map(|row| rows.weight(row)).collect();
        let rows = Rows { y: Matrix::from_rows(&signs, 1), offset: None, trials: None, ..rows };
        reweighted(&rows, &weights, self.intercept, job)
    }

    fn merge(&self, first: Statistics, second: Statistics) -> Statistics {
        first.merge(&second)
    }
}

pub struct Cells<'a> {
    pub dataset: &'a Dataset<'a>,
    /// How many each term has.
    pub sizes: &'a [usize],
    pub choice: Choice,
    pub job: &'a Job,
}

impl Cells<'_> {
    /// The [`Separated::signs`] of each term, once some rows are set `aside`.
    pub fn signs(&self, aside: &[Separated]) -> Result<Vec<Vec<f64>>> {
        let outcomes =
            Outcomes { choice: self.choice, sizes: self.sizes.to_vec(), aside: aside.to_vec() };
        let sign = |seen: &[bool; 2]| match seen {
            [true, false] => 1.0,
            [false, true] => -1.0,
            _ => 0.0,
        };
        let seen = self.dataset.reduce(&outcomes, self.job)?;
        Ok(seen.iter().map(|term| term.iter().map(sign).collect()).collect())
    }

    /// Without one level's rows, those of another may be all of one class in turn.
    pub fn separated(&self) -> Result<Vec<Separated>> {
        let mut found = Vec::new();
        let is_separated = |(_, signs): &(usize, Vec<f64>)| signs.iter().any(|&sign| sign != 0.0);
        while let Some((term, signs)) =
            self.signs(&found)?.into_iter().enumerate().find(is_separated)
        {
            found.push(Separated { term, signs });
        }
        Ok(found)
    }

    /// The intercept and the coefficients whose linear predictor is each row's sign, with zeros for
    /// mere rounding.
    pub fn direction(&self, cells: &Separated, intercept: bool) -> Result<Vec<f64>> {
        let pass = SignsAsResponse { cells: cells.clone(), intercept };
        let statistics = self.dataset.reduce(&pass, self.job)?;
        let coefficients = statistics.solve_all(intercept, self.job)?.coefficients;
        let moments = statistics.sds().into_iter().zip(statistics.means());
        let mut sizes = vec![1.0];
        sizes.extend(moments.map(|(sd, mean)| sd.hypot(mean.hi)));
        let least = NEGLIGIBLE * sizes.pop().expect("there is a response");
        let values =
            std::iter::once(coefficients.constant).chain(coefficients.coef).map(|value| value.hi);
        Ok(values
            .zip(sizes)
            .map(|(v, size)| if v.abs() * size > least { v } else { 0.0 })
            .collect())
    }
}

/// For each row, the sign of its infinite linear predictor, or zero. `directions` has an intercept
/// and coefficients in each row, and the first that moves a row's fit decides it.
pub fn row_signs(directions: MatRef<'_, f64>, x: &Predictors<'_>, job: &Job) -> Result<Vec<f64>> {
    let (mut signs, mut moves) = (vec![0.0; x.rows()], vec![0.0; x.rows()]);
    for direction in directions.row_iter() {
        let mut coef: Vec<Double> = direction.iter().map(|&value| value.into()).collect();
        Linear { constant: coef.remove(0), coef }.evaluate(x, None, None, &mut moves, job)?;
        for (sign, step) in signs.iter_mut().zip(&moves) {
            if *sign == 0.0 && step.round_ties_even() != 0.0 {
                *sign = step.signum();
            }
        }
    }
    Ok(signs)
}

/// For the intercept and each coefficient: whether only the rows set aside could fix it.
///
/// The other rows have the dependences `rest`, which leave out the columns `aliased`. All the rows
/// had those that leave out the `earlier` ones.
pub fn unfixed(
    rest: &Dependences<'_>,
    aliased: &[usize],
    earlier: &[usize],
    intercept: bool,
) -> Vec<bool> {
    let mut unfixed = vec![false; 1 + rest.centre.len()];
    let every = rest.combinations.row_iter().zip(aliased);
    for (combination, _) in every.filter(|(_, column)| !earlier.contains(column)) {
        let mut moves =
            vec![f64::from(intercept) * (combination * ColRef::from_slice(rest.centre))];
        let sizes =
            rest.centre.iter().zip(rest.spread).map(|(centre, &spread)| centre.hypot(spread));
        moves.extend(sizes.zip(combination.iter()).map(|(size, factor)| size * factor));
        let least = NEGLIGIBLE * ColRef::from_slice(&moves).norm_l2();
        unfixed.iter_mut().zip(moves).for_each(|(unfixed, step)| *unfixed |= step.abs() > least);
    }
    aliased.iter().for_each(|column| unfixed[1 + column] = false);
    unfixed
}
