//! The `list_tree` tool: one line for each folder, shallowest first, so that a cut loses only depth.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::page::{one_line, pinned};
use super::tools::{Call, Tool};
use crate::error::Result;
use crate::read::tree::{Entry, Kind, Request, tree};

const DEFAULT_DEPTH: usize = 2;
const NAMES_A_LINE: usize = 25;

pub const TOOL: Tool = Tool {
    name: "list_tree",
    description: "List a repository's folders and files. Use it to learn a layout; to find code, retrieve is quicker.",
    fields,
    required: &["repo"],
    default_tokens: 1500,
    run: |call| Box::pin(run(call)),
};

fn fields() -> Value {
    json!({
        "repo": {"type": "string", "description": "owner/name, owner/name@ref or a GitHub link"},
        "path": {"type": "string", "description": "A folder; the root by default"},
        "depth": {"type": "integer", "default": DEFAULT_DEPTH},
        "cursor": {"type": "string"},
    })
}

async fn run(mut call: Call<'_>) -> Result<String> {
    let cursor = call.arguments.take_cursor()?;
    let mut request: Request = call.arguments.request()?;
    request.depth.get_or_insert(DEFAULT_DEPTH);
    let reply = tree(call.services, call.job, request).await?;
    call.write(move |mut page| {
        page.line(&format!("# {}: {} entries", pinned(&reply.repo, reply.commit.as_deref()), reply.entries.len()));
        page.gap("listing", &reply.report);
        page.paged(&lines(&reply.entries), cursor, ", or list one path")
    })
    .await
}

fn lines(entries: &[Entry]) -> Vec<String> {
    let mut folders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        let (folder, name) = entry.path.rsplit_once('/').unwrap_or((".", &entry.path));
        let mark = match entry.kind {
            Kind::File => "",
            Kind::Directory => "/",
            Kind::Symlink => " (symlink)",
            Kind::Submodule => " (submodule)",
        };
        folders.entry((entry.path.matches('/').count(), folder)).or_default().push(format!("{name}{mark}"));
    }
    let lines = folders.iter().flat_map(|((_, folder), names)| {
        names.chunks(NAMES_A_LINE).map(move |names| one_line(&format!("{folder}/: {}", names.join(", "))))
    });
    lines.collect()
}
