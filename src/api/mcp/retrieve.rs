//! The `retrieve` tool: the best contexts in full, weaker ones as excerpts, and the next best as one line each.

use serde_json::json;

use super::call::ToolCall;
use super::page::{Page, fenced, marks, one_line, origin, pinned};
use super::schema;
use super::tools::Tool;
use crate::jobs::retrieve::{Context, MAX_CONTEXTS, Place, Reply, Request, mask};
use crate::rank::{Question, best_lines};
use crate::report::{Result, within};
use crate::text::tokens;

const DEFAULT_CONTEXTS: usize = 4;
/// A pointer costs a tenth of a context, and often saves a second search.
const POINTERS: usize = 5;
const POINTER_TOKENS: usize = 20;
/// A context that scores under this part of the best is seldom the answer, so an excerpt is enough to judge it by.
const CONTENDER: f32 = 0.95;
const EXCERPT_TOKENS: usize = 120;
/// For a context's fence, and for what its heading gains when it is an excerpt.
const FRAME_TOKENS: usize = 24;
/// The rest are counted.
const MAX_COPIES: usize = 20;

pub const TOOL: Tool = Tool {
    name: "retrieve",
    description: "Find the code, docs and issues that answer a question, best first, with their text. Use it first: for \
        how something works, or the cause of an error (pass the whole trace or issue). Name \
        `repos` when you know them; without, it searches all of GitHub.",
    schema: || {
        let fields = schema::of::<Request>(&["query", "repos", "sources", "paths", "languages", "top_n"]);
        let description = "Give this many in full; otherwise weaker hits are excerpts";
        schema::amended(fields, "top_n", json!({"description": description}))
    },
    default_tokens: 2500,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let mut request = call.request::<Request>()?;
    let (query, in_full) = (request.job.query.clone(), request.job.top_n);
    let top_n = within("`top_n`", in_full.unwrap_or(DEFAULT_CONTEXTS), 1..=MAX_CONTEXTS)?;
    request.job.top_n = Some((top_n + POINTERS).min(MAX_CONTEXTS));
    call.run(request, move |page, reply| Ok(write(page, &query, in_full, &reply))).await
}

fn write(mut page: Page, query: &str, in_full: Option<usize>, reply: &Reply) -> String {
    page.gaps(reply.parts());
    reply.snapshots().for_each(|searched| page.left_out(&searched.repo, &searched.left_out));
    let Some(best) = reply.contexts.first() else {
        return page.close(if reply.report.is_complete() {
            "nothing matched; try other words or fewer filters, or grep for an exact name"
        } else {
            "nothing was found, but not everything was searched"
        });
    };
    let (question, mut listing) = (Question::new(&mask(query)), Listing { reply, shown: Vec::new() });
    let wanted = in_full.unwrap_or(DEFAULT_CONTEXTS).min(reply.contexts.len());
    for context in &reply.contexts[..wanted] {
        let is_contender = in_full.is_some() || context.score >= best.score * CONTENDER;
        let frame = tokens::count(&listing.framed(context, &heading(context, None))) + FRAME_TOKENS;
        let room = page.left().saturating_sub(frame).min(if is_contender { usize::MAX } else { EXCERPT_TOKENS });
        // One that must be cut anyway leaves room to tell of the others.
        let room = if is_contender && context.tokens > room && reply.contexts.len() > 1 { room * 2 / 3 } else { room };
        let is_worth_it = room >= context.tokens.min(POINTER_TOKENS);
        let Some(part) = is_worth_it.then(|| context.clone().within(&question, room)).flatten() else { break };
        let entry = format!("{}\n{}", heading(context, Some(&part)), fenced(&part.text));
        if !listing.offer(&mut page, "", context, &entry) {
            break;
        }
    }
    let shown = listing.shown.len();
    for (index, context) in reply.contexts[shown..].iter().enumerate() {
        let lead = if index == 0 { "[next best; read_file or issue shows them]\n" } else { "" };
        if !listing.offer(&mut page, lead, context, &pointer(&question, context)) {
            break;
        }
    }
    match wanted - shown {
        0 => page.finish(),
        more => page.close(&format!("{more} of {wanted} contexts did not fit; raise max_tokens for their text")),
    }
}

/// Keeps each piece of code under a line with its own repository and commit.
struct Listing<'a> {
    reply: &'a Reply,
    shown: Vec<&'a Context>,
}

impl<'a> Listing<'a> {
    fn offer(&mut self, page: &mut Page, lead: &str, context: &'a Context, entry: &str) -> bool {
        let fits = page.offer(&format!("{lead}{}", self.framed(context, entry)));
        self.shown.extend(fits.then_some(context));
        fits
    }

    /// With its commit before it, unless it is already under that, and its copies after it.
    fn framed(&self, context: &Context, entry: &str) -> String {
        let Some(place) = context.place() else { return entry.into() };
        let is_here = |other: &Place| (&other.repo, &other.commit) == (&place.repo, &place.commit);
        let mut before = self.shown.iter().rev().filter_map(|shown| shown.place()).peekable();
        let header = before.peek().is_none_or(|last| !is_here(last)).then(|| {
            // The form of its links is given once.
            let url = place.url.as_deref().filter(|_| !before.any(is_here));
            one_line(&format!("# {}{}", origin(&place.repo, place.commit.as_deref(), url), self.asked(place)))
        });
        let (copies, more) = context.copies().split_at(context.copies().len().min(MAX_COPIES));
        let copy = |it: &Place| {
            format!("{}{} {}:{}", pinned(&it.repo, it.commit.as_deref()), self.asked(it), it.path, it.start_line)
        };
        let more = (!more.is_empty()).then(|| format!("{} more places", more.len()));
        let copies: Vec<_> = copies.iter().map(copy).chain(more).collect();
        let copies = (!copies.is_empty()).then(|| one_line(&format!("[also in {}]", copies.join("; "))));
        header.into_iter().chain([entry.into()]).chain(copies).collect::<Vec<_>>().join("\n")
    }

    fn asked(&self, place: &Place) -> String {
        self.reply.asked_refs(place).map(|refs| format!(" (ref {refs})")).unwrap_or_default()
    }
}

/// `part` is what is shown of it.
fn heading(context: &Context, part: Option<&Context>) -> String {
    let excerpt = part.filter(|part| part.text != context.text).map(|part| match part.place().zip(part.end_line()) {
        Some((place, end)) => format!(", excerpt {}-{end}", place.start_line),
        None => ", excerpt".into(),
    });
    let signals: String = context.signals.iter().map(|(name, value)| format!(", {name} {value:.2}")).collect();
    let (excerpt, marks) = (excerpt.unwrap_or_default(), marks(context.is_redacted(), context.lossy));
    let state = context.state().map(|state| format!("{}, ", state.word())).unwrap_or_default();
    format!("## {} ({state}score {:.2}{signals}{excerpt}){marks}", name(context), context.score)
}

fn pointer(question: &Question, context: &Context) -> String {
    let best = context.place().and_then(|_| best_lines(question, &context.text, POINTER_TOKENS));
    let words = best.iter().flat_map(|(_, part)| part.split_whitespace());
    format!("- {}{}", name(context), words.flat_map(|word| [" ", word]).collect::<String>())
}

fn name(context: &Context) -> String {
    one_line(&match context.place() {
        Some(Place { cell: Some(cell), .. }) => format!("{} of cell {cell}", context.name()),
        Some(_) => context.name(),
        None => format!("{} {}", context.url().unwrap_or_default(), context.name()),
    })
}
