//! Intervals for a standard deviation, from the criterion at its best for each value of it.

use faer::{Col, ColRef, Mat};

use super::{Criterion, Evaluation, Space, Status, Wanted, minimise, pack, unpack};
use crate::error::{Error, Result};
use crate::numeric::special::normal_quantile;
use crate::runtime::Job;

/// A criterion with one sd held. Along `axes`, its matrix is `v v' + rest`, where `v` is the sd and
/// then further free numbers, and `rest` is zero in the first row and column.
struct FixedSd<'a> {
    criterion: &'a mut dyn Criterion,
    matrix: usize,
    axes: Mat<f64>,
    sd: f64,
    space: Space,
}

impl FixedSd<'_> {
    /// For each of its own numbers, its place in the whole point, unless it makes up the matrix.
    /// Then come where `v` and `rest` start, and where the matrix does in the whole point.
    fn places(&self) -> (Vec<Option<usize>>, [usize; 3]) {
        let (whole, others) = (self.criterion.space(), self.axes.ncols() - 1);
        let (range, _) = whole.matrices().nth(self.matrix).expect("it is one of them");
        let mut places = Vec::from_iter((0..whole.free).map(Some));
        places.extend(vec![None; others]);
        places.extend((whole.free..whole.length()).filter(|at| !range.contains(at)).map(Some));
        let rest = places.len();
        places.extend(vec![None; others * (others + 1) / 2]);
        (places, [whole.free, rest, range.start])
    }

    fn own_point(&self, whole: &[f64]) -> Vec<f64> {
        let ((places, [first, rest, start]), size) = (self.places(), self.axes.ncols());
        let mut point = Vec::from_iter(places.iter().map(|at| at.map_or(0.0, |at| whole[at])));
        let matrix = self.axes.transpose() * unpack(&whole[start..], size) * &self.axes;
        let v = |i: usize| matrix[(i + 1, 0)] / matrix[(0, 0)].max(1e-200).sqrt();
        (0..size - 1).for_each(|i| point[first + i] = v(i));
        point.splice(rest.., pack(size - 1, |i, j| matrix[(i + 1, j + 1)] - v(i) * v(j)));
        self.space.project(&mut point);
        point
    }
}

impl Criterion for FixedSd<'_> {
    fn space(&self) -> &Space {
        &self.space
    }

    fn evaluate(&mut self, point: &[f64], wanted: Wanted, job: &Job) -> Result<Option<Evaluation>> {
        let ((places, [first, rest, start]), size) = (self.places(), self.axes.ncols());
        let others = self.axes.get(.., 1..);
        let v = &self.axes
            * Col::from_fn(size, |i| if i == 0 { self.sd } else { point[first + i - 1] });
        let mut whole = vec![0.0; self.criterion.space().length()];
        let mut jacobian = Mat::zeros(whole.len(), point.len());
        for (own, &place) in places.iter().enumerate() {
            let change = match place {
                Some(place) => {
                    (whole[place], jacobian[(place, own)]) = (point[own], 1.0);
                    continue;
                }
                None if own < rest => others.col(own - first) * v.transpose() * 2.0,
                None => {
                    let unit = Vec::from_iter((rest..point.len()).map(|at| f64::from(at == own)));
                    others * unpack(&unit, size - 1) * others.transpose()
                }
            };
            let entries = (start..).zip(pack(size, |i, j| change[(i, j)]));
            entries.for_each(|(place, entry)| jacobian[(place, own)] = entry);
        }
        let matrix =
            &v * v.transpose() + others * unpack(&point[rest..], size - 1) * others.transpose();
        whole[start..]
            .iter_mut()
            .zip(pack(size, |i, j| matrix[(i, j)]))
            .for_each(|(to, from)| *to = from);
        let Some(found) = self.criterion.evaluate(&whole, wanted, job)? else { return Ok(None) };
        let mut information = jacobian.transpose() * &found.information * &jacobian;
        // The matrix is quadratic in `v`, which bends the criterion where that has a slope.
        let slopes = others.transpose() * unpack(&found.gradient[start..], size) * others;
        (0..size - 1)
            .for_each(|i| information[(first + i, first + i)] += 2.0 * slopes[(i, i)].abs());
        let gradient = jacobian.transpose() * ColRef::from_slice(&found.gradient);
        let gradient = gradient.iter().copied().collect();
        Ok(Some(Evaluation { value: found.value, gradient, information }))
    }
}

