//! Models with more columns than rows, or with too many for their cross-products.
