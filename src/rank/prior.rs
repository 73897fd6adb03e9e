//! How likely a file is to be wanted before its text is looked at, given what kind of file the question asks for.

use super::Question;
use super::corpus::File;
use crate::text::role::Role;

/// What is left of a score, where source code keeps all of it.
const TEST: f32 = 0.5;
const EXAMPLE: f32 = 0.6;
const DOCS: f32 = 0.72;
const CONFIG: f32 = 0.55;
const NOT_WRITTEN_HERE: f32 = 0.3;
/// Docs, when the question is about a fault or a name.
const DOCS_BESIDE_CODE: f32 = 0.6;
/// A changelog mentions every subject and explains none.
const HISTORY: f32 = 0.5;
const ASKED_FOR: f32 = 1.2;
/// A long question may mention tests or examples only in passing.
const MENTIONED: f32 = 0.9;
const SHORT_QUESTION_TERMS: usize = 8;
/// A large file is the answer to more questions. This is its gain for each e-fold of chunks.
const SIZE: f32 = 0.035;

/// `is_named` says that this file alone defines an identifier of the question.
pub fn prior(question: &Question, file: &File, is_named: bool) -> f32 {
    let is_asked = question.roles.contains(&file.role);
    let is_short = || question.terms.get(SHORT_QUESTION_TERMS).is_none_or(|term| term.is_variant);
    let role = match file.role {
        Role::Source => 1.0,
        role if is_asked && (role == Role::Docs || is_short()) => ASKED_FOR,
        _ if is_asked => MENTIONED,
        Role::Test | Role::Example if is_named => MENTIONED,
        Role::Test => TEST,
        Role::Example => EXAMPLE,
        Role::Docs if question.is_symbol || question.roles.contains(&Role::Source) => DOCS_BESIDE_CODE,
        Role::Docs => DOCS,
        Role::Config => CONFIG,
        Role::Generated | Role::Vendored => NOT_WRITTEN_HERE,
    };
    let history = if file.is_history && !question.asks_for_history { HISTORY } else { 1.0 };
    role * history * (1.0 + SIZE * (file.layout.chunks.len() as f32).ln())
}
