//! Lets serde carry a matrix, as its shape and its entries by column.

use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(matrix: &Mat<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    let entries: Vec<f64> = matrix.col_iter().flat_map(|column| column.iter().copied()).collect();
    (matrix.shape(), entries).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mat<f64>, D::Error> {
    let ((rows, columns), entries): ((usize, usize), Vec<f64>) =
        Deserialize::deserialize(deserializer)?;
    Ok(MatRef::from_column_major_slice(&entries, rows, columns).to_owned())
}
