//! The definitions and imports that a change adds, removes and alters.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Change;
use super::edits::Edit;
use super::outline::Outline;
use crate::report::{Code, Reason};
use crate::syntax::{self, Kind, Structure};

/// A change of more lines is a rewrite or a generator's output. Parsing it would take far longer than the diff, to list
/// thousands of names.
const MAX_ANALYSED_LINES: usize = 10_000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = CodeAnalysis)]
pub struct Analysis {
    /// `function`, `class` or `import` with `_added`, `_removed` or `_changed`; `general_change` if none applies.
    pub change_categories: Vec<String>,
    pub symbols: Symbols,
    pub imports: Imports,
    /// Why code that has a grammar was not analysed: `too_large`, `deadline_exceeded`, `no_content` or `max_tokens`.
    /// With `incomplete`, the grammar failed on changed lines, and `symbols` may miss some.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub analysis_skipped: Option<Reason>,
    /// Everything that the new text imports.
    #[serde(skip)]
    pub modules: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Symbols {
    pub added: Vec<Symbol>,
    pub removed: Vec<Symbol>,
    /// Those whose own lines changed. A class is not listed for a change inside one of its methods.
    pub changed: Vec<Symbol>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Symbol {
    pub name: String,
    #[schema(value_type = String)]
    pub kind: Kind,
    /// The definition that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// In the new text, or in the old for a removed one.
    pub line: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Imports {
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Analysis {
    /// For a change that has no code.
    pub(super) fn general() -> Self {
        Self::default().categorised()
    }

    /// For a change whose code was not read.
    pub fn skipped(path: &str, reason: Reason) -> Self {
        Self { analysis_skipped: syntax::is_parsed(path).then_some(reason), ..Self::general() }
    }

    fn categorised(mut self) -> Self {
        let Symbols { added, removed, changed } = &self.symbols;
        let is_class = |kind| matches!(kind, Kind::Class | Kind::Interface | Kind::Type);
        for (noun, is_one) in [("function", Kind::is_callable as fn(Kind) -> bool), ("class", is_class)] {
            for (verb, symbols) in [("added", added), ("removed", removed), ("changed", changed)] {
                self.change_categories
                    .extend(symbols.iter().any(|it| is_one(it.kind)).then(|| format!("{noun}_{verb}")));
            }
        }
        for (verb, names) in [("added", &self.imports.added), ("removed", &self.imports.removed)] {
            self.change_categories.extend((!names.is_empty()).then(|| format!("import_{verb}")));
        }
        if self.change_categories.is_empty() {
            self.change_categories.push("general_change".into());
        }
        self
    }
}

/// The outlines are empty where the code was not read.
pub fn analyse(change: &Change, texts: [&str; 2], edits: &[Edit], stop: &dyn Fn() -> bool) -> ([Outline; 2], Analysis) {
    let path = change.path();
    let skip = |reason| (Default::default(), Analysis::skipped(path, reason));
    if edits.is_empty() {
        return (Default::default(), Analysis::general());
    }
    if edits.iter().map(|edit| edit.old.len() + edit.new.len()).sum::<usize>() > MAX_ANALYSED_LINES {
        return skip(Code::TooLarge.into());
    }
    let old_path =
        change.old.as_ref().map(|old| old.path.as_str()).filter(|old| syntax::is_parsed(old)).unwrap_or(path);
    let outline = |path, text| if stop() { None } else { Outline::of(path, text, stop) };
    let Some((old, new)) = outline(old_path, texts[0]).and_then(|old| Some((old, outline(path, texts[1])?))) else {
        return skip(if stop() { Code::DeadlineExceeded } else { Code::TooLarge }.into());
    };
    let imports = Imports { added: missing(&new.imports, &old.imports), removed: missing(&old.imports, &new.imports) };
    let is_misread =
        |side: &Outline, lines: &Range<usize>| side.structure.is_misread(lines.start as u32 + 1..=lines.end as u32);
    let is_unsure = edits.iter().any(|edit| is_misread(&old, &edit.old) || is_misread(&new, &edit.new));
    let analysis = Analysis {
        symbols: symbols(&old, &new),
        imports,
        analysis_skipped: is_unsure.then_some(Reason::Incomplete),
        modules: new.imports.clone(),
        ..Analysis::default()
    };
    ([old, new], analysis.categorised())
}

/// For a file that cannot be parsed.
pub fn symbols_by_words(old: &str, new: &str) -> Symbols {
    let [old, new] = [old, new].map(|text| Outline::new(Structure::by_words(text), text));
    symbols(&old, &new)
}

fn missing(names: &[String], others: &[String]) -> Vec<String> {
    let others: HashSet<_> = others.iter().collect();
    names.iter().filter(|name| !others.contains(name)).cloned().collect()
}

fn symbols(old: &Outline, new: &Outline) -> Symbols {
    let [old, new] = [old, new].map(|outline| {
        let symbol = |it: &syntax::Definition| {
            let parent = outline.structure.owner(it).map(String::from);
            Symbol { name: it.name.clone(), kind: it.kind, parent, line: it.start_line }
        };
        outline.structure.definitions.iter().map(symbol).zip(outline.digests.iter().copied()).collect()
    });
    compare(old, new)
}

/// Each definition comes with a digest of its lines. Those that only moved are paired off first, so that of several
/// overloads the right one is reported.
fn compare(old: Vec<(Symbol, u64)>, new: Vec<(Symbol, u64)>) -> Symbols {
    let identity = |it: &Symbol| (it.name.clone(), it.kind, it.parent.clone());
    let (old, new, _) = pair(old, new, |(symbol, digest)| (identity(symbol), *digest));
    let [old, new] = [old, new].map(|symbols| symbols.into_iter().map(|(symbol, _)| symbol).collect());
    let (removed, added, changed) = pair(old, new, identity);
    Symbols { added, removed, changed }
}

/// Pairs items of equal key, in order. Gives the unpaired of `old`, the unpaired of `new` and the paired of `new`.
fn pair<T, K: Hash + Eq>(old: Vec<T>, new: Vec<T>, key: impl Fn(&T) -> K) -> (Vec<T>, Vec<T>, Vec<T>) {
    let mut waiting = HashMap::<K, VecDeque<usize>>::new();
    for (index, item) in old.iter().enumerate() {
        waiting.entry(key(item)).or_default().push_back(index);
    }
    let mut old: Vec<_> = old.into_iter().map(Some).collect();
    let mut finds_partner = |item: &T| old[waiting.get_mut(&key(item))?.pop_front()?].take();
    let (paired, unpaired) = new.into_iter().partition(|item| finds_partner(item).is_some());
    (old.into_iter().flatten().collect(), unpaired, paired)
}
