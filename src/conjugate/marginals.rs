//! What the exact posterior says of each of some linear quantities.

use faer::{Mat, MatRef};

use super::exact::{Exact, line_of};
use super::posterior::Sigma;
use super::predict::{Quantities, Query};
use crate::data::{Matrix, Predictors, row_norms};
use crate::error::Result;
use crate::runtime::Job;

/// Student-t distributions, which are Normal if `df` is infinite.
pub struct Students {
    pub df: f64,
    pub locs: Vec<f64>,
    pub scales: Vec<f64>,
}

impl Quantities<'_> {
    /// Their values without noise.
    fn at(&self, parameters: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (mut values, offset) = (vec![0.0; self.x.rows()], Matrix::from_rows(self.offset, 1));
        line_of(parameters, self.origin).evaluate(&self.x, Some(offset), None, &mut values, job)?;
        Ok(values)
    }

    /// Their standard deviations without noise, if `root` is that of the parameters' covariance.
    fn norms(&self, root: MatRef<'_, f64>, job: &Job) -> Result<Vec<f64>> {
        let mut norms = vec![0.0; self.x.rows()];
        row_norms(root, self.origin, &self.x, &mut norms, job)?;
        Ok(norms)
    }

    /// The same with noise. An infinite `sigma` adds nothing to a quantity that has none.
    fn sds(&self, root: MatRef<'_, f64>, sigma: f64, job: &Job) -> Result<Vec<f64>> {
        let mut sds = self.norms(root, job)?;
        for (sd, &noise) in sds.iter_mut().zip(self.noise).filter(|(_, noise)| **noise > 0.0) {
            *sd = super::hypot(*sd, noise * sigma);
        }
        Ok(sds)
    }
}

