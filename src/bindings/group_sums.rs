//! Groups' rows, and their cross-products.

use numpy::ndarray::{Array2, Array3};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3,
};
use pyo3::prelude::*;

use super::arrays::{Array, Cube, RowArrays, Vector, expect, view};
use super::run::run;
use crate::mixed::{Group, GroupRows, GroupSums, Pair, pairs_of};
use crate::runtime::Job;

/// The codes, how many levels there are, whether there is an intercept, and the other columns.
#[derive(FromPyObject)]
pub struct GroupArrays<'py>(PyReadonlyArray1<'py, i32>, usize, bool, Array<'py>);

pub fn groups_of<'a>(arrays: &'a [GroupArrays<'_>], rows: usize) -> PyResult<Vec<GroupRows<'a>>> {
    let group = |GroupArrays(codes, levels, has_intercept, z): &'a GroupArrays<'_>| {
        let (levels, has_intercept) = (*levels, *has_intercept);
        let group = GroupRows { codes: codes.as_slice()?, levels, has_intercept, z: view(z)? };
        let last = group.codes.iter().fold(-1, |last, &code| last.max(code));
        let are_known = levels <= i32::MAX as usize && last < levels as i32;
        let fits = group.codes.len() == rows && group.z.rows() == rows && group.width() > 0;
        expect(fits && are_known, "a level and columns for each row").map(|()| group)
    };
    arrays.iter().map(group).collect()
}

pub fn rows_in(arrays: &[GroupArrays<'_>]) -> usize {
    arrays.first().map_or(0, |first| first.0.as_array().len())
}

#[pyclass(name = "GroupSums", module = "credibly._core", frozen)]
pub struct PyGroupSums(pub GroupSums);

type Arrays<'py> = (
    Vector<'py>,
    Vec<(bool, Vector<'py>, Cube<'py>)>,
    Vec<(usize, usize, Bound<'py, PyArray2<i32>>, Cube<'py>)>,
);

#[pymethods]
impl PyGroupSums {
    /// Rebuilds what `arrays` gave.
    #[new]
    fn new(
        shift: Vec<f64>,
        groups: Vec<(bool, Vec<f64>, PyReadonlyArray3<'_, f64>)>,
        pairs: Vec<(usize, usize, PyReadonlyArray2<'_, i32>, PyReadonlyArray3<'_, f64>)>,
    ) -> PyResult<Self> {
        let named = pairs.iter().map(|pair| [pair.0, pair.1]);
        let has_all = !shift.is_empty() && !groups.is_empty() && named.eq(pairs_of(groups.len()));
        expect(has_all, "each pair of groups")?;
        let mut sums = GroupSums { shift, groups: Vec::new(), pairs: Vec::new() };
        for (has_intercept, shift, table) in groups {
            let (levels, k, width) = table.as_array().dim();
            expect(k > 0 && k == shift.len() && width == sums.shift.len() + 1, "a group's sums")?;
            let with_fixed = table.as_array().iter().copied().collect();
            sums.groups.push(Group { levels, has_intercept, shift, with_fixed });
        }
        for (f, g, cells, products) in pairs {
            let (cells, products, [left, right]) =
                (cells.as_array(), products.as_array(), [f, g].map(|one| &sums.groups[one]));
            let shape = (cells.nrows(), left.width(), right.width());
            expect(cells.ncols() == 2 && products.dim() == shape, "products for each cell")?;
            let cells = Vec::from_iter(
                cells.rows().into_iter().map(|cell| [cell[0] as u32, cell[1] as u32]),
            );
            let is_known = |cell: &[u32; 2]| {
                (cell[0] as usize) < left.levels && (cell[1] as usize) < right.levels
            };
            let is_diagonal =
                cells.iter().copied().eq((0..left.levels as u32).map(|level| [level; 2]));
            expect(cells.iter().all(is_known) && (f != g || is_diagonal), "cells of known levels")?;
            sums.pairs.push(Pair {
                groups: [f, g],
                cells,
                products: products.iter().copied().collect(),
            });
        }
        Ok(Self(sums))
    }

    #[staticmethod]
    fn of(
        rows: RowArrays<'_>,
        groups: Vec<GroupArrays<'_>>,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let rows = rows.view()?;
        let groups = groups_of(&groups, rows.count())?;
        let has_levels =
            groups.iter().all(|group| group.levels > 0) || rows.counted().next().is_none();
        expect(!groups.is_empty() && has_levels, "a group with levels")?;
        let width: usize = groups.iter().map(GroupRows::width).sum();
        let cost = 8 * rows.count() * width * (rows.x.cost() + width + 2);
        run(&execution, cost, |job| GroupSums::in_parts(&rows, &groups, job)).map(Self)
    }

    fn merged(
        &self,
        other: &Bound<'_, Self>,
        own: Vec<PyReadonlyArray1<'_, i32>>,
        theirs: Vec<PyReadonlyArray1<'_, i32>>,
        levels: Vec<usize>,
    ) -> PyResult<Self> {
        let (sums, mut places) = ([&self.0, &other.get().0], [Vec::new(), Vec::new()]);
        for ((sums, arrays), places) in sums.iter().zip([&own, &theirs]).zip(&mut places) {
            let is_alike = sums.shift.len() == self.0.shift.len()
                && sums.groups.iter().map(Group::width).eq(self.0.groups.iter().map(Group::width));
            expect(
                is_alike && [arrays.len(), levels.len()] == [sums.groups.len(); 2],
                "the same groups",
            )?;
            for ((group, array), &levels) in sums.groups.iter().zip(arrays).zip(&levels) {
                let own: &[u32] = bytemuck::cast_slice(array.as_slice()?);
                let are_known = own.iter().all(|&place| (place as usize) < levels);
                expect(own.len() == group.levels && are_known, "a place for each level")?;
                places.push(own);
            }
        }
        let parts = [0, 1].map(|side| (sums[side], &places[side][..]));
        Ok(Self(other.py().detach(|| GroupSums::merged(&parts, &levels, &Job::sequential()))?))
    }

    fn with_columns(&self, positions: Vec<usize>, width: usize) -> PyResult<Self> {
        let are_known = positions.iter().all(|&position| position < width);
        expect(positions.len() + 1 == self.0.shift.len() && are_known, "a place for each column")?;
        Ok(Self(self.0.with_columns(&positions, width)?))
    }

    fn arrays<'py>(&self, py: Python<'py>) -> Arrays<'py> {
        let GroupSums { shift, groups, pairs } = &self.0;
        let cube = |shape: [usize; 3], values: &[f64]| {
            Array3::from_shape_vec(shape, values.to_vec())
                .expect("it has that shape")
                .into_pyarray(py)
        };
        let group = |own: &Group| {
            let table = cube([own.levels, own.width(), shift.len() + 1], &own.with_fixed);
            (own.has_intercept, PyArray1::from_slice(py, &own.shift), table)
        };
        let pair = |&Pair { groups: [f, g], ref cells, ref products }: &Pair| {
            let levels = Array2::from_shape_fn((cells.len(), 2), |(i, j)| cells[i][j] as i32);
            (
                f,
                g,
                levels.into_pyarray(py),
                cube([cells.len(), groups[f].width(), groups[g].width()], products),
            )
        };
        (
            PyArray1::from_slice(py, shift),
            groups.iter().map(group).collect(),
            pairs.iter().map(pair).collect(),
        )
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> Arrays<'py> {
        self.arrays(py)
    }
}
