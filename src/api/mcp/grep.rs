//! The `grep` tool: matches grouped by file.

use serde_json::{Value, json};

use super::page::{Page, marks, one_line, origin};
use super::tools::{Call, Tool};
use crate::error::Result;
use crate::read::grep::{Match, Reply, Request, grep};

const DEFAULT_MATCHES: usize = 50;

pub const TOOL: Tool = Tool {
    name: "grep",
    description: "List every line in one repository that holds an exact string or matches a regex. Use it for all uses \
        of a name, or to show that there are none. For a question, or the most relevant places, use retrieve.",
    fields,
    required: &["repo", "pattern"],
    default_tokens: 2000,
    run: |call| Box::pin(run(call)),
};

fn fields() -> Value {
    json!({
        "repo": {"type": "string", "description": "owner/name, owner/name@ref or a GitHub link"},
        "pattern": {"type": "string", "description": "Literal unless regex is true"},
        "regex": {"type": "boolean"},
        "ignore_case": {"type": "boolean"},
        "paths": {"type": "array", "items": {"type": "string"}, "description": "Globs such as src/**, *.py or !tests"},
        "context_lines": {"type": "integer", "maximum": 20},
        "cursor": {"type": "string"},
    })
}

async fn run(mut call: Call<'_>) -> Result<String> {
    let mut request: Request = call.arguments.request()?;
    request.limit.get_or_insert(DEFAULT_MATCHES);
    // Only the job can make a cursor, so a page that is too long is asked for again, as far as it fitted.
    loop {
        let reply = grep(call.services, call.job, request.clone()).await?;
        let advice = advice_for_none(&request);
        match call.write(move |page| write(page, &reply, advice)).await? {
            Ok(text) => return Ok(text),
            Err(fitted) => request.limit = Some(fitted),
        }
    }
}

fn advice_for_none(request: &Request) -> &'static str {
    if !request.regex && request.pattern.contains(['|', '\\', '*', '^', '$']) {
        "no line matches; the pattern was read literally, so set regex to true if it is one"
    } else {
        "no line matches; try ignore_case, a shorter pattern or fewer paths"
    }
}

/// Fails with the number of matches that fit, which is fewer than all and at least one.
fn write(mut page: Page, reply: &Reply, advice_for_none: &str) -> Result<String, usize> {
    let link = reply.matches.first().and_then(|found| found.url.as_deref());
    page.line(&format!("# {}: {} matching lines", origin(&reply.repo, reply.commit.as_deref(), link), reply.total));
    page.gap("search", &reply.report);
    page.left_out(&reply.repo, &reply.left_out);
    let blocks = reply.matches.iter().enumerate().map(|(index, found)| {
        block(index.checked_sub(1).map(|before| &reply.matches[before]), found, reply.matches.get(index + 1))
    });
    let fitted = page.fill(blocks);
    if fitted < reply.matches.len() {
        return Err(fitted);
    }
    Ok(match &reply.next_cursor {
        Some(cursor) => {
            page.close(&format!("{fitted} shown; narrow with paths, or call again with cursor \"{cursor}\""))
        }
        None if reply.total == 0 => page.close(advice_for_none),
        None => page.finish(),
    })
}

/// As `grep` prints it: `:` after a match's number and `-` after its neighbours', each line once.
fn block(previous: Option<&Match>, found: &Match, next: Option<&Match>) -> String {
    let [previous, next] = [previous, next].map(|other| other.filter(|other| other.path == found.path));
    let printed = previous.map_or(0, |previous| previous.line + previous.after.len() as u32);
    let has_neighbours = !found.before.is_empty() || !found.after.is_empty();
    let first = found.line - found.before.len() as u32;
    let texts = found.before.iter().chain([&found.text]).chain(&found.after);
    let lines = (first..).zip(texts).filter_map(|(number, text)| {
        // Indentation means something only beside other lines.
        let text = if has_neighbours { text.trim_end() } else { text.trim() };
        if number == found.line {
            return Some(format!("{number}:{text}{}", marks(found.redacted, found.lossy)));
        }
        let is_new = number > found.line || number > printed;
        (is_new && next.is_none_or(|next| number < next.line)).then(|| format!("{number}-{text}"))
    });
    let heading = previous.is_none().then(|| format!("## {}", one_line(&found.path)));
    heading.into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}