/// For the root of `direction' M direction`, where `M` is one of the matrices, given the minimum.
/// An end is NaN if a search failed, and infinite if the likelihood never falls so far.
pub fn profile_interval(
    criterion: &mut dyn Criterion,
    estimate: &[f64],
    (matrix, direction): (usize, ColRef<'_, f64>),
    level: f64,
    job: &Job,
) -> Result<[f64; 2]> {
    const TOLERANCE: f64 = 1e-3;
    let best = minimise(criterion, estimate, TOLERANCE, job)?;
    let mut space = criterion.space().clone();
    let (range, size) = space.matrices().nth(matrix).expect("it is one of them");
    space.sizes.remove(matrix);
    space.sizes.extend((size > 1).then_some(size - 1));
    space.free += size - 1;
    let axes = direction.as_mat().qr().compute_Q();
    let variance: f64 =
        axes.col(0).transpose() * unpack(&best.point[range.clone()], size) * axes.col(0);
    let mut along = vec![0.0; estimate.len()];
    along.splice(range, pack(size, |i, j| axes[(i, 0)] * axes[(j, 0)]));
    let (centre, deviate) = (variance.max(0.0).sqrt(), -normal_quantile(0.5 * (1.0 - level)));
    let reach = (centre * centre + deviate / best.metric.length(&along)).sqrt() - centre;
    let mut fixed = FixedSd { criterion, matrix, axes, sd: centre, space };
    let start = fixed.own_point(&best.point);
    let mut ends = [0.0; 2];
    for (end, sign) in ends.iter_mut().zip([-1.0, 1.0]) {
        let mut point = start.clone();
        // The root of twice the fall is nearly linear in the distance from the estimate.
        let excess = |distance: f64| {
            fixed.sd = (centre + sign * distance).max(1e-4 * reach.min(centre));
            match minimise(&mut fixed, &point, TOLERANCE, job) {
                Ok(found) if found.status == Status::Converged => {
                    point = found.point;
                    Ok((2.0 * (found.value - best.value)).max(0.0).sqrt() - deviate)
                }
                Ok(_) | Err(Error::NotFinite) => Ok(f64::NAN),
                Err(error) => Err(error),
            }
        };
        let furthest = if sign < 0.0 { centre } else { f64::INFINITY };
        *end = (centre + sign * crossing(excess, -deviate, reach, furthest)?) * direction.norm_l2();
    }
    Ok(ends)
}

/// Where a rising function is zero, by secants kept within a bracket. It is `first` at zero.
fn crossing(
    mut function: impl FnMut(f64) -> Result<f64>,
    first: f64,
    guess: f64,
    furthest: f64,
) -> Result<f64> {
    let (mut low, mut high, mut last) = (0.0, None::<f64>, [0.0, first]);
    let mut at = guess.min(furthest);
    for _ in 0..60 {
        let value = if at > 0.0 { function(at)? } else { first };
        if value.abs() < 1e-5 || (value < 0.0 && at == furthest) {
            return Ok(at);
        }
        if value < 0.0 && at > 1e6 * guess {
            return Ok(furthest);
        }
        // A failed search counts as too far, until the bracket closes on it.
        if value < 0.0 {
            low = at
        } else {
            high = Some(at)
        }
        if high.is_some_and(|high| high - low < 1e-7 * high) {
            return Ok(if value.abs() < 0.01 { at } else { f64::NAN });
        }
        let secant = at - value * (at - last[0]) / (value - last[1]);
        last = if value.is_nan() { last } else { [at, value] };
        at = match high {
            Some(high) if !(low < secant && secant < high) => 0.5 * (low + high),
            Some(_) => secant,
            None if secant > low => secant.min(4.0 * low).min(furthest),
            None => (4.0 * low).min(furthest),
        };
    }
    Ok(f64::NAN)
}
