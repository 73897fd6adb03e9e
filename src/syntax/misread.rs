//! Where a grammar failed. Valid code does that too: no grammar knows all of its language.

use std::ops::Range;

use tree_sitter::Tree;

use super::definitions::Definition;

/// The bytes of each error, in order and merged where they overlap.
pub fn errors(tree: &Tree) -> Vec<Range<usize>> {
    let (mut errors, mut unvisited) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = unvisited.pop() {
        if node.is_error() || node.is_missing() {
            errors.push(node.byte_range());
        } else if node.has_error() {
            for child in node.children(&mut node.walk()) {
                // A block that was never closed has taken in all that follows it.
                let is_unclosed = child.is_missing() && matches!(child.kind(), "}" | "end" | "fi" | "done");
                if is_unclosed { errors.push(node.byte_range()) } else { unvisited.push(child) }
            }
        }
    }
    errors.sort_by_key(|error| error.start);
    errors.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = if overlaps { last.end.max(next.end) } else { last.end };
        overlaps
    });
    errors
}

/// Whether the parser found its way again on one line of the definition's signature, or inside a function.
pub fn is_confined_to(definition: &Definition, error: &Range<usize>, [first_line, last_line]: [u32; 2]) -> bool {
    let is_in_head = definition.head.start as usize <= error.start && error.end <= definition.head.end as usize;
    (is_in_head && first_line == last_line) || (definition.kind.is_callable() && last_line < definition.end_line)
}
