//! The `retrieve` tool: the best contexts in full, and the next best as one line each.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::page::{Page, fenced, marks, one_line, origin};
use super::tools::{Call, Tool};
use crate::error::Result;
use crate::fields::within;
use crate::rank::{Question, best_lines};
use crate::retrieve::{Context, Reply, Request, retrieve};
use crate::text::tokens;

const DEFAULT_CONTEXTS: usize = 4;
const MOST_CONTEXTS: usize = 50;
/// A pointer costs a tenth of a context, and often saves a second search.
const POINTERS: usize = 5;
const POINTER_CHARS: usize = 80;
/// For a context's fence.
const FENCE_TOKENS: usize = 8;

pub const TOOL: Tool = Tool {
    name: "retrieve",
    description: "Find the code, docs and issues that answer a question, best first, with their text. Use it first: for \
        how something works, where a symbol is defined, or the cause of an error (pass the whole stack trace). Name \
        `repos` when you know them; without, it searches all of GitHub.",
    fields,
    required: &["query"],
    default_tokens: 2500,
    uses_model: false,
    run: |call| Box::pin(run(call)),
};

fn fields() -> Value {
    json!({
        "query": {"type": "string", "description": "A question, a symbol, an error message or a stack trace"},
        "repos": {"type": "array", "items": {"type": "string"}, "description": "owner/name, owner/name@ref or a GitHub link"},
        "sources": {"type": "array", "items": {"type": "string", "enum": ["code", "issues", "repos", "web"]},
            "description": "code includes docs; repos finds libraries"},
        "paths": {"type": "array", "items": {"type": "string"}, "description": "Globs such as src/**, *.py or !tests"},
        "languages": {"type": "array", "items": {"type": "string"}},
        "top_n": {"type": "integer", "default": DEFAULT_CONTEXTS},
    })
}

async fn run(mut call: Call<'_>) -> Result<String> {
    call.arguments.accept_repo_as_repos();
    let request: Request = call.arguments.request()?;
    let top_n = within("`top_n`", request.top_n.unwrap_or(DEFAULT_CONTEXTS), 1..=MOST_CONTEXTS)?;
    let query = request.query.clone();
    let reply = retrieve(call.services, call.job, Request { top_n: Some(top_n + POINTERS), ..request }).await?;
    call.write(move |page| write(page, &Question::new(&query), top_n, &reply)).await
}

fn write(mut page: Page, question: &Question, top_n: usize, reply: &Reply) -> String {
    for (source, fared) in &reply.sources {
        page.gap(&source.to_string(), &fared.report);
        fared.snapshots.iter().for_each(|searched| page.left_out(&searched.repo, &searched.left_out));
    }
    if reply.contexts.is_empty() {
        return page.close(if reply.report.is_complete() {
            "nothing matched; try other words or fewer filters, or grep for an exact name"
        } else {
            "nothing was found, but not everything was searched"
        });
    }
    let mut headings = Headings::new(&reply.contexts);
    let wanted = top_n.min(reply.contexts.len());
    let shown = reply.contexts[..wanted].iter().take_while(|context| headings.offer(&mut page, context)).count();
    let shown =
        if shown == 0 { usize::from(headings.offer_part(&mut page, question, &reply.contexts[0])) } else { shown };

    let rest = &reply.contexts[shown..];
    if !rest.is_empty() && page.offer("\n[next best; read_file or issue shows them]") {
        let _listed = rest.iter().take_while(|context| page.offer(&headings.pointer(context))).count();
    }
    if shown < wanted {
        return page
            .close(&format!("{} of {wanted} contexts did not fit; raise max_tokens for their text", wanted - shown));
    }
    page.finish()
}

/// Names each repository's commit once, and names repositories again only if there are several.
struct Headings<'a> {
    introduced: HashSet<&'a str>,
    has_many_repos: bool,
}

impl<'a> Headings<'a> {
    fn new(contexts: &[Context]) -> Self {
        Self { introduced: HashSet::new(), has_many_repos: contexts.iter().any(|it| it.repo != contexts[0].repo) }
    }

    fn offer(&mut self, page: &mut Page, context: &'a Context) -> bool {
        page.offer(&format!(
            "{}\n{}",
            self.heading(context, context.start_line.zip(context.end_line)),
            fenced(&context.context)
        ))
    }

    /// The best lines of a context that is over the whole budget.
    fn offer_part(&mut self, page: &mut Page, question: &Question, context: &'a Context) -> bool {
        self.introduced.clear();
        let heading = self.heading(context, context.start_line.zip(context.end_line));
        let room = page.left().saturating_sub(2 * tokens::count(&heading) + FENCE_TOKENS);
        let Some((skipped, part)) = best_lines(question, &context.context, room) else { return false };
        let start = context.start_line.map(|start| format!(", from line {}", start as usize + skipped));
        page.offer(&format!("{heading}\n[only a part fits{}]\n{}", start.unwrap_or_default(), fenced(part)))
    }

    fn heading(&mut self, context: &'a Context, lines: Option<(u32, u32)>) -> String {
        let repo = context.repo.as_deref().filter(|repo| lines.is_some() && self.introduced.insert(repo));
        let introduction =
            repo.map(|repo| format!("# {}\n", origin(repo, context.commit.as_deref(), context.url.as_deref())));
        let signals: String = context.signals.iter().map(|(name, value)| format!(", {name} {value:.2}")).collect();
        let marks = marks(context.redacted, context.lossy);
        format!(
            "{}## {} (score {:.2}{signals}){marks}",
            introduction.unwrap_or_default(),
            self.place(context),
            context.score
        )
    }

    fn pointer(&self, context: &Context) -> String {
        let lines = || context.context.lines().map(str::trim).filter(|line| line.contains(char::is_alphabetic));
        // A comment or an attribute says less than the signature under it.
        let opening = lines().find(|line| line.starts_with(char::is_alphabetic)).or_else(|| lines().next());
        let opening = opening.filter(|_| context.start_line.is_some()).map(|line| format!(" {line:.POINTER_CHARS$}"));
        format!("- {}{}", self.place(context), opening.unwrap_or_default())
    }

    fn place(&self, context: &Context) -> String {
        let text = |field: &Option<String>| field.as_deref().map(one_line).unwrap_or_default();
        let Some((start, end)) = context.start_line.zip(context.end_line) else {
            return format!("{} {}", text(&context.url), text(&context.title));
        };
        let repo = if self.has_many_repos { text(&context.repo) + " " } else { String::new() };
        let cell = context.cell.map(|cell| format!(" of cell {cell}")).unwrap_or_default();
        format!("{repo}{}:{start}-{end}{cell}", text(&context.path))
    }
}
