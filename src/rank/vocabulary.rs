//! What English words say about a question, apart from its subject.

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::text::role::Role;

const STOP_WORDS: &str = "a about after again all also am an and any are aren as at be because been before being \
    between both but by can cannot could did didn do does doesn doing don done during each either else even ever for \
    from had has have having he her here his how however i if in instead into is isn it its itself just let like may me \
    might more most much must my no nor not now of on one only onto or other our over own please rather really s same \
    shall she should since so some still such t than that the their them then there these they this those though \
    through to too under until up upon us very via vs was we were what when where whether which while who whose why \
    will with within without won would yet you your";

/// Words for asking about code or changing it, which seldom name what is asked about.
const VAGUE_WORDS: &str = "add added adds allow avoid behavior behaviour bug call called case cases change class \
    code correct correctly defined ensure example find fix fixed fixes fixing function functions get given handle \
    handled handles handling happen happens implement implementation implemented implements improve incorrect issue \
    logic make mechanism method methods need new prevent problem properly purpose regression set show specific support \
    use used uses using want way work works wrong";

fn set(words: &'static str) -> HashSet<&'static str> {
    words.split_whitespace().collect()
}

/// These take a word in lower case.
pub fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| set(STOP_WORDS));
    WORDS.contains(word)
}

pub fn is_vague(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| set(VAGUE_WORDS));
    WORDS.contains(word)
}

/// The kind of file that a word asks for.
pub fn role_asked_by(word: &str) -> Option<Role> {
    Some(match word {
        "test" | "tests" | "tested" | "benchmark" | "benchmarks" => Role::Test,
        "example" | "examples" | "sample" | "samples" | "demo" => Role::Example,
        "doc" | "docs" | "documentation" | "documented" | "guide" | "readme" | "tutorial" | "manual" => Role::Docs,
        "ci" | "workflow" | "workflows" | "dockerfile" | "makefile" | "yaml" | "yml" | "toml" => Role::Config,
        "fix" | "fixed" | "fixes" | "bug" | "crash" | "leak" | "implement" | "implements" | "implemented"
        | "implementation" | "internally" | "defined" => Role::Source,
        "generated" | "lockfile" => Role::Generated,
        "vendored" => Role::Vendored,
        _ => return None,
    })
}

pub fn asks_for_history(word: &str) -> bool {
    matches!(word, "changelog" | "changes" | "release" | "released" | "releases" | "history" | "news" | "version")
}

/// Whether the question is how to use something, which guides and examples answer as well as code does.
pub fn asks_for_guidance(lower_case: &str) -> bool {
    ["how do i ", "how can i ", "how should i ", "how do you ", "how do we ", "how to ", "getting started"]
        .iter()
        .any(|phrase| lower_case.contains(phrase))
}
