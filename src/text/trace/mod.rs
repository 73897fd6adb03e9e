//! Reads the places in code that a pasted stack trace, or the output of a compiler, linter or test runner, points at.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::language::Language;

const MAX_FRAMES: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// As the trace's machine had it, with `/` between folders. For the JVM, the package's folders and the file.
    pub path: String,
    pub line: u32,
    /// The bare name, if the function has one.
    pub function: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trace {
    /// Innermost first. Of chained errors, the first cause comes first.
    pub frames: Vec<Frame>,
    pub message: Option<String>,
}

impl Frame {
    /// Whether it is in a language's own library.
    pub fn is_runtime(&self) -> bool {
        let is_installed = ["/lib/python", "/lib/ruby/"].iter().any(|part| self.path.contains(part));
        let starts = ["java/", "javax/", "jdk/", "sun/", "node:", "internal/modules/", "/rustc/", "<frozen"];
        (is_installed && !self.is_dependency())
            || starts.iter().any(|start| self.path.starts_with(start))
            || ["/local/go/src/", "/src/runtime/panic.go", "/rustlib/"].iter().any(|part| self.path.contains(part))
    }

    /// Whether it is in an installed package.
    pub fn is_dependency(&self) -> bool {
        let folders = ["-packages/", "node_modules/", "/pkg/mod/", "/registry/src/", "/gems/", "/vendor/"];
        folders.iter().any(|part| self.path.contains(part))
    }
}

/// `PATH` stands for a path with no spaces that ends as a file's name does. Brackets may open a part of it, as in the
/// routes `app/(shop)/[id].tsx`.
fn pattern(source: &str) -> Regex {
    let path = r#"(?<path>(?:/\([\w.-]+\)|/\[{1,2}[\w.=-]+\]{1,2}|[^ \t\r\n"'`()\[\]<>,;:=*|])*\.[A-Za-z]\w{0,9})"#;
    let source = source.replace("PATH", path);
    Regex::new(&source.replace(r"\d", "[0-9]").replace(r"\w", "[A-Za-z0-9_]")).expect("a valid pattern")
}

