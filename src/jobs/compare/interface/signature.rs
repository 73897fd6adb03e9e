//! Shows signatures in few words.

use std::collections::{BTreeSet, HashSet};

use super::side::Public;
use crate::text::terms;

/// A longer signature is shown in part.
const SHORT_BYTES: usize = 100;
const MAX_BRIEF_BYTES: usize = 160;

/// Apart from what a formatter changes, such as the order of modifiers.
pub fn is_same(old: &str, new: &str) -> bool {
    let plain = |text: &str| text.replace(' ', "").replace('\'', "\"").replace(",]", "]").replace(",>", ">");
    let [old, new] = [old, new].map(|text| {
        let (lead, rest) = text.split_at(text.find(['(', '<', ':', '=']).unwrap_or(text.len()));
        (BTreeSet::from_iter(lead.split_whitespace()), plain(rest))
    });
    old == new
}

pub fn brief(signature: &str) -> String {
    let end = signature.floor_char_boundary(MAX_BRIEF_BYTES);
    if end < signature.len() { format!("{}…", &signature[..end]) } else { signature.into() }
}

/// Both signatures, long ones without the parameters that they share; and whether parameters came, went or were renamed.
pub fn contrast(old: &Public, new: &Public) -> ([String; 2], bool) {
    let whole = [old, new].map(|it| it.signature.clone());
    let [Some(old), Some(new)] = [old, new].map(split) else { return (whole, false) };
    let [before, after] =
        [&old.1, &new.1].map(|all| Vec::from_iter(all.iter().map(|it| terms::words(it).next().map(|it| it.1))));
    let short = [(&old, &new.1), (&new, &old.1)].map(|((start, own, end), others)| {
        let others: HashSet<_> = others.iter().collect();
        let mut shown = Vec::from_iter(own.iter().map(|it| if others.contains(it) { "…" } else { it }));
        shown.dedup();
        format!("{start}{}{end}", shown.join(", "))
    });
    // If only their order differs, nothing can be left out.
    let is_whole = whole.iter().all(|it| it.len() <= SHORT_BYTES) || short[0] == short[1];
    (if is_whole { whole } else { short }, before != after)
}

/// What stands before the parameters, each of them, and what stands after.
fn split(public: &Public) -> Option<(&str, Vec<&str>, &str)> {
    let text = &*public.signature;
    let name = terms::words(text).find(|(_, word)| *word == public.own_name()).map_or(0, |(at, _)| at);
    let open = name + text[name..].find('(')? + 1;
    let (mut parameters, mut start, mut depth) = (Vec::new(), open, 0_usize);
    for (at, mark) in text[open..].char_indices().map(|(at, mark)| (open + at, mark)) {
        match mark {
            ')' | ',' if depth == 0 => {
                parameters.extend(Some(text[start..at].trim()).filter(|it| !it.is_empty()));
                start = at + 1;
                if mark == ')' {
                    return Some((&text[..open], parameters, &text[at..]));
                }
            }
            '(' | '[' | '{' | '<' => depth += 1,
            '>' if text[..at].ends_with(['-', '=']) => {}
            ')' | ']' | '}' | '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
