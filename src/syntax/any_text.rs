//! Seeded input for the property tests. `PROPTEST_CASES` makes them run longer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// One for each grammar, and for each other way to read a file.
pub const ENDINGS: &str =
    "rs|py|js|ts|go|java|c|cpp|cs|rb|php|kt|swift|scala|dart|ex|sh|sql|tf|proto|vue|lua|md|rst|ipynb|json";

const FRAGMENTS: &str = "\n|\n\n|\r\n|\r|    |{|}|(|)|/*|*/|// a\n|# T\n|===\n|```\n|\"|'|é|请求|\u{feff}|:|;|=|,|\\|end\n|class A \
    |def f():\n|fn f() {\n|function f() {|func f() {\n|int f() {|def f do\n|@a\n|x = 1;|module M\n|import a|use a::|#define A \
    |API |<?php |<script>|</script>|create table t|@@ -1,2 +1 @@\n|@@ -0,0 +1 @@|\n+|\n-|\n ";
const MARKS: &str = r#"[\n \t\r"'@#:;,.\-_/\\\[\]{}()<>=$&*!~é\u{feff}09]{0,2}"#;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Fragments of many languages and of patches, among random characters and long repeats.
pub fn code(max_fragments: usize) -> impl Strategy<Value = String> {
    let fragment = prop_oneof![
        12 => select(Vec::from_iter(FRAGMENTS.split('|'))).prop_map(String::from),
        2 => ".{0,20}",
        1 => ("[a-zé ]{1,9}\n?", 1..600_usize).prop_map(|(piece, times)| piece.repeat(times)),
    ];
    prop::collection::vec(fragment, 0..max_fragments).prop_map(|fragments| fragments.concat())
}

/// With a few short pieces repeated, or replaced by punctuation.
pub fn damaged(text: String) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..6_usize, prop_oneof![2 => Just(0), 1 => 0..30_usize], MARKS);
    prop::collection::vec(edit, 1..4).prop_map(move |edits| {
        edits.into_iter().fold(text.clone(), |text, (place, length, times, marks)| {
            let (before, rest) = text.split_at(text.floor_char_boundary(place.index(text.len() + 1)));
            let (piece, after) = rest.split_at(rest.floor_char_boundary(length));
            [before, &piece.repeat(times), &marks, after].concat()
        })
    })
}
