//! Many small models at once.
