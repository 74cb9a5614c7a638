//! The observed Hessian at a minimum, from differences of the exact gradient.
//!
//! A singular matrix keeps its rank, so the errors are those of the model on that boundary.

use faer::{ColRef, Mat, Side};

use super::{Criterion, Metric, Space, Wanted, lower, unpack};
use crate::error::Result;
use crate::mixed::blocks::inverse_root;
use crate::numeric::{difference, dot};
use crate::runtime::Job;

pub struct Curvature<T> {
    pub axes: Vec<Axis>,
    /// For each, what was observed at two points on it, and the distance from the second to the first.
    pub observed: Vec<([T; 2], f64)>,
    /// Times its transpose, the inverse Hessian along the axes. The free numbers come first.
    pub root: Mat<f64>,
    /// If not, `root` is from the search's own metric.
    pub is_minimum: bool,
}

pub struct Axis {
    pub direction: Vec<f64>,
    /// A short distance along it.
    pub step: f64,
}

impl Axis {
    /// So many steps from `point`.
    pub fn moved(&self, space: &Space, point: &[f64], steps: f64) -> Vec<f64> {
        let along = point.iter().zip(&self.direction);
        let mut moved: Vec<f64> = along.map(|(from, by)| from + steps * self.step * by).collect();
        if self.direction[..space.free].iter().all(|&entry| entry == 0.0) {
            space.project(&mut moved);
        }
        moved
    }
}

/// The axes along which a point can move, and what the boundary's own bend adds to the Hessian.
pub fn axes(
    space: &Space,
    point: &[f64],
    gradient: &[f64],
    metric: &Metric,
    step: f64,
) -> (Vec<Axis>, Mat<f64>) {
    let axis = |start: usize, entries: &mut dyn Iterator<Item = f64>, room: f64| {
        let mut direction = vec![0.0; point.len()];
        direction[start..].iter_mut().zip(entries).for_each(|(to, from)| *to = from);
        let wanted = step / metric.length(&direction);
        Axis { direction, step: wanted.min(room).max(1e-3 * wanted) }
    };
    let free = (0..space.free).map(|i| axis(i, &mut [1.0].into_iter(), f64::INFINITY));
    let (mut axes, mut bend) = (Vec::from_iter(free), Mat::zeros(point.len(), point.len()));
    for ((range, size), spectrum) in space.matrices().zip(space.spectra(point)) {
        let (rank, vectors) = (spectrum.rank(), &spectrum.vectors);
        let slopes = vectors.transpose() * unpack(&gradient[range.clone()], size) * vectors;
        let places = Vec::from_iter(lower(size).filter(|&(_, j)| j < rank));
        for (a, &(i, j)) in (axes.len()..).zip(&places) {
            for (b, &(k, l)) in (axes.len()..).zip(&places) {
                if i >= rank && k >= rank && j == l {
                    bend[(a, b)] = slopes[(i, k)] / spectrum.values[j];
                }
            }
        }
        for (i, j) in places {
            let [own, other] = [j, if i < rank { i } else { j }].map(|c| spectrum.values[c]);
            let room = 0.1 * (own * other).sqrt();
            axes.push(axis(range.start, &mut spectrum.direction(i, j), room));
        }
    }
    let count = axes.len();
    (axes, bend.get(..count, ..count).to_owned())
}

/// The criterion was last evaluated at `point`, and gave `gradient` to well within `step` standard
/// errors. Over a wider step than 1e-4, differences are central.
pub fn curvature<C: Criterion + Clone + Send + Sync, T: Send>(
    criterion: &C,
    (point, gradient, metric): (&[f64], &[f64], &Metric),
    (step, in_parallel): (f64, bool),
    observe: impl Fn(&C, &[f64]) -> T + Sync,
    job: &Job,
) -> Result<Curvature<T>> {
    let space = criterion.space();
    let (axes, bend) = axes(space, point, gradient, metric, step);
    let wanted = Wanted { information: false, error: step * 1e-4 };
    let along = |axis: &Axis| {
        // Each starts afresh, so that no result depends on which thread had which axis.
        let mut own = criterion.clone();
        let mut at = |steps: f64| {
            let moved = axis.moved(space, point, steps);
            let found = own.evaluate(&moved, wanted, job)?.map(|found| found.gradient);
            Result::Ok((found.unwrap_or(vec![f64::NAN; point.len()]), observe(&own, &moved)))
        };
        let (above, below, distance) = match step > 1e-4 {
            true => (at(1.0)?, at(-1.0)?, 2.0 * axis.step),
            false => (at(1.0)?, (gradient.to_vec(), observe(criterion, point)), axis.step),
        };
        job.advance(1);
        let change = difference(&above.0, &below.0);
        let column = axes.iter().map(|other| dot(&other.direction, &change) / distance);
        Result::Ok((Vec::from_iter(column), ([above.1, below.1], distance)))
    };
    job.begin("finding the errors", axes.len());
    let mut found = Vec::from_iter(axes.iter().map(|axis| (axis, None)));
    for batch in found.chunks_mut(if in_parallel { axes.len().max(1) } else { 1 }) {
        job.each(batch, |_, (axis, own)| along(axis).map(|found| *own = Some(found)))?;
    }
    let (columns, observed): (Vec<_>, Vec<_>) = found.into_iter().filter_map(|own| own.1).unzip();
    let count = axes.len();
    let hessian = Mat::from_fn(count, count, |i, j| columns[i.max(j)][i.min(j)] + bend[(i, j)]);
    let root_of = |hessian: &Mat<f64>| {
        Some(inverse_root(hessian.llt(Side::Lower).ok()?.L())).filter(|root| root.is_all_finite())
    };
    if let Some(root) = root_of(&hessian) {
        return Ok(Curvature { axes, observed, root, is_minimum: true });
    }
    let pulled =
        Vec::from_iter(axes.iter().map(|a| &metric.matrix * ColRef::from_slice(&a.direction)));
    let entry =
        |i: usize, j: usize| ColRef::from_slice(&axes[i].direction).transpose() * &pulled[j];
    let root = root_of(&Mat::from_fn(count, count, entry));
    Ok(Curvature {
        axes,
        observed,
        root: root.unwrap_or_else(|| Mat::full(count, count, f64::NAN)),
        is_minimum: false,
    })
}
