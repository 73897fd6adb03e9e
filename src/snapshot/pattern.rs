//! A caller's pattern, compiled at a bounded cost, with how much text it can be given at once.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag, Flags};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::accents;
use crate::report::{Error, Result};
use crate::text::forms::spellings;

pub(super) const MAX_PROGRAM_BYTES: usize = 1 << 20;
pub(super) const MAX_CACHE_BYTES: usize = 8 << 20;
/// To ignore case, every character of a class is looked up, which takes milliseconds for one like `\p{Any}`.
const MAX_WIDE_FOLDS: usize = 8;
const MAX_NARROW_RANGE: u32 = 0x2000;
/// At worst, each byte is tried at each place in the pattern. This many tries take some tens of milliseconds.
const MAX_TRIES: usize = 2_000_000;
const MAX_PIECE_BYTES: usize = 256 << 10;

/// Making one takes up to tens of milliseconds, so it belongs on the `cpu` gate.
#[derive(Clone)]
pub struct Pattern {
    pub(super) matcher: RegexMatcher,
    /// It has `\A` or `\z`, which the searcher gets wrong in a file with both `\n` and `\r\n`.
    pub(super) needs_bare_lines: bool,
    pub(super) piece_bytes: usize,
    /// `None` for a literal, which is quick on a line of any length.
    pub(super) regex: Option<Hir>,
    /// What it matches, be it a literal or not.
    pub syntax: Hir,
}

impl Pattern {
    /// Pasted text also finds what it would as typed.
    pub fn literal(text: &str, ignore_case: bool) -> Result<Self> {
        let spellings = spellings(text);
        let matcher = builder(ignore_case).fixed_strings(true).build_many(&spellings).map_err(unusable)?;
        let escaped: Vec<_> = spellings.iter().map(|spelling| regex_syntax::escape(spelling)).collect();
        let syntax =
            ParserBuilder::new().case_insensitive(ignore_case).build().parse(&escaped.join("|")).map_err(unusable)?;
        Ok(Self { matcher, needs_bare_lines: false, piece_bytes: MAX_PIECE_BYTES, regex: None, syntax })
    }

    pub fn regex(source: &str, ignore_case: bool) -> Result<Self> {
        let parse = |source: &str| ast::parse::Parser::new().parse(source).map_err(unusable);
        let source = &accents::in_either_form(source, &parse(source)?);
        let ast = parse(source)?;
        ast::visit(&ast, Folds { ignore_case, in_brackets: false, is_wide: false, count: 0 })?;
        let mut translator = TranslatorBuilder::new().case_insensitive(ignore_case).multi_line(true).crlf(true).build();
        let hir = translator.translate(source, &ast).map_err(unusable)?;
        let matcher = builder(ignore_case).build(source).map_err(unusable)?;
        let needs_bare_lines = hir.properties().look_set().contains_anchor_haystack();
        let piece_bytes = (MAX_TRIES / places(&hir).max(1)).clamp(1, MAX_PIECE_BYTES);
        Ok(Self { matcher, needs_bare_lines, piece_bytes, regex: Some(hir.clone()), syntax: hir })
    }

    /// Letters outside ASCII that a regex needs, though it may spell them as `\xFC` or `\p{Cyrillic}`.
    pub fn wide_letters(&self) -> String {
        self.regex.as_ref().map(wide_letters).unwrap_or_default()
    }
}

fn wide_letters(hir: &Hir) -> String {
    let is_wide = |letter: &char| !letter.is_ascii() && letter.is_alphanumeric();
    match hir.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().filter(is_wide).collect(),
        HirKind::Class(Class::Unicode(class)) if class.iter().all(|range| !range.start().is_ascii()) => {
            class.iter().flat_map(|range| range.start()..=range.end()).find(is_wide).into_iter().collect()
        }
        kind => kind.subs().iter().map(wide_letters).collect(),
    }
}

fn builder(ignore_case: bool) -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    // `$` knows `\r\n`, but only `\n` ends a line, so that a pattern may name `\r`.
    builder.case_insensitive(ignore_case).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.size_limit(MAX_PROGRAM_BYTES).dfa_size_limit(MAX_CACHE_BYTES);
    builder
}

pub(super) fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("`pattern` is not a usable regular expression: {cause}"))
}

/// How many places in the pattern a search can be at, at once.
fn places(hir: &Hir) -> usize {
    let inner = hir.kind().subs().iter().map(places).fold(0, usize::saturating_add);
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(times) => inner.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize),
        HirKind::Concat(_) => inner,
        _ => inner.saturating_add(1),
    }
}

/// Counts the times that a wide class would be folded: for itself, and for each bracket or operator around it.
struct Folds {
    ignore_case: bool,
    in_brackets: bool,
    is_wide: bool,
    count: usize,
}

impl Folds {
    fn fold(&mut self, times: usize) -> Result<()> {
        self.count += if self.ignore_case && self.is_wide { times } else { 0 };
        self.is_wide &= self.in_brackets;
        if self.count > MAX_WIDE_FOLDS {
            let cause = r"it has too many wide classes, such as `\p{L}` or `[\s\S]`, to ignore case";
            return Err(unusable(format!(r"{cause}; use `.` or `\w`, or match case")));
        }
        Ok(())
    }

    /// A flag is taken to hold for the rest of the pattern, which can only count too much.
    fn note(&mut self, flags: Option<&Flags>) {
        self.ignore_case |= flags.and_then(|flags| flags.flag_state(Flag::CaseInsensitive)) == Some(true);
    }
}

impl ast::Visitor for Folds {
    type Output = ();
    type Err = Error;

    fn finish(self) -> Result<()> {
        Ok(())
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<()> {
        match ast {
            Ast::Flags(set) => self.note(Some(&set.flags)),
            Ast::Group(group) => self.note(group.flags()),
            Ast::ClassBracketed(_) => self.in_brackets = true,
            Ast::ClassUnicode(_) => self.is_wide = true,
            _ => {}
        }
        Ok(())
    }

    fn visit_post(&mut self, _: &Ast) -> Result<()> {
        self.in_brackets = false;
        self.fold(1)
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<()> {
        self.is_wide |= match item {
            ClassSetItem::Unicode(_) => true,
            ClassSetItem::Perl(class) => class.negated,
            ClassSetItem::Ascii(class) => class.negated,
            ClassSetItem::Bracketed(class) => class.negated,
            ClassSetItem::Range(range) => range.end.c as u32 - range.start.c as u32 > MAX_NARROW_RANGE,
            _ => false,
        };
        self.fold(matches!(item, ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_)).into())
    }

    fn visit_class_set_binary_op_post(&mut self, _: &ClassSetBinaryOp) -> Result<()> {
        self.fold(2)
    }
}