/// Python's own, pytest's, and IPython's since version 8 and before it.
static OUTERMOST_FIRST: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r#"File "(?<path>[^"\n]+)", line (?<line>\d+)(?:, in (?<function>[^ \r\n]+)|(?m:\r?$|[^ 0-9]| [^i]))"#,
        r"(?m)^[ \t]*(?<path>[^ \t\n]+\.py):(?<line>\d+):(?: in (?<function>[^ \r\n]+)| [A-Z]\w+| )?\r?$",
        r"File (?<path>[^\n]+?\.py):(?<line>\d+)(?:, in (?<function>[^ (\r\n]+))?",
        r"PATH in (?<function>[^ (\r\n]+)[^\n]*\n(?:[ \t]*(?:\d[^\n]*)?\r?\n)*[ \t]*-+> *(?<line>\d+)",
    ]
    .map(pattern)
});
/// The JVM, .NET, Node with and without a function, a Rust backtrace, Go, Ruby, Elixir, debuggers and sanitizers, Dart,
/// and a linter's list under a file's name. The rest are the other ways to write a file and a line.
static INNERMOST_FIRST: LazyLock<[Regex; 16]> = LazyLock::new(|| {
    [
        r"at (?:[^ (\n]*/)?(?<class>[A-Za-z0-9_$.]+)\.(?<function>[^ .(\n]+) ?\((?<path>\w+\.\w+):(?<line>\d+)\)",
        r"(?<function>[^ (\n]+) ?\([^\n]*\) \w+ (?<path>[^\n]+?\.(?:cs|fs|vb|cshtml|razor)):(?:[^ \n]+ )?(?<line>\d+)",
        r"at (?:async |new )?(?<function>[^ (\n]+)(?: \[as \w+\])? \((?<path>[^\n]+?):(?<line>\d+):\d+\)",
        r"at (?:async )?(?<path>[^(\n]+?\.[cm]?[jt]sx?):(?<line>\d+):\d+",
        r"\d+: +(?:0x\w+ - )?(?<function>[^\r\n]+)\r?\n[ \t]*at (?<path>[^\n]+?\.rs):(?<line>\d+)",
        r"(?m)^[ \t]*(?:created by )?(?<function>[^ \r\n]+?)(?:\([^()\n]*\)| in goroutine \d+)?\r?\n[ \t]*(?<path>[^ \t\n][^\n]*?\.go):(?<line>\d+)(?: \+?\(?0x\w+\)?|\r?$)",
        r"PATH:(?<line>\d+):in [`'](?<function>[^'\n]+)'",
        r"PATH:(?<line>\d+): (?:anonymous fn/\d+ in )?(?<function>[A-Z][A-Za-z0-9_.?!]+)/\d",
        r"#\d+ +(?:0x\w+ in )?(?<function>[^ (\n]+)[^\n]*? PATH:(?<line>\d+)",
        r"#\d+ +(?<function>[^(\n]+) \((?:package:|file:)PATH:(?<line>\d+)",
        r"(?m)PATH\r?\n[ \t]*(?:Line )?(?<line>\d+):\d+:? ",
        r#"PATH(?:\?[\w=&.]*)?(?::\[?|: ?\(|\(|\[|#L|,line=|["'`]?[,:]? (?:on |at |\()?[Ll]ines?:? )(?<line>\d+)"#,
        r"PATH (?<line>\d+):\d",
        r"PATH: (?<line>\d+): ",
        r"[Ll]ines? (?<line>\d+)(?:-\d+)? (?:of|in) `?PATH",
        r"(?<path>[\w./-]+)(?::|(?<script>: line ))(?<line>\d+)",
    ]
    .map(pattern)
});
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)panicked at (?:'([^\n]*)', |[^\n]*:\d+:\r?\n([^\n]+))|:\d+:in [`'][^'\n]+': ([^\n]+)|(?:panic|fatal error|error ?\[?[A-Z]+\d+\]?|: error): ([^\n]+)|((?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Warning)(?: \[\w+\])?(?:: [^\n]+|\r?$))",
    )
});
/// Python's exceptions can have any name, and follow the last frame.
static RAISED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[ \t]*((?:\w+\.)*[A-Z]\w*: [^\n]+)"));

/// Text that is no trace has no frames, and has a message only if it quotes an error.
pub fn parse(text: &str) -> Trace {
    // Most questions end here, and compile no pattern.
    let is_line_number =
        |pair: &[u8]| matches!(pair, [b':' | b'(' | b'[' | b'L' | b'=', b'0'..=b'9'] | [b'0'..=b'9', b':']);
    let marks = ["line ", "Line ", "lines ", "Lines ", "-> ", "Error:", "Exception:", "Warning:", "panic:", "error:"];
    if !text.as_bytes().windows(2).any(is_line_number) && !marks.iter().any(|mark| text.contains(mark)) {
        return Trace::default();
    }
    let tracebacks = text.split("Traceback (most recent call last)");
    let mut frames: Vec<_> = tracebacks
        .flat_map(|traceback| traceback.split("During handling of the above"))
        .flat_map(|traceback| traceback.rsplit("Caused by: "))
        .flat_map(frames)
        .collect();
    frames.dedup();
    frames.truncate(MAX_FRAMES);
    let message = message(text).filter(|message| !frames.is_empty() || message.contains(' '));
    Trace { frames, message: message.map(Into::into) }
}

/// Those of one error. Where several shapes fit a place, the first reads it.
fn frames(text: &str) -> Vec<Frame> {
    let mut places = BTreeMap::new();
    for (shapes, is_turned) in [(&OUTERMOST_FIRST[..], true), (&INNERMOST_FIRST[..], false)] {
        for found in shapes.iter().flat_map(|shape| shape.captures_iter(text)) {
            if let Some((line, frame)) = found.name("line").zip(frame(&found)) {
                places.entry(line.start()).or_insert((is_turned, frame));
            }
        }
    }
    // Ruby 2 numbers its frames from the outside in.
    let is_all_turned = text.contains("1: from ");
    let (turned, rest): (Vec<_>, _) = places.into_values().partition(|(is_turned, _)| *is_turned || is_all_turned);
    turned.into_iter().rev().chain(rest).map(|(_, frame)| frame).collect()
}

fn message<'a>(text: &'a str) -> Option<&'a str> {
    let group = |found: Captures<'a>| Some(found.iter().skip(1).flatten().next()?.as_str().trim());
    match OUTERMOST_FIRST[0].find_iter(text).last() {
        Some(last) => {
            let after = &text[last.end()..];
            group(after.lines().take(5).find_map(|line| RAISED.captures(line)).or_else(|| MESSAGE.captures(after))?)
        }
        None => group(MESSAGE.captures(text.rsplit("Caused by: ").next()?)?),
    }
}

fn frame(found: &Captures) -> Option<Frame> {
    let mut path = found["path"].trim().replace('\\', "/");
    if let Some((package, _)) = found.name("class").and_then(|class| class.as_str().rsplit_once('.')) {
        path = format!("{}/{path}", package.replace('.', "/"));
    }
    let function = found.name("function").and_then(|function| bare_name(function.as_str()));
    // `example.com:8080`, `library/python:3` and `cart.add(3)` are no places.
    let in_folder = path.rsplit_once('/').filter(|_| !path.starts_with("//"));
    let is_file = function.is_some()
        || Language::of_path(&path).is_some()
        || in_folder.is_some_and(|(_, name)| found.name("script").is_some() || has_ending(name));
    is_file.then_some(Frame { path, line: found["line"].parse().ok()?, function })
}

fn has_ending(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic))
}

/// The last part of a qualified name, past what compilers add for closures, instances and `async`.
fn bare_name(function: &str) -> Option<String> {
    let is_numbered =
        |part: &str, prefix| part.strip_prefix(prefix).is_some_and(|n| n.bytes().all(|b| b.is_ascii_digit()));
    let is_hash =
        |part: &str| part.len() == 17 && part.starts_with('h') && part[1..].bytes().all(|b| b.is_ascii_hexdigit());
    let is_added = |part: &&str| {
        is_numbered(part, "") || is_numbered(part, "func") || is_hash(part) || part.starts_with(['{', ']'])
    };
    let function = function
        .split_once(">d__")
        .or(function.split_once(">b__"))
        .map_or(function, |(name, _)| name.rsplit('<').next().unwrap_or(name));
    let name = function.trim().rsplit(['.', ':', '$', '#', ' ']).find(|part| !is_added(part))?;
    let name = name.split('[').next()?.trim_end_matches(['?', '!']);
    (!name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || it == '_')).then(|| name.into())
}

#[cfg(test)]
mod tests;
