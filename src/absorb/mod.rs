//! Fixed effects for factors of any number of levels.
