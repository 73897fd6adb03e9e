//! What the commands share at a terminal: styles, safe printing, notes and progress.
//!
//! Styled text goes through `anstream`, which drops the styles in a pipe and under `NO_COLOR`.

use std::io::{self, IsTerminal, Read, Write};
use std::pin::pin;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish};

use super::Stop;
use crate::jobs::Services;
use crate::providers::embed::Download;
use crate::report::Error;
use crate::snapshot::{Progress, Stage};
use crate::text::decode;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();

/// Work that ends sooner shows no spinner, which would only flicker.
const QUIET_START: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(80);
const BAR_WIDTH: usize = 30;
const MAX_INPUT_BYTES: u64 = 1 << 20;

/// Strangers wrote the text, so it may not steer the terminal. Tabs and line breaks stay.
pub fn safe(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c| steers(c) && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// For a path or a title, which may not start a line of its own either.
pub fn safe_line(text: &str) -> String {
    text.replace(steers, "\u{fffd}")
}

/// Control characters, and the marks that make text read in another order than it runs.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Indented on a terminal, and on one line in a pipe.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let pretty = io::stdout().is_terminal();
    let json = if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) }?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    // JSON itself escapes only the first 32 control characters.
    for character in json.chars().chain(['\n']) {
        if character != '\n' && steers(character) {
            write!(out, "\\u{:04x}", u32::from(character))?;
        } else {
            write!(out, "{character}")?;
        }
    }
    out.flush()
}

/// Says on standard error what the output lacks.
pub fn note(text: &str) {
    anstream::eprintln!("{WARNING}note:{WARNING:#} {}", safe(text));
}

/// The words of an argument, or standard input if they are `-` or absent. `name` is the argument's name in the help.
pub fn words_or_input(name: &str, words: &[String]) -> Result<String, Stop> {
    if words.is_empty() && io::stdin().is_terminal() {
        return Err(Error::invalid(format!("give {name}, or pipe it in; --help has examples")).into());
    }
    if !words.is_empty() && words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(Error::invalid("standard input is over 1 MB; pipe in only the part that matters").into());
    }
    // A piped build log keeps its colours, which would run into the words beside them.
    let text = anstream::adapter::strip_str(&decode(&bytes).text).to_string();
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("no {name} was given, and standard input is empty")).into());
    }
    Ok(text)
}

/// Awaits `work`. If standard error is a terminal, it shows `doing`, or what is being built or embedded.
pub async fn with_progress<T>(services: &Services, doing: &str, work: impl Future<Output = T>) -> T {
    with_spinner(|| describe(&embedding(services).unwrap_or(doing.into()), &services.catalog.progress()), work).await
}

/// Waits for the watched repositories, and shows how many are in each state.
pub async fn until_indexed(services: &Services) {
    services.watcher.start();
    let doing = || describe(&embedding(services).unwrap_or("indexing".into()), &services.catalog.progress());
    with_spinner(|| format!("{} ({})", services.watcher.status(), doing()), services.watcher.until_indexed()).await;
}

pub async fn with_spinner<T>(message: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + QUIET_START, TICK);
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    loop {
        tokio::select! {
            result = &mut work => return result,
            _ = ticks.tick() => {
                spinner.set_message(message());
                spinner.tick();
            }
        }
    }
}

fn embedding(services: &Services) -> Option<String> {
    let vectors = services.vectors.as_ref()?;
    Some(match vectors.embedder().download() {
        Some(Download { bytes, of_bytes }) => {
            let bar = of_bytes.map(|all| bar(bytes, all)).unwrap_or_default();
            format!("downloading the model {bar} {}", HumanBytes(bytes))
        }
        None => {
            let (done, all) = vectors.progress()?;
            format!("embedding {} {done} of {all} chunks", bar(done as u64, all as u64))
        }
    })
}

fn bar(done: u64, all: u64) -> String {
    format!("[{:BAR_WIDTH$}]", "#".repeat((done.min(all) * BAR_WIDTH as u64 / all.max(1)) as usize))
}

fn describe(doing: &str, builds: &[Progress]) -> String {
    let build = |Progress { name, stage, files_done }: &Progress| match stage {
        Stage::Downloading => format!("downloading {name}"),
        Stage::Indexing => format!("indexing {name}: {files_done} files"),
    };
    if builds.is_empty() { doing.into() } else { builds.iter().map(build).collect::<Vec<_>>().join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_the_terminal() {
        assert_eq!(
            safe("a\x1b]0;title\x07\tb\r\nc\rd\u{9b}\u{202e}"),
            "a\u{fffd}]0;title\u{fffd}\tb\nc\u{fffd}d\u{fffd}\u{fffd}"
        );
        assert_eq!(safe_line("a\nb"), "a\u{fffd}b");
    }

    #[test]
    fn progress_names_each_build() {
        let build = |name: &str, stage| Progress { name: name.into(), stage, files_done: 12 };
        let builds = [build("a/b", Stage::Indexing), build("c/d", Stage::Downloading)];
        assert_eq!(describe("searching", &builds), "indexing a/b: 12 files, downloading c/d");
        assert_eq!(describe("searching", &[]), "searching");
    }
}
