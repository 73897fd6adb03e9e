use proptest::prelude::*;

use super::*;
use crate::syntax::any_text::{ENDINGS, code, seeded};

fn chunked(path: &str, text: &str) -> Chunked {
    chunk(path, text, &Structure::of(path, text, true), true)
}

/// Each chunk as `first-last names`.
fn summary(path: &str, text: &str) -> Vec<String> {
    let Chunked { units, chunks, .. } = chunked(path, text);
    let line = |Chunk { span, defines, .. }| {
        let names: Vec<_> = units[defines].iter().map(|unit: &Unit| unit.name.as_str()).collect();
        format!("{}-{} {}", span.start_line, span.end_line, names.join(","))
    };
    chunks.into_iter().map(line).collect()
}

#[test]
fn a_large_class_is_cut_between_its_methods_which_keep_their_comments() {
    let body = "        total = total + weigh(parcel, scale)\n".repeat(20);
    let text = format!("class Post:\n    def a(self):\n{body}\n    # Why.\n    def b(self):\n{body}");
    assert_eq!(summary("post.py", &text), ["1-22 Post,a", "24-45 b"]);
}

#[test]
fn a_language_with_no_grammar_is_cut_at_its_keywords() {
    let body = "    total = total + weigh(parcel, scale)\n".repeat(15);
    let text = format!("fn a() {{\n{body}}}\n// Why.\npub fn b() {{\n{body}}}\n");
    assert_eq!(summary("post.zig", &text), ["1-17 a", "18-35 b"]);
}

#[test]
fn prose_is_cut_at_headings_but_not_inside_fences() {
    let words = "word ".repeat(40);
    let markdown = format!("# Top\n\n## One\n{words}\n```sh\n# comment\n```\n\n## Two\n{words}\n");
    assert_eq!(summary("a.md", &markdown), ["1-7 Top,One", "9-10 Two"]);
    assert_eq!(summary("a.rst", &format!("One\n===\n{words}\n\nTwo\n===\n{words}\n")), ["1-3 One", "5-7 Two"]);
}

#[test]
fn a_notebook_gives_its_cells_and_no_outputs() {
    let notebook = serde_json::json!({"cells": [
        {"cell_type": "markdown", "source": format!("![a](data:image/png;base64,{})", "A".repeat(500))},
        {"cell_type": "code", "source": ["def draw():\n", "    pass"], "outputs": [{"data": "picture"}]},
    ]});
    let Chunked { cells, chunks, .. } = chunked("plot.ipynb", &notebook.to_string());
    let cells = cells.unwrap();
    let found: Vec<_> = chunks.iter().map(|it| (it.span.cell, &cells[it.span.bytes()])).collect();
    assert_eq!(found, [(Some(1), "![a](data:image/png;base64,)"), (Some(2), "def draw():\n    pass")]);
}

#[test]
fn front_matter_is_no_heading_and_endless_nesting_hides_no_text() {
    assert_eq!(summary("a.md", "---\ntitle: A\n---\n# One\n"), ["1-4 One"]);
    assert_eq!(summary("a.md", &format!("# One\n{}a\n", "1. > ".repeat(100))), ["1-2 "]);
}

#[test]
fn a_line_opens_one_section() {
    assert_eq!(chunked("a.md", &"# a\r".repeat(100_000)).units.len(), 1);
}

#[test]
fn a_notebook_too_dense_to_read_is_plain_text() {
    let dense = format!(r#"{{"cells": [], "metadata": [{}0]}}"#, r#"{"":0},"#.repeat(30_000));
    let Chunked { cells, chunks, .. } = chunked("a.ipynb", &dense);
    assert!(cells.is_none() && chunks.len() > 100);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn chunks_cover_the_file_and_cite_their_true_lines(text in code(60), ending in ENDINGS) {
        let lines: Vec<_> = text.split('\n').collect();
        let mut covered = 0;
        for Chunk { span, .. } in chunked(&format!("a.{ending}"), &text).chunks {
            let (own, cited) = (&text[span.bytes()], lines[span.start_line as usize - 1..span.end_line as usize].join("\n"));
            prop_assert!(text[covered..span.bytes().start].trim().is_empty() && own.len() <= MAX_BYTES);
            prop_assert_eq!(text[..span.bytes().start].matches('\n').count() + 1, span.start_line as usize);
            if span.is_partial {
                prop_assert!(span.start_line == span.end_line && cited.len() > MAX_BYTES && cited.contains(own));
            } else {
                prop_assert_eq!(own, cited);
            }
            covered = span.bytes().end;
        }
        prop_assert!(text[covered..].trim().is_empty());
    }
}
