//! What a reply says of a text that it changed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Masked;

/// Where text differs from what its author wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = TextMarks)]
pub struct Marks {
    /// A credential is masked, or part of a secret file is left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// The end is cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl Marks {
    /// For an item that has these texts, whole.
    pub fn of<'a>(texts: impl IntoIterator<Item = &'a Masked>) -> Self {
        Self { redacted: texts.into_iter().any(Masked::is_redacted), truncated: false }
    }
}
