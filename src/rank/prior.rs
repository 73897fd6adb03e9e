//! How likely a file is to be wanted before its text is looked at, given what kind of file the question asks for.

use super::Question;
use super::corpus::File;
use super::wanted::Form;
use crate::text::role::Role;

/// What is left of a score, where source code keeps all of it.
const TEST: f32 = 0.36;
const EXAMPLE: f32 = 0.5;
const DOCS: f32 = 0.7;
const CONFIG: f32 = 0.5;
const NOT_WRITTEN_HERE: f32 = 0.3;
/// Docs, beside the code that a name, a fault, a report or a question about how something works is after.
const DOCS_BESIDE_CODE: f32 = 0.6;
/// A changelog mentions every subject and explains none.
const HISTORY: f32 = 0.4;
const ASKED_FOR: f32 = 1.5;
/// Docs, for how to do something or when a report's title mentions them.
const GUIDANCE: f32 = 1.1;
/// A long question may mention tests or examples only in passing.
const MENTIONED: f32 = 0.9;
const SHORT_QUESTION_TERMS: usize = 8;
/// The pages that tell how a project is built and tested, when that is the question.
const HANDBOOK: f32 = 2.0;
/// A large file is the answer to more questions. This is its gain for each e-fold of chunks.
const SIZE: f32 = 0.04;

/// `is_named` says that this file alone defines an identifier of the question.
pub fn prior(question: &Question, file: &File, is_named: bool) -> f32 {
    let wanted = &question.wanted;
    let is_short = || question.terms.iter().filter(|term| !term.is_variant).count() <= SHORT_QUESTION_TERMS;
    let is_after_code = question.is_symbol || question.is_report() || wanted.has(Role::Source);
    let role = match (file.role, wanted.has(file.role)) {
        (Role::Source, _) => 1.0,
        (Role::Docs, _) if wanted.form == Form::Upkeep && is_handbook(&file.path) => HANDBOOK,
        (Role::Docs, true) if question.is_report() => GUIDANCE,
        (Role::Docs, true) => ASKED_FOR,
        (Role::Docs, _) if wanted.history && file.is_history => GUIDANCE,
        (Role::Docs, _) if matches!(wanted.form, Form::HowTo | Form::Upkeep) => GUIDANCE,
        (Role::Docs, _) if is_after_code || wanted.form == Form::Question => DOCS_BESIDE_CODE,
        (Role::Docs, _) => DOCS,
        (_, true) if is_short() => ASKED_FOR,
        (_, true) => MENTIONED,
        (Role::Test | Role::Example, _) if is_named => MENTIONED,
        (Role::Example, _) if wanted.form == Form::HowTo => MENTIONED,
        (Role::Config, _) if wanted.form == Form::Upkeep => MENTIONED,
        (Role::Test, _) => TEST,
        (Role::Example, _) => EXAMPLE,
        (Role::Config, _) => CONFIG,
        (Role::Generated | Role::Vendored, _) => NOT_WRITTEN_HERE,
    };
    let history = if file.is_history && !wanted.history { HISTORY } else { 1.0 };
    let size = if file.is_prose() { 0.0 } else { SIZE * (file.layout.chunks.len() as f32).ln() };
    role * history * (1.0 + size)
}

fn is_handbook(path: &str) -> bool {
    let (path, names) = (path.to_ascii_lowercase(), ["contribut", "develop", "hacking", "building", "install"]);
    path.starts_with("readme") || path.rsplit('/').take(2).any(|name| names.iter().any(|it| name.starts_with(it)))
}
