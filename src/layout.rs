//! Where each block of parameters lies in a point. Nothing else does arithmetic on positions.

use std::ops::Range;

use crate::constraint::Constraint;
use crate::data::Linear;
use crate::family::{Auxiliary, Kind};
use crate::numeric::Double;

/// An intercept and coefficients for each linear predictor, and then the auxiliary parameters.
///
/// All the linear predictors have the same columns. One that lacks a column or an intercept holds
/// that place at zero.
#[derive(Clone, Copy)]
pub struct Layout {
    linear_predictors: usize,
    columns: usize,
    auxiliaries: &'static [Auxiliary],
}

/// A scalar parameter, or a vector of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub name: BlockName,
    pub positions: Range<usize>,
    pub constraint: Constraint,
}

/// The numbers count linear predictors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockName {
    Intercept(usize),
    Coefficients(usize),
    Auxiliary(&'static str),
}

/// The positions of one linear predictor's parameters.
#[derive(Clone, Copy)]
pub struct LinearPredictor {
    start: usize,
    columns: usize,
}

impl LinearPredictor {
    pub fn intercept(self) -> usize {
        self.start
    }

    pub fn coefficients(self) -> Range<usize> {
        self.start + 1..self.start + 1 + self.columns
    }

    /// The intercept and then the coefficients, as the kernels take them.
    pub fn positions(self) -> Range<usize> {
        self.start..self.coefficients().end
    }

    /// The position of a column's coefficient.
    pub fn coefficient(self, column: usize) -> usize {
        self.coefficients().start + column
    }

    /// The inverse of [`Self::coefficient`].
    pub fn column(self, position: usize) -> usize {
        position - self.coefficients().start
    }

    /// The function of the columns that `point` holds here.
    pub fn read<T: Copy + Into<Double>>(self, point: &[T]) -> Linear {
        let coef = point[self.coefficients()].iter().map(|&coef| coef.into()).collect();
        Linear { constant: point[self.intercept()].into(), coef }
    }
}

impl Layout {
    pub fn of(kind: Kind, columns: usize) -> Self {
        Self {
            linear_predictors: kind.linear_predictors(),
            columns,
            auxiliaries: kind.auxiliaries(),
        }
    }

    pub fn columns(self) -> usize {
        self.columns
    }

    pub fn size(self) -> usize {
        self.auxiliaries().end
    }

    pub fn linear_predictor(self, index: usize) -> LinearPredictor {
        LinearPredictor { start: index * (1 + self.columns), columns: self.columns }
    }

    pub fn linear_predictors(self) -> impl ExactSizeIterator<Item = LinearPredictor> {
        (0..self.linear_predictors).map(move |index| self.linear_predictor(index))
    }

    /// The linear predictor, for code that would be wrong if there were several. It panics then.
    #[track_caller]
    pub fn only(self) -> LinearPredictor {
        assert!(self.linear_predictors == 1, "this needs a model of one linear predictor");
        self.linear_predictor(0)
    }

    /// All the intercepts and coefficients.
    pub fn linear(self) -> Range<usize> {
        0..self.linear_predictors * (1 + self.columns)
    }

    pub fn auxiliaries(self) -> Range<usize> {
        self.linear().end..self.linear().end + self.auxiliaries.len()
    }

    pub fn auxiliary(self, index: usize) -> usize {
        assert!(index < self.auxiliaries.len());
        self.auxiliaries().start + index
    }

    /// Each auxiliary's position and declaration.
    pub fn declared(self) -> impl Iterator<Item = (usize, &'static Auxiliary)> {
        self.auxiliaries().zip(self.auxiliaries)
    }

    /// The position of the noise's scale, if there is one. It is the first auxiliary.
    pub fn scale(self) -> Option<usize> {
        self.declared().next().filter(|(_, first)| first.is_scale).map(|(position, _)| position)
    }

    /// Values that the auxiliaries may have.
    pub fn neutral_auxiliaries(self) -> Vec<f64> {
        let neutral = |one: &Auxiliary| match one.range() {
            [low, high] if high.is_finite() => 0.5 * (low + high),
            _ => 1.0,
        };
        self.auxiliaries.iter().map(neutral).collect()
    }

    pub fn blocks(self) -> impl Iterator<Item = Block> {
        let free = |name, positions| Block { name, positions, constraint: Constraint::Free };
        let linear = self.linear_predictors().enumerate().flat_map(move |(index, one)| {
            [
                free(BlockName::Intercept(index), one.intercept()..one.intercept() + 1),
                free(BlockName::Coefficients(index), one.coefficients()),
            ]
        });
        linear.chain(self.declared().map(|(position, one)| Block {
            name: BlockName::Auxiliary(one.name),
            positions: position..position + 1,
            constraint: one.constraint,
        }))
    }

    /// An entry for each position, in order, from its block and its index in that.
    pub fn map<T>(self, mut entry: impl FnMut(&Block, usize) -> T) -> Vec<T> {
        let mut entries = Vec::with_capacity(self.size());
        for block in self.blocks() {
            entries.extend((0..block.positions.len()).map(|index| entry(&block, index)));
        }
        entries
    }

    /// The linear predictor that a position belongs to.
    pub fn holding(self, position: usize) -> LinearPredictor {
        self.linear_predictor(position / (1 + self.columns))
    }

    /// The [linear](Self::linear) part of a point that is the same in every linear predictor.
    pub fn repeat<T: Copy>(self, intercept: T, coefficients: &[T]) -> Vec<T> {
        [&[intercept], coefficients].concat().repeat(self.linear_predictors)
    }

    /// A point of a model with [only](Self::only) one linear predictor. With no `auxiliaries`, it
    /// is just the [linear](Self::linear) part.
    pub fn join<T: Copy>(self, intercept: T, coefficients: &[T], auxiliaries: &[T]) -> Vec<T> {
        assert_eq!(coefficients.len(), self.only().coefficients().len());
        [&[intercept], coefficients, auxiliaries].concat()
    }
}
