//! A direction, in one signed byte for each dimension.

use std::sync::Arc;

/// Below this many, a sum of products of bytes fits in 32 bits.
const MAX_DIMENSIONS: usize = 16_384;
/// One model gives a little else on another processor or in another batch.
const SAME: f32 = 0.97;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vector(Arc<[u8]>);

impl Vector {
    /// `None` for what no model should give.
    pub fn of(values: &[f32]) -> Option<Self> {
        let largest = values.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        let is_sound = (1..=MAX_DIMENSIONS).contains(&values.len()) && values.iter().all(|value| value.is_finite());
        is_sound.then(|| Self(values.iter().map(|value| (value / largest * 127.0).round() as i8 as u8).collect()))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The cosine of the angle to the bytes of another. It is NaN if that is of another size.
    pub fn similarity(&self, other: &[u8]) -> f32 {
        if other.len() != self.0.len() {
            return f32::NAN;
        }
        let product = |a: &[u8], b: &[u8]| {
            a.iter().zip(b).map(|(a, b)| i32::from(*a as i8) * i32::from(*b as i8)).sum::<i32>() as f32
        };
        product(&self.0, other) / (product(&self.0, &self.0) * product(other, other)).sqrt().max(1.0)
    }

    /// Whether one model could have given both for one text.
    pub fn is_like(&self, other: &[u8]) -> bool {
        self.bytes() == other || self.similarity(other) > SAME
    }
}
