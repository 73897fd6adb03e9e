//! What callers send. Each request is made from its number, so that no cache answers it.

use std::sync::LazyLock;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::fake::pulls::{NUMBER, REPO};

pub const LARGE: &str = "acme/large";
pub const SMALL_REPOS: usize = 20;
pub const NEW_REPOS: usize = 80;
const WORDS: [&str; 8] = ["coupon", "parcel", "invoice", "refund", "basket", "ledger", "carrier", "voucher"];

#[derive(Clone, Copy)]
pub struct Work {
    pub name: &'static str,
    pub path: &'static str,
    /// Enough to keep the service busy with it.
    pub callers: usize,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub enum Body {
    Json(fn(usize) -> Value),
    /// Too large to make each time.
    Same(&'static LazyLock<Bytes>),
    /// A megabyte, and then silence.
    Stalled,
    /// Its caller hangs up after a second.
    Abandoned(fn(usize) -> Value),
}

const fn work(name: &'static str, path: &'static str, callers: usize, body: fn(usize) -> Value) -> Work {
    Work { name, path, callers, body: Body::Json(body) }
}

const fn same(name: &'static str, path: &'static str, callers: usize, body: &'static LazyLock<Bytes>) -> Work {
    Work { name, path, callers, body: Body::Same(body) }
}

const QUESTION: Work = work("question", "/v1/retrieve", 8, |n| question(n, vec![LARGE.into()]));
const TWENTY: Work =
    work("twenty repositories", "/v1/retrieve", 8, |n| question(n, (0..SMALL_REPOS).map(small).collect()));
const GREP: Work = work("regex grep", "/v1/grep", 4, slow_grep);
const FILE: Work = work("file", "/v1/file", 8, |n| json!({"repo": LARGE, "path": format!("src/m{}.py", n % 20)}));
const ANSWER: Work =
    work("answer", "/v1/answer", 20, |n| json!({"query": format!("Why {n}?"), "contexts": ["Because."]}));
const PULL: Work = work(
    "pull request",
    "/v1/pull-request",
    4,
    |n| json!({"repo": REPO, "number": NUMBER, "context_lines": 1 + n % 1000}),
);
/// A longer number would be the more telling word, and find nothing.
pub const OPEN: Work =
    work("open question", "/v1/retrieve", 40, |n| json!({"query": format!("{} q{}", WORDS[n % 8], n % 100_000)}));

pub const NEW: Work =
    work("new repositories", "/v1/grep", NEW_REPOS, |n| json!({"repo": new(n % NEW_REPOS), "pattern": "x"}));

pub const QUIET: [Work; 4] =
    [QUESTION, work("grep", "/v1/grep", 1, |n| json!({"repo": small(0), "pattern": WORDS[n % 8]})), FILE, ANSWER];

pub const JOBS: [Work; 10] = [
    QUESTION,
    TWENTY,
    OPEN,
    GREP,
    FILE,
    work("tree", "/v1/tree", 8, |_| json!({"repo": LARGE, "path": "src"})),
    work("diff", "/v1/diff", 4, |n| json!({"path": "a.py", "base": source(n, 300), "head": source(n + 1, 300)})),
    PULL,
    ANSWER,
    work("analysis", "/v1/analyze", 8, |n| analysis(n, 5)),
];

pub const NOISE: [Work; 15] = [
    Work { callers: 20, ..GREP },
    Work { name: "abandoned greps", body: Body::Abandoned(slow_grep), ..GREP },
    Work { callers: 100, ..TWENTY },
    Work { callers: 500, ..OPEN },
    Work { callers: 10, ..PULL },
    NEW,
    Work { name: "stalled uploads", path: "/v1/diff", callers: 130, body: Body::Stalled },
    work("analyses", "/v1/analyze", 130, |n| analysis(n, 20)),
    same("long analyses", "/v1/analyze", 100, &LONG_ANALYSIS),
    same("templates", "/v1/diff", 2, &TEMPLATES),
    same("dense JSON", "/v1/retrieve", 2, &DENSE),
    same("dense JSON for MCP", "/mcp", 2, &DENSE),
    work("long texts for MCP", "/mcp", 20, |n| {
        let grep = json!({"repo": LARGE, "pattern": WORDS[n % 8], "limit": 1000, "max_tokens": 100_000});
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "grep", "arguments": grep}})
    }),
    same("long field name", "/v1/retrieve", 1, &LONG_NAME),
    work(
        "costly regex",
        "/v1/grep",
        4,
        |_| json!({"repo": small(0), "pattern": r"\p{Any}".repeat(146), "regex": true, "ignore_case": true}),
    ),
];

static LONG_ANALYSIS: LazyLock<Bytes> = LazyLock::new(|| analysis(0, 1521).to_string().into());
static TEMPLATES: LazyLock<Bytes> = LazyLock::new(|| {
    json!({"path": "a.cpp", "base": "", "head": format!("{}\n", "a<b,".repeat(15)).repeat(16_000)}).to_string().into()
});
static DENSE: LazyLock<Bytes> = LazyLock::new(|| format!(r#"{{"a":[{}0]}}"#, r#"{"":0},"#.repeat(1_150_000)).into());
static LONG_NAME: LazyLock<Bytes> = LazyLock::new(|| format!(r#"{{"{}":0}}"#, "a".repeat(7 << 20)).into());

pub fn small(n: usize) -> String {
    format!("acme/small{n}")
}

pub fn new(n: usize) -> String {
    format!("acme/new{n}")
}

pub fn readme() -> String {
    WORDS.join(" ")
}

pub fn source(seed: usize, functions: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let function = |_| {
        let ([a, b, c], n) = ([(); 3].map(|()| WORDS[random.usize(..WORDS.len())]), random.u16(..));
        format!("def {a}_{b}_{n}({c}):\n    \"\"\"Gives the {a} of a {c}.\"\"\"\n    return find_{b}({c}, {n})\n\n\n")
    };
    (0..functions).map(function).collect()
}

fn question(n: usize, repos: Vec<String>) -> Value {
    json!({"query": format!("{} of a {} {n}", WORDS[n % 8], WORDS[n / 8 % 8]), "repos": repos, "sources": "code"})
}

/// It has no literal text to skip to.
fn slow_grep(n: usize) -> Value {
    json!({"repo": LARGE, "pattern": format!(r"\w+\W\w{{{},}}\W+\d{{6}}", 3 + n % 4), "regex": true})
}

fn analysis(n: usize, files: usize) -> Value {
    let file = |at| json!({"path": format!("m{at}.py"), "content": format!("x = {n}.{at}\n")});
    json!({"prompt": "Find bugs.", "files": (0..files).map(file).collect::<Vec<_>>()})
}
