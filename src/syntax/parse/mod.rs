//! Syntax trees, within a budget in proportion to the file.

mod budget;
mod macros;
pub mod markup;
mod scanners;
mod watchdog;

use std::borrow::Cow;
use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use budget::{Budget, PIECE_BYTES};
use regex::regex;
use tree_sitter::{ParseOptions, ParseState, Parser, Tree};
use watchdog::Watchdog;

use super::grammar::Grammar;

const MAX_PARSED_BYTES: usize = 1 << 20;
/// Only the parser's log tells of errors, and it is slow. So it is on from one report to the next, once in this many.
const SAMPLE_EVERY: usize = 24;

/// `None` for a language with no grammar, and for text that is too large or over its budget.
pub fn parse(path: &str, text: &str) -> Option<Tree> {
    parse_until(path, text, &|| false)
}

/// The same, and also `None` once `stop` says so.
pub fn parse_until(path: &str, text: &str, stop: &dyn Fn() -> bool) -> Option<Tree> {
    thread_local!(static PARSER: RefCell<Parser> = RefCell::new(Parser::new()));
    let grammar = Grammar::of(path, text).filter(|_| text.len() <= MAX_PARSED_BYTES)?;
    let text = match grammar {
        _ if grammar.is_in_markup => without(text, markup::outside_scripts(text), ' '),
        _ if grammar.is_c() => without(text, macros::find(text), ' '),
        _ if grammar.name == "Kotlin" => without(text, ends_of_short_bodies(text), ';'),
        _ => text.into(),
    };
    let text = scanners::made_safe(grammar.name, &text)?;
    PARSER.with_borrow_mut(|parser| {
        parser.set_language(&grammar.language).ok()?;
        let tree = within_budget(parser, &text, grammar.name == "Kotlin", stop);
        // A parse that was given up would keep its memory, to be resumed.
        parser.set_logger(None);
        parser.reset();
        tree
    })
}

/// With `filler` for what the grammar cannot read, so that everything else keeps its line and its byte.
fn without(text: &str, hidden: Vec<Range<usize>>, filler: char) -> Cow<'_, str> {
    let mut shown = String::new();
    for bytes in hidden {
        shown += &text[shown.len()..bytes.start];
        shown.extend(text[bytes].bytes().map(|byte| if byte == b'\n' { '\n' } else { filler }));
    }
    if shown.is_empty() { text.into() } else { [&shown, &text[shown.len()..]].concat().into() }
}

/// Kotlin's grammar loses the rest of the file at `class Cart { val size = 0 }`, unless the last member is ended.
fn ends_of_short_bodies(text: &str) -> Vec<Range<usize>> {
    let short_body = regex!(r"(?m)(?:class|interface|object) [^\n{]*\{.*(?:fun|va[lr]) .*[^\s;] \}");
    short_body.find_iter(text).map(|body| body.end() - " }".len()..body.end() - 1).collect()
}

fn within_budget(parser: &mut Parser, text: &str, needs_line_end: bool, stop: &dyn Fn() -> bool) -> Option<Tree> {
    let (budget, mut watchdog) = (Budget::new(text), Watchdog::new(text.len()));
    let mut cut_at = None;
    let mut read = |at: usize, _| {
        budget.count_piece();
        if budget.is_spent() {
            // The text is cut short, and a scanner may look for its line's end for ever.
            return if needs_line_end && cut_at.replace(at + 1) != Some(at) { &b"\n"[..] } else { &[] };
        }
        text.as_bytes().get(at..text.ceil_char_boundary(at + PIECE_BYTES)).unwrap_or_default()
    };
    // Parses on for so many reports. It breaks with the result, or pauses.
    let mut advance = |parser: &mut Parser, mut reports: usize| {
        let mut is_overdue = false;
        let mut go_on = |state: &ParseState| {
            budget.count_report(state);
            (reports, is_overdue) = (reports - 1, watchdog.is_overdue() || stop());
            if reports == 0 || is_overdue || budget.is_spent() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        match parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut go_on))) {
            _ if is_overdue || budget.is_spent() => ControlFlow::Break(None),
            None if reports == 0 => ControlFlow::Continue(()),
            tree => ControlFlow::Break(tree),
        }
    };
    // The text chooses its samples, so they are always the same, and cannot be written around.
    let mut gaps = fastrand::Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one(text));
    let errors = Arc::new(AtomicUsize::new(0));
    let mut sample = || {
        advance(parser, gaps.usize(SAMPLE_EVERY / 2..SAMPLE_EVERY * 3 / 2))?;
        let seen = errors.clone();
        parser.set_logger(Some(Box::new(move |_, line| {
            _ = seen.fetch_add(line.starts_with("resume version").into(), Relaxed)
        })));
        advance(parser, 1)?;
        parser.set_logger(None);
        budget.count_errors(errors.swap(0, Relaxed) * SAMPLE_EVERY);
        ControlFlow::Continue(())
    };
    std::iter::repeat_with(&mut sample).find_map(ControlFlow::break_value)?
}
