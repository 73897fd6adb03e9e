//! One page of the places that were found, in one repository or in many.

use std::collections::hash_map::{Entry, HashMap};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::Origin;
use crate::jobs::company::Coverage;
use crate::report::{Code, Error, Gap, Reason, Report, Result};
use crate::runtime::Usage;
use crate::snapshot::{Unsearched, gap};
use crate::syntax::navigate::{Confidence, File, Place, Places, Symbol};
use crate::syntax::{self, Kind, Structure};
use crate::text::role::Role;
use crate::text::{Marks, Masked};

/// Of one definition, and of all on a page.
const MAX_CONTEXT_BYTES: usize = 3200;
const MAX_CONTEXTS_BYTES: usize = 64_000;
/// What is left for each once the page's share is spent.
const SHORT_CONTEXT_BYTES: usize = 300;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = SymbolReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    /// For a pattern.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// Source comes before tests.
    pub definitions: Vec<Definition>,
    /// The likeliest come first.
    pub references: Vec<Reference>,
    /// References on all pages together.
    pub total: usize,
    pub total_definitions: usize,
    /// How many more lines of code have the name, but plainly mean something else by it.
    pub unrelated: usize,
    pub next_cursor: Option<String>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = SymbolDefinition)]
pub struct Definition {
    pub repo: String,
    pub commit: Option<String>,
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    #[schema(value_type = String)]
    pub kind: Kind,
    pub name: String,
    /// The type or module that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    #[schema(value_type = String)]
    pub signature: Masked,
    /// Its code, with the comments above it. A long one is `truncated`.
    #[schema(value_type = String)]
    pub context: Masked,
    /// The line on which `context` starts.
    pub context_line: u32,
    pub url: Option<String>,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = SymbolReference)]
pub struct Reference {
    pub repo: String,
    pub commit: Option<String>,
    pub path: String,
    pub line: u32,
    /// A very long line is cut around the name.
    #[schema(value_type = String)]
    pub text: Masked,
    /// The definition that the line is in.
    pub within: Option<String>,
    pub confidence: Confidence,
    pub url: Option<String>,
    #[serde(flatten)]
    pub marks: Marks,
}

/// How many of each list earlier pages gave.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Start(usize);

/// Gives the file that has a number, and where it is from.
pub type Source<'a, 'b> = &'b dyn Fn(usize) -> Result<(File<'a>, &'a Origin)>;

impl Start {
    pub fn next(self, places: &Places, limit: usize) -> Option<Self> {
        let shown = self.0.saturating_add(limit);
        (shown < places.definitions.len().max(places.references.len())).then_some(Self(shown))
    }
}

impl Reply {
    /// Its cursor and usage are the caller's to set.
    pub fn page(symbol: &Symbol, places: &Places, start: Start, limit: usize, source: Source) -> Result<Self> {
        let (mut opened, mut spare_bytes) = (HashMap::new(), MAX_CONTEXTS_BYTES);
        let mut definitions = Vec::new();
        for place in places.definitions.iter().skip(start.0).take(limit) {
            let most = spare_bytes.clamp(SHORT_CONTEXT_BYTES, MAX_CONTEXT_BYTES);
            let definition = Definition::at(*place, open(&mut opened, *place, source)?, most)?;
            spare_bytes = spare_bytes.saturating_sub(definition.context.len());
            definitions.push(definition);
        }
        let references = places.references.iter().skip(start.0).take(limit);
        let references = references.map(|&(place, it)| Ok(Reference::at(place, it, open(&mut opened, place, source)?)));
        let references = references.collect::<Result<_>>()?;

        let (total, total_definitions) = (places.references.len(), places.definitions.len());
        let detail = (total_definitions == 0).then(|| match places.similar.as_slice() {
            _ if places.is_defined => format!("`{symbol}` is defined outside `paths`"),
            [] => format!("no definition of `{symbol}` was found; comments, strings, docs and data are not read here"),
            similar => format!("no definition of `{symbol}` was found, but there is `{}`", similar.join("`, `")),
        });
        let is_default = definitions.iter().any(|it| it.signature.starts_with("export default "));
        let detail =
            detail.or(is_default.then(|| "it is a default export, which a file may import by any name".into()));
        let report = Report { detail, ..Report::found(total + total_definitions > 0) };
        let aliases = Vec::from_iter(places.passed_on_as.iter().map(String::as_str)).join("` and `");
        let renamed = (!aliases.is_empty()).then(|| {
            Gap::new(
                Reason::Incomplete,
                format!("it is also offered as `{aliases}`; ask for that to see its other uses"),
            )
        });
        let files = |numbers: &[usize]| numbers.iter().map(|it| Ok(source(*it)?.0)).collect::<Result<Vec<_>>>();
        let (report, unrelated) = (
            doubts(&files(&places.by_words)?, &files(&places.misread)?).add_to(report.with(renamed)),
            places.unrelated,
        );
        let (coverage, next_cursor, usage) = Default::default();
        Ok(Self { report, coverage, definitions, references, total, total_definitions, unrelated, next_cursor, usage })
    }
}

