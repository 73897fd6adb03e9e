//! The kinds of file that a question asks for. A word such as "test" or "version" is as often part of its subject.

use super::vocabulary::{is_about_upkeep, is_doing_upkeep, is_stop_word, is_vague};
use super::words::Word;
use crate::text::role::Role;

const GUIDANCE: [&str; 9] = [
    "how do i ",
    "how can i ",
    "how should i ",
    "how do you ",
    "how do we ",
    "how to ",
    "getting started",
    "what command ",
    "which command ",
];
const HISTORY: &str = "changelog|change log|release note|released in|was released|which release|what release|\
    which version|what version|what changed|has changed|breaking change|changes between|changes in v|s new in";
const QUESTION_WORDS: &str = "are can could do does how is what when where which who why";

#[derive(Debug, Default)]
pub struct Wanted {
    roles: Vec<Role>,
    pub history: bool,
    pub form: Form,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    /// A name, a topic or a change.
    #[default]
    Subject,
    /// How something works, or where it is.
    Question,
    /// How to use something, which guides and examples answer as well as code does.
    HowTo,
    /// How the project itself is built, tested or contributed to.
    Upkeep,
}

impl Wanted {
    pub fn of(words: &[&Word]) -> Self {
        let text: String = words.iter().flat_map(|word| [&word.lower, " "]).collect();
        let telling: Vec<_> = words.iter().filter(|word| !word.is_filler() && !is_vague(&word.lower)).collect();
        let upkeep = telling.iter().filter(|word| is_about_upkeep(&word.lower)).count();
        let is_how_to = GUIDANCE.iter().any(|phrase| text.contains(phrase));
        let is_doing = is_how_to || words.first().is_some_and(|first| is_doing_upkeep(&first.lower));
        let opens_question = QUESTION_WORDS.split(' ').any(|word| text.split(' ').next() == Some(word));
        let is_mostly_upkeep = 3 * upkeep >= 2 * telling.len().max(1);
        let form = if is_mostly_upkeep && (is_doing || opens_question && text.contains("run ")) {
            Form::Upkeep
        } else if is_how_to {
            Form::HowTo
        } else if opens_question || words.last().is_some_and(|last| last.after.contains('?')) {
            Form::Question
        } else {
            Form::Subject
        };
        let mut roles: Vec<_> = (0..words.len()).filter_map(|index| role_at(words, index)).collect();
        // Whoever asks how to test something wants to be told, and not to read the tests.
        roles.retain(|role| *role != Role::Test || matches!(form, Form::Subject | Form::Question));
        Self { roles, history: HISTORY.split('|').any(|phrase| text.contains(phrase)), form }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }
}

fn role_at(words: &[&Word], index: usize) -> Option<Role> {
    let word = words[index];
    let before = index.checked_sub(1).map_or("", |index| &words[index].lower);
    let next = words.get(index + 1).filter(|next| word.gap(next).is_some_and(|gap| matches!(gap, " " | "-")));
    let after = next.map_or("", |next| &next.lower);
    let is_of_files = matches!(after, "file" | "files" | "code" | "case" | "cases" | "app" | "project");
    // In "test client" and "how tests are collected" it is not tests that are asked for.
    let is_head = is_of_files
        || matches!(before, "which" | "what")
        || matches!(after, "cover" | "covering" | "showing" | "using" | "usage")
        || next.is_none_or(|next| next.is_code() || (is_stop_word(after) && !matches!(after, "is" | "are")));
    Some(match word.lower.as_str() {
        "test" | "tests" | "tested" | "benchmark" | "benchmarks" if is_head => Role::Test,
        "example" | "examples" | "demo" if before != "for" && after != "com" => Role::Example,
        "sample" | "samples" if is_of_files || before == "code" || (index == 0 && is_head) => Role::Example,
        "doc" | "docs" if matches!(after, "comment" | "comments" | "string" | "strings" | "id" | "ids") => return None,
        "doc" | "docs" | "documentation" | "documented" | "guide" | "readme" | "tutorial" => Role::Docs,
        "manual" if is_head => Role::Docs,
        "ci" | "dockerfile" | "makefile" => Role::Config,
        "workflow" | "workflows" | "actions" if is_of_files || before == "github" => Role::Config,
        "yaml" | "yml" | "toml" if word.before.ends_with('.') || before == "in" => Role::Config,
        "fix" | "fixed" | "fixes" | "bug" | "crash" | "leak" | "implement" | "implements" | "implemented"
        | "implementation" | "internally" | "defined" => Role::Source,
        "generated" if is_of_files => Role::Generated,
        "lockfile" => Role::Generated,
        "vendored" => Role::Vendored,
        _ => return None,
    })
}
