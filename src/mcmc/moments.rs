//! What a warm-up's draws say about the shape of the density.

use faer::Mat;

use super::chain::Chain;
use crate::density::Whitening;
use crate::error::Result;
use crate::numeric::difference;
use crate::runtime::Job;

/// The whitened draws' mean, and their covariance within chains. Leaving out the spread between
/// chains keeps steps local, so that chains in separate modes go on disagreeing.
pub fn moments(shape: &Whitening, chains: &[Chain], job: &Job) -> Result<(Vec<f64>, Mat<f64>)> {
    let size = shape.centre().len();
    let count = chains.len() * chains[0].draws.len() / size;
    let (mut mean, mut centred) = (vec![0.0; size], Vec::with_capacity(count * size));
    for chain in chains {
        let locate = |point| job.check().map(|()| shape.locate(point));
        let points = chain.draws.chunks(size).map(locate).collect::<Result<Vec<_>>>()?;
        let own: Vec<f64> = (0..size)
            .map(|j| points.iter().map(|z| z[j]).sum::<f64>() / points.len() as f64)
            .collect();
        mean.iter_mut().zip(&own).for_each(|(mean, own)| *mean += own / chains.len() as f64);
        centred.extend(points.iter().flat_map(|z| difference(z, &own)));
    }
    let centred = Mat::from_fn(size, count, |i, j| centred[j * size + i] / (count as f64).sqrt());
    Ok((mean, job.abandonable(count * size * size, move || &centred * centred.transpose())?))
}
