//! The `read_file` tool: numbered lines, one definition by its name, or the outline of a file too long to show.

use serde_json::json;

use super::call::ToolCall;
use super::page::{Page, marks, one_line, origin};
use super::schema;
use super::tools::Tool;
use crate::jobs::read::file::{File, Kind, Reply, Request};
use crate::report::{Error, Result};
use crate::syntax::navigate::{Symbol, outlined};
use crate::syntax::{Definition, Structure};

pub const TOOL: Tool = Tool {
    name: "read_file",
    description: "Read a file, a range of its lines, or one function or class by `symbol`. A source file that is too \
        long gives its outline with line ranges. Give `repo` and `path`, or a GitHub `url`.",
    schema: || {
        let symbol = json!({"type": "string", "description": "A name defined in the file, such as pay or Cart.pay"});
        schema::amended(schema::of::<Request>(&["repo", "path", "url", "start_line", "end_line"]), "symbol", symbol)
    },
    default_tokens: 4000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let (symbol, mut request) = (call.take::<String>("symbol")?, call.request::<Request>()?);
    let has_range = request.job.start_line.or(request.job.end_line).is_some();
    if has_range && symbol.is_some() {
        return Err(Error::invalid("give either `symbol` or a range of lines"));
    }
    if symbol.is_some() {
        // The whole file is searched, whichever lines its link marks.
        (request.job.start_line, request.job.end_line) = (Some(1), Some(u32::MAX));
    }
    let symbol = symbol.map(|typed| Symbol::parse("`symbol`", &typed)).transpose()?;
    call.run(request, move |page, reply| write(page, &reply, symbol.as_ref(), has_range)).await
}

fn write(mut page: Page, reply: &Reply, symbol: Option<&Symbol>, has_range: bool) -> Result<String> {
    let Reply { file, path, .. } = reply;
    page.line(&format!("# {}", origin(&reply.repo, reply.commit.as_deref(), reply.url.as_deref())));
    page.gap("read", &reply.report);
    let (Some(text), Some(first), Some(total)) = (&file.content, file.start_line, file.total_lines) else {
        return Ok(page.close(&one_line(&format!("{path} {}", why_no_text(file)))));
    };
    page.line(&format!("## {} ({total} lines){}", one_line(path), marks(file.redacted, file.lossy)));
    let mut lines: Vec<_> = (first..).zip(text.lines()).collect();
    let is_whole = !has_range && lines.len() == total as usize;
    if let Some(symbol) = symbol {
        let structure = Structure::of(path, text, true);
        let found = symbol.in_file(path, &structure);
        if found.is_empty() {
            return Err(symbol.missing_in(path, &structure));
        }
        if let Some(doubt) = found.iter().find_map(|it| structure.doubt(it.start_line..=it.end_line)) {
            page.remark(&doubt.detail);
        }
        let is_inside = |line| found.iter().any(|it| (it.comment_line..=it.end_line).contains(&line));
        lines.retain(|(number, _)| is_inside(*number));
    }

    let blank = page.clone();
    let fitted = page.fill(lines.iter().map(|(number, line)| format!("{number} {line}")));
    let (Some((next, _)), Some((last, _))) = (lines.get(fitted), lines.last()) else { return Ok(page.finish()) };
    let structure = (is_whole && symbol.is_none()).then(|| Structure::parsed(path, text, &|| false)).flatten();
    let mut outline = Vec::from_iter(structure.iter().flat_map(outlined));
    outline.sort_by_key(|it| it.start_line);
    Ok(if outline.is_empty() {
        page.close(&format!("cut at max_tokens: call again with start_line {next} and end_line {last}"))
    } else {
        write_outline(blank, &outline)
    })
}

/// The top of a long source file is mostly imports. Its outline lets the next call be exact.
fn write_outline(mut page: Page, all: &[&Definition]) -> String {
    let advice = "too long to show, so this is its outline: call again with symbol, or start_line and end_line";
    let line = |it: &&Definition| {
        format!("{}{}-{} {}", " ".repeat(it.depth as usize), it.start_line, it.end_line, one_line(&it.name))
    };
    if page.offer(&all.iter().map(line).collect::<Vec<_>>().join("\n")) {
        return page.close(advice);
    }
    let shown = page.fill(all.iter().filter(|it| it.depth == 0).map(line));
    page.close(&format!("{advice}; {} more definitions did not fit", all.len() - shown))
}

fn why_no_text(file: &File) -> String {
    let (size, target) = (file.size.unwrap_or_default(), file.target.as_deref().unwrap_or("an unknown commit"));
    match file.kind {
        Kind::Text => "is empty".into(),
        Kind::Binary => format!("is binary, {size} bytes"),
        Kind::Symlink => format!("is a symlink to {target}"),
        Kind::Submodule => format!("is a submodule at {target}; .gitmodules names its repository"),
        Kind::Lfs => format!("is {size} bytes kept in Git LFS, which Sluice does not read"),
        Kind::Directory => "is a folder; use list_tree".into(),
        Kind::TooLarge => format!("is {size} bytes, over the service's limit for one file"),
        Kind::Withheld => "is withheld, because such files hold secrets".into(),
    }
}
