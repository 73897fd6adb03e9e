//! Git patches between two texts.