impl Exact {
    /// Calls `work` with `rows` in the form that the other methods take.
    pub fn with_rows<T>(
        &self,
        rows: &Quantities<'_>,
        are_training: bool,
        job: &Job,
        work: impl FnOnce(&Quantities<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.lift() {
            Some(lift) => work(&lift.of_rows(rows, are_training, job)?.with_noise(rows.noise)),
            None => work(rows),
        }
    }

    /// The same for the parameters at `positions`.
    pub fn with_positions<T>(
        &self,
        positions: &[usize],
        job: &Job,
        work: impl FnOnce(&Quantities<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.lift() {
            Some(lift) => {
                work(&lift.of_parameters(positions, job)?.with_noise(&vec![0.0; positions.len()]))
            }
            None => self.with_parameters(positions, work),
        }
    }

    /// Calls `work` with the parameters at `positions` as quantities, if the model is not wide.
    pub fn with_parameters<T>(
        &self,
        positions: &[usize],
        work: impl FnOnce(&Quantities<'_>) -> T,
    ) -> T {
        let (count, size) = (positions.len(), self.size());
        let mut design = vec![0.0; count * size];
        for (row, &j) in design.chunks_mut(size.max(1)).zip(positions) {
            row[j] = 1.0;
            if j == 0 && self.has_intercept() {
                row[1..].iter_mut().zip(self.origin()).for_each(|(value, at)| *value = -at);
            }
        }
        let x = Predictors::Array(Matrix::with_shape(&design, [count, size]));
        let zeros = vec![0.0; count.max(size)];
        let none = &zeros[..count];
        work(&Quantities { x, origin: &zeros[..size], offset: none, noise: none })
    }

    pub fn means(&self, rows: &Quantities<'_>, job: &Job) -> Result<Vec<f64>> {
        rows.at(&self.moments.mean, job)
    }

    /// The distributions, unless they are mixtures.
    pub fn closed_form(&self, rows: &Quantities<'_>, job: &Job) -> Result<Option<Students>> {
        let sigma = match self.described().sigma {
            Sigma::Known(sigma) if !self.is_mixture() => sigma,
            _ if self.mean_field().is_some() && rows.noise.iter().all(|&one| one == 0.0) => 0.0,
            _ => return Ok(None),
        };
        let (mut df, mut scales) =
            (f64::INFINITY, rows.sds(self.moments.root.as_ref(), sigma, job)?);
        if let Some(variance) = self.variance() {
            df = 2.0 * variance.shape;
            scales.iter_mut().for_each(|one| *one *= variance.student_scale());
        }
        Ok(Some(Students { df, locs: self.means(rows, job)?, scales }))
    }

    /// These come from the moments, because a mixture's few components would cut its tails short.
    pub fn mixture_sds(&self, rows: &Quantities<'_>, job: &Job) -> Result<Vec<f64>> {
        let sigma = match &self.described().sigma {
            Sigma::Known(sigma) => *sigma,
            Sigma::Unknown(posterior) => {
                let (mean, sd) = posterior.mean_and_sd();
                mean.hypot(sd)
            }
        };
        // The root has a column for each node of the quadrature, which may be many.
        let (root, mut square) = (self.moments.root.as_ref(), None::<Mat<f64>>);
        if root.ncols() > 2 * root.nrows() {
            square = Some(root.transpose().qr().thin_R().transpose().to_owned());
        }
        let mut sds = rows.sds(square.as_ref().map_or(root, Mat::as_ref), sigma, job)?;
        if self.moments.unbounded.ncols() > 0 {
            let loadings = rows.norms(self.moments.unbounded.as_ref(), job)?;
            for (sd, _) in sds.iter_mut().zip(loadings).filter(|(_, loading)| *loading > 0.0) {
                *sd = f64::INFINITY;
            }
        }
        Ok(sds)
    }

    /// Replaces `values`, of which each row has equally many, by the mixtures' answers there.
    pub fn ask(
        &self,
        query: Query,
        rows: &Quantities<'_>,
        values: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        if rows.x.rows() != 1 || matches!(query, Query::Densest(_)) {
            return self.described().predict(query, rows, values, job);
        }
        // The vectors run across rows, so each value gets a row of its own.
        let row: Vec<f64> = (0..rows.x.columns()).map(|j| rows.x.get(0, j)).collect();
        let x = Predictors::Array(Matrix::repeated(&row, values.len()));
        let [offset, noise] = [rows.offset, rows.noise].map(|one| one.repeat(values.len()));
        let copies = Quantities { x, origin: rows.origin, offset: &offset, noise: &noise };
        self.described().predict(query, &copies, values, job)
    }

    /// The log densities of some training rows under the true posterior of the others, or NaN for
    /// those that need a refit, and then under that of all the rows.
    pub fn leave_out(&self, rows: &Quantities<'_>, y: &[f64], job: &Job) -> Result<[Vec<f64>; 2]> {
        let [mut without, mut with] = [y.to_vec(), y.to_vec()];
        let Some([_, variance]) = self.conjugate else {
            if self.lift().is_some() && self.truth.spectrum.student.is_none() {
                [without, with] = self.truth.leave_out(rows, y, job)?;
            } else {
                self.truth.predict(Query::LeftOut, rows, &mut without, job)?;
                self.truth.predict(Query::LogDensity, rows, &mut with, job)?;
            }
            // The fit then passes through every row, whose density grows as `1 / sigma`.
            if let Sigma::Unknown(sigma) = &self.truth.sigma
                && sigma.reaches_zero()
            {
                with.fill(f64::INFINITY);
            }
            return Ok([without, with]);
        };
        let moments = self.truth.moments()?;
        let (means, sds) = (rows.at(&moments.mean, job)?, rows.norms(moments.root.as_ref(), job)?);
        let log_densities = variance.leave_out();
        for (row, &noise) in rows.noise.iter().enumerate() {
            (without[row], with[row]) = log_densities(y[row] - means[row], sds[row], noise);
        }
        Ok([without, with])
    }
}
