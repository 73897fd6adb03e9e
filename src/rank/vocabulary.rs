//! What English words say about a question, apart from its subject.

use std::collections::HashSet;
use std::sync::LazyLock;

const STOP_WORDS: &str = "a about after again all also am an and any anybody anyone anything are aren as at be \
    because been before being between both but by can cannot could did didn do does doesn doing don done during each \
    either else even ever everybody everyone everything for from had has have having he her here his how however i if \
    in instead into is isn it its itself just let like may me might more most much must my no nobody nor not nothing \
    now of on one only onto or other our over own people please rather really s same shall she should since so some \
    somebody somehow someone something still stuff such t than that the their them then there these they thing things \
    this those though through to too under until up upon us very via vs was we were what whatever when whenever where \
    whether which while who whoever whose why will with within without won would yet you your";

/// Words for asking about code or changing it, which seldom name what is asked about.
const VAGUE_WORDS: &str = "add added adds allow avoid behavior behaviour bug call called case cases change class \
    code correct correctly defined ensure example find fix fixed fixes fixing function functions get given handle \
    handled handles handling happen happens implement implementation implemented implements improve incorrect issue \
    logic make mechanism method methods need new prevent problem properly purpose regression set show specific support \
    use used uses using want way work works wrong";

/// Words for working on a project, whatever it does: what is done, and to what.
const UPKEEP_VERBS: &str =
    "build building compile compiling contribute contributing develop developing run runs running";
const UPKEEP_WORDS: &str = "benchmarks checkout clone contribution dependencies dev development environment format \
    install integration lint linter local locally machine patch pr project publish pull release repo repository setup \
    single source submit suite test tests unit";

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

pub fn is_doing_upkeep(word: &str) -> bool {
    UPKEEP_VERBS.split(' ').any(|it| it == word)
}

pub fn is_about_upkeep(word: &str) -> bool {
    is_doing_upkeep(word) || UPKEEP_WORDS.split(' ').any(|it| it == word)
}
