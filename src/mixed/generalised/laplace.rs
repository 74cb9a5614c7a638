//! Laplace's approximation, and its gradient by the implicit function theorem.

use faer::Mat;

use super::responses::{ByAuxiliary, RowLoss};
use super::working::Working;
use crate::error::Result;
use crate::mixed::covariance::Covariance;
use crate::numeric::dot;
use crate::runtime::Job;

/// A family gives two derivatives. The third is a central difference over this, good to nine digits.
const STEP: f64 = 5e-5;

impl Working<'_> {
    /// At the mode, less a last `step`. It sets the scores, and adds what the effects contribute to
    /// `slopes`, which are by the covariances.
    pub fn laplace(
        &mut self,
        covariance: &Covariance<'_>,
        loss: &dyn RowLoss,
        step: &[f64],
        slopes: &mut [Mat<f64>],
        job: &Job,
    ) -> Result<f64> {
        let distance = STEP * self.model.unit;
        self.set_variances(job)?;
        // The determinant changes with each row's curvature.
        let of_determinant = self.each(job, |part, block| {
            let (mut terms, mut predictor) = (block.terms.clone(), block.predictor.clone());
            block.score.fill(0.0);
            let mut by_auxiliary = ByAuxiliary::default();
            for sign in [1.0, -1.0] {
                let moved = predictor.iter_mut().zip(&block.predictor);
                moved.for_each(|(to, from)| *to = from + sign * distance);
                loss.write(&part.responses, &predictor, &mut terms);
                let factor = 0.25 * sign / distance;
                for ((score, variance), w) in
                    block.score.iter_mut().zip(&block.variance).zip(&terms.curvature)
                {
                    *score += factor * variance * w;
                }
                by_auxiliary
                    .add(terms.cross.iter().map(|cross| factor * dot(&block.variance, cross)));
            }
            by_auxiliary
        })?;
        // And so with the mode, which moves with every parameter.
        let by_mode = self.gather(|block, row| block.score[row]);
        let mut adjoint = by_mode.clone();
        self.system.factor.solve(&mut adjoint, 1);
        let net = crate::numeric::difference(step, &adjoint);
        let moves = self.system.effects(&covariance.factors, &net);
        let of_loss = self.each(job, |part, block| {
            let (terms, mut moved) = (&block.terms, part.responses.zeros());
            let mut by_auxiliary = ByAuxiliary::default();
            part.add_effects(&moves, &mut moved);
            for (row, score) in block.score.iter_mut().enumerate() {
                *score += terms.slope[row] + terms.curvature[row] * moved[row];
            }
            let each = terms.auxiliary.iter().zip(&terms.cross);
            by_auxiliary.add(each.map(|(own, cross)| own.iter().sum::<f64>() + dot(cross, &moved)));
            by_auxiliary
        })?;
        self.set_by_auxiliary(of_determinant.into_iter().chain(of_loss));
        let mode = Vec::from_iter(self.effects.iter().zip(step).map(|(effect, by)| effect + by));
        let pull =
            Vec::from_iter(adjoint.iter().zip(&mode).map(|(adjoint, mode)| adjoint - 0.5 * mode));
        self.system.add_outer(slopes, covariance, [&pull, &mode], 1.0);
        Ok(self.value + 0.5 * self.system.log_determinant + dot(&by_mode, step))
    }
}
