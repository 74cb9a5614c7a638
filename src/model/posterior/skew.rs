//! Finds the directions along which a posterior is skewed, and the [`Transport`] that mends them.
//!
//! A rare level's likelihood depends on the parameters almost only through the mean linear
//! predictor of its rows. That mean is nearly independent of the other parameters, and its marginal
//! is the density along the direction that moves those rows alone. So it becomes a variable, and
//! goes through that marginal's quantiles.

use faer::Mat;
use faer::linalg::solvers::Solve;

use super::levels::baselines;
use crate::density::{
    Direction, LogDensity, Profile, QuantileMap, Transport, Whitening, sparse_dot,
};
use crate::error::Result;
use crate::likelihood::Order;
use crate::model::Model;
use crate::runtime::Job;

/// The directions that are left as they are have [misfits](Profile::misfit) of this much in all.
const NEGLIGIBLE: f64 = 0.001;
/// A direction is passed over if the more skewed ones leave it a smaller share of its curvature.
const MIN_OWN_SHARE: f64 = 0.3;
/// A long tail reaches this many times as far as the fit's.
const LONG_TAIL: f64 = 2.0;
/// From this many variables, a sparse basis is worth having even if nothing is skewed.
const MANY_VARIABLES: usize = 200;

/// A posterior about its mode.
pub struct Surroundings<'a, 'b> {
    pub model: &'b Model<'b>,
    pub free: &'b [usize],
    /// Of the free variables.
    pub density: &'a dyn LogDensity,
    pub fit: Whitening,
    /// The mode, as the likelihood takes it.
    pub peak: &'b [f64],
    /// For each free variable that the density transforms, the derivative of that at the mode.
    pub slopes: Vec<Option<f64>>,
}

/// A direction among the free variables, with the intercept where the likelihood has it. There a
/// level is one coordinate.
struct Line {
    direction: Direction,
    /// The likelihood's Hessian times the direction, and the direction times that.
    products: Vec<f64>,
    curvature: f64,
}