type Opened<'a> = (File<'a>, &'a Origin, Structure);

fn open<'a, 'b>(all: &'b mut HashMap<u32, Opened<'a>>, place: Place, source: Source<'a, '_>) -> Result<&'b Opened<'a>> {
    Ok(match all.entry(place.file) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => {
            let (file, origin) = source(place.file as usize)?;
            new.insert((file, origin, file.structure()?))
        }
    })
}

impl Definition {
    fn at(place: Place, (file, origin, structure): &Opened, max_bytes: usize) -> Result<Self> {
        let found = structure.all().find(|it| it.name_byte == place.byte);
        let it = found.ok_or_else(|| Error::internal("read a stored analysis", "a definition is missing"))?;
        let lines = syntax::chunk::Lines::new(file.text);
        let from = |line: u32| lines.bytes(line as usize - 1..it.end_line as usize);
        // A long comment may not take the place of the code.
        let is_brief = from(it.comment_line).len() - from(it.start_line).len() <= max_bytes / 2;
        let context_line = if is_brief { it.comment_line } else { it.start_line };
        let whole = &file.text[from(context_line)];
        let cut = &whole[..whole.floor_char_boundary(max_bytes)];
        let shown = cut.rsplit_once('\n').filter(|_| cut.len() < whole.len()).map_or(cut, |(lines, _)| lines);
        let (context, signature) = (file.masked(shown), file.masked(&structure.signature(it, file.text)));
        Ok(Self {
            repo: origin.name(),
            commit: origin.commit(),
            path: file.path.into(),
            start_line: it.start_line,
            end_line: it.end_line,
            kind: it.kind,
            name: it.name.clone(),
            parent: structure.owner(it).map(String::from),
            url: origin.url(file.path, Some((it.start_line, it.end_line))),
            marks: Marks { truncated: shown.len() < whole.len(), ..Marks::of([&context, &signature]) },
            signature,
            context,
            context_line,
        })
    }
}

impl Reference {
    fn at(place: Place, confidence: Confidence, (file, origin, structure): &Opened) -> Self {
        let (line, text) = file.line_at(place.byte as usize);
        Self {
            repo: origin.name(),
            commit: origin.commit(),
            path: file.path.into(),
            within: structure.within(line),
            url: origin.url(file.path, Some((line, line))),
            marks: Marks::of([&text]),
            line,
            text,
            confidence,
        }
    }
}

/// What to say of files that were not parsed, or not in full. Most repositories have generated ones, which nobody asks about.
pub fn doubts(unparsed: &[File], misread: &[File]) -> Unsearched {
    let paths = |is_generated: bool, has_grammar: Option<bool>| {
        let is_one = move |it: &&File| has_grammar.is_none_or(|has| has == syntax::is_parsed(it.path));
        unparsed.iter().filter(is_one).filter(move |it| (it.role == Role::Generated) == is_generated).map(|it| it.path)
    };
    let state = "read by words, so definitions may be missed and strings taken for code";
    let in_part = "parsed only in part, so a definition may be missed or cut short";
    let gaps = [
        gap(Reason::NoGrammar, state, "the language has no grammar here", paths(false, Some(false))),
        gap(Code::TooLarge.into(), state, "over the limits on parsing", paths(false, Some(true))),
        gap(Reason::Incomplete, in_part, "the grammar failed on some lines", misread.iter().map(|it| it.path)),
    ];
    let minor = gap(Reason::NoGrammar, state, "generated code is not parsed", paths(true, None));
    Unsearched { gaps: gaps.into_iter().flatten().collect(), minor: minor.into_iter().collect() }
}
