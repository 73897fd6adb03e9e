//! The `list_tree` tool: one line for each folder, shallowest first, so that a cut loses only depth.

use std::collections::BTreeMap;

use serde_json::json;

use super::call::ToolCall;
use super::page::{one_line, pinned};
use super::schema;
use super::tools::Tool;
use crate::jobs::read::tree::{Kind, Request, TreeItem};
use crate::report::Result;

const DEFAULT_DEPTH: usize = 2;
const NAMES_A_LINE: usize = 25;

pub const TOOL: Tool = Tool {
    name: "list_tree",
    description: "List a repository's folders and files. To find code, use retrieve.",
    schema: || {
        let fields = schema::of::<Request>(&["repo", "path", "depth", "cursor"]);
        schema::amended(fields, "depth", json!({"default": DEFAULT_DEPTH}))
    },
    default_tokens: 1500,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let cursor = call.take_cursor()?;
    let mut request = call.request::<Request>()?;
    request.job.depth.get_or_insert(DEFAULT_DEPTH);
    call.run(request, move |mut page, reply| {
        page.line(&format!("# {}: {} entries", pinned(&reply.repo, reply.commit.as_deref()), reply.entries.len()));
        page.gap("listing", &reply.report);
        page.paged(&lines(&reply.entries), cursor, ", or list one path")
    })
    .await
}

fn lines(entries: &[TreeItem]) -> Vec<String> {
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