impl<'a> Surroundings<'a, '_> {
    pub fn transport(&self, job: &Job) -> Result<Option<(Transport<'a>, Whitening)>> {
        job.begin("finding skewed directions", 0);
        let (density, centre, size) = (self.density, self.fit.centre(), self.slopes.len());
        let Some(hessian) = self.hessian(Order::Hessian, self.free, job)? else {
            return Ok(None);
        };
        let lines = self.lines(&hessian, job)?;
        let directions = lines.iter().map(|line| self.in_variables(&line.direction)).collect();
        let profiles = Profile::probe(density, centre, directions, job)?;
        let (lines, mut profiles) = most_skewed(lines.into_iter().zip(profiles).collect(), job)?;
        if lines.is_empty() && size < MANY_VARIABLES {
            return Ok(None);
        }
        Profile::refine(density, centre, &mut profiles, job)?;

        let mut maps: Vec<_> = profiles.iter().map(QuantileMap::onto).collect();
        let is_long: Vec<bool> =
            maps.iter().map(|map| map.as_ref().is_some_and(has_long_tail)).collect();
        let others = complement(&lines, &hessian, job)?;
        let basis = basis(&lines, &is_long, &others, job)?;
        // Given the variables that share rows with many, the rest are nearly independent.
        let count = |products: &[f64]| products.iter().filter(|&&product| product != 0.0).count();
        let partners: Vec<usize> = (lines.iter())
            .map(|line| count(&line.products).max(line.direction.len()))
            .chain(others.iter().map(|&j| count(hessian.col_as_slice(j))))
            .collect();
        let mut order: Vec<usize> = (0..size).collect();
        order.sort_by_key(|&k| partners[k]);
        let mut ordered = Mat::zeros(size, size);
        for (place, &k) in order.iter().enumerate() {
            let column: Direction = basis.col(k).iter().copied().enumerate().collect();
            self.in_variables(&column).into_iter().for_each(|(j, v)| ordered[(j, place)] += v);
        }
        let map = |(place, &k): (usize, &usize)| Some((place, maps.get_mut(k)?.take()?));
        let maps: Vec<_> = order.iter().enumerate().filter_map(map).collect();
        let found = Transport::new(density, &self.fit, ordered, maps, job)?;
        Ok(found.filter(|(transport, _)| !lines.is_empty() || transport.is_sparse()))
    }

    /// The likelihood's at the mode, by some of its variables. `None` if it is not finite.
    fn hessian(&self, order: Order, variables: &[usize], job: &Job) -> Result<Option<Mat<f64>>> {
        let Some(likelihood) = self.model.by_rows() else { return Ok(None) };
        let (whole, size) = (likelihood.evaluate(self.peak, order, job)?.hessian, variables.len());
        let found = Mat::from_fn(size, size, |i, j| whole[(variables[i], variables[j])].hi);
        Ok(found.is_all_finite().then_some(found))
    }

    /// Each coefficient and each baseline, one standard deviation long under the fit.
    fn lines(&self, hessian: &Mat<f64>, job: &Job) -> Result<Vec<Line>> {
        let (free, linear) = (self.free, self.model.layout.only());
        let place = |j: usize| free.binary_search(&j).ok().filter(|&k| self.slopes[k].is_none());
        let columns: Vec<usize> = linear.positions().filter(|&j| place(j).is_some()).collect();
        let mut directions: Vec<Direction> = columns.iter().map(|&j| vec![(j, 1.0)]).collect();
        // The rough Hessian is a multiple of the columns' cross-products.
        let every: Vec<usize> = linear.positions().collect();
        if let Some(gram) = self.hessian(Order::RoughHessian, &every, job)? {
            directions.extend(baselines(&gram, linear.intercept(), &columns, job)?);
        }
        let size = free.len();
        let mut whitened = Mat::zeros(size, directions.len());
        for (k, direction) in directions.iter_mut().enumerate() {
            direction.iter_mut().for_each(|(j, _)| *j = place(*j).expect("only those move"));
            self.in_variables(direction).into_iter().for_each(|(j, v)| whitened[(j, k)] += v);
        }
        let factor = self.fit.factor();
        let whitened = job.abandonable(size.pow(3), move || {
            factor.solve_upper_triangular_in_place(&mut whitened);
            whitened
        })?;
        let line = |(k, mut direction): (usize, Direction)| {
            let (sd, mut products) = (whitened.col(k).norm_l2().recip(), vec![0.0; size]);
            for (j, entry) in &mut direction {
                *entry *= sd;
                subtract(&mut products, -*entry, hessian.col_as_slice(*j));
            }
            for (product, slope) in products.iter_mut().zip(&self.slopes) {
                *product *= slope.unwrap_or(1.0);
            }
            let curvature = sparse_dot(&direction, &products);
            (curvature > 1e-9).then_some(Line { direction, products, curvature })
        };
        Ok(directions.into_iter().enumerate().filter_map(line).collect())
    }

    /// A direction with the intercept at the model's origin, as the density has it.
    fn in_variables(&self, direction: &Direction) -> Direction {
        let (model, linear) = (self.model, self.model.layout.only());
        let mut direction = direction.clone();
        if let Ok(intercept) = self.free.binary_search(&linear.intercept()) {
            let slope = |k: usize| self.slopes[k].unwrap_or(1.0);
            let moved = (direction.iter())
                .filter(|&&(k, _)| linear.coefficients().contains(&self.free[k]))
                .map(|&(k, entry)| model.gaps[linear.column(self.free[k])] * entry * slope(k));
            direction.push((intercept, -moved.sum::<f64>() / slope(intercept)));
        }
        direction
    }
}

fn has_long_tail(map: &QuantileMap) -> bool {
    [-3.0, 3.0].into_iter().any(|z| map.at(z)[0] / z > LONG_TAIL)
}

fn subtract(values: &mut [f64], multiple: f64, terms: &[f64]) {
    // Most levels share no rows.
    if multiple != 0.0 {
        values.iter_mut().zip(terms).for_each(|(value, term)| *value -= multiple * term);
    }
}

/// The skewed lines, but for those that mostly move the same rows as more skewed ones. That is a
/// pivoted Cholesky factorisation of their curvatures.
fn most_skewed(mut probed: Vec<(Line, Profile)>, job: &Job) -> Result<(Vec<Line>, Vec<Profile>)> {
    // All walls count as equal, and then the fewest rows go first.
    let misfit = |one: &(Line, Profile)| one.1.misfit().min(1.0);
    probed.sort_by(|a, b| {
        misfit(b).total_cmp(&misfit(a)).then(a.0.curvature.total_cmp(&b.0.curvature))
    });
    let mut left_out = 0.0;
    while let Some(last) = probed.last().filter(|last| left_out + misfit(last) < NEGLIGIBLE) {
        left_out += misfit(last);
        probed.pop();
    }
    let (mut factor, mut is_kept) = (Vec::<Vec<f64>>::new(), Vec::new());
    for (k, (line, _)) in probed.iter().enumerate() {
        job.check()?;
        let cosine = |(other, _): &(Line, Profile)| {
            sparse_dot(&other.direction, &line.products) / (line.curvature * other.curvature).sqrt()
        };
        let mut column: Vec<f64> = probed.iter().map(cosine).collect();
        for earlier in factor.iter().filter(|earlier| earlier[k].abs() > 1e-6) {
            subtract(&mut column[k..], earlier[k], &earlier[k..]);
        }
        is_kept.push(column[k] > MIN_OWN_SHARE);
        if is_kept[k] {
            let scale = column[k].sqrt().recip();
            factor.push(column.into_iter().map(|entry| entry * scale).collect());
        }
    }
    Ok(probed.into_iter().zip(is_kept).filter_map(|(one, is_kept)| is_kept.then_some(one)).unzip())
}

/// The coordinates that make a basis with the lines, by Gaussian elimination. Each line takes the
/// place of its coordinate that has the most rows.
fn complement(lines: &[Line], hessian: &Mat<f64>, job: &Job) -> Result<Vec<usize>> {
    let size = hessian.nrows();
    let (mut pivots, mut is_left) = (Vec::<(usize, Vec<f64>)>::new(), vec![true; size]);
    for line in lines {
        job.check()?;
        let mut rest = vec![0.0; size];
        for &(j, entry) in &line.direction {
            rest[j] = entry * hessian[(j, j)].abs().sqrt();
        }
        for (pivot, earlier) in &pivots {
            let multiple = rest[*pivot] / earlier[*pivot];
            subtract(&mut rest, multiple, earlier);
        }
        let left = (0..size).filter(|&j| is_left[j]);
        let pivot = left.max_by(|&a, &b| rest[a].abs().total_cmp(&rest[b].abs()));
        let pivot = pivot.expect("the lines are independent");
        is_left[pivot] = false;
        pivots.push((pivot, rest));
    }
    Ok((0..size).filter(|&j| is_left[j]).collect())
}

/// A column for each line, which moves its mean linear predictor and that of no other line. Then
/// one for each of the `others`, which moves none of those means.
///
/// In a long tail, a line's rows have lost their curvature, and no longer bear on the means of other
/// lines. So it moves alone.
fn basis(lines: &[Line], is_long: &[bool], others: &[usize], job: &Job) -> Result<Mat<f64>> {
    let (count, size) = (lines.len(), lines.len() + others.len());
    let overlaps = Mat::from_fn(count, count, |i, k| {
        let overlap = sparse_dot(&lines[k].direction, &lines[i].products) / lines[i].curvature;
        if is_long[k] && i != k { 0.0 } else { overlap }
    });
    let wanted = Mat::from_fn(count, size, |i, k| match k.checked_sub(count) {
        None => f64::from(i == k),
        Some(other) => -lines[i].products[others[other]] / lines[i].curvature,
    });
    let amounts =
        job.abandonable(count * count * size, move || overlaps.partial_piv_lu().solve(wanted))?;
    let mut basis = Mat::zeros(size, size);
    for k in 0..size {
        for (line, amount) in lines.iter().zip(amounts.col(k).iter()) {
            line.direction.iter().for_each(|&(j, entry)| basis[(j, k)] += amount * entry);
        }
    }
    others.iter().enumerate().for_each(|(k, &j)| basis[(j, count + k)] += 1.0);
    Ok(basis)
}
