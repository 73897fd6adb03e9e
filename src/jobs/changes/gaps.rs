//! Many files can miss the same thing, and a page has room to say it once.

use crate::report::Gap;

const MAX_NAMED: usize = 3;
/// Causes can quote a file's name, and so differ for each. Further ones are counted with the last.
const MAX_CAUSES_OF_A_REASON: usize = 3;

/// From the gaps of files or of sections, one for each cause, which starts with their names.
pub fn merged<'a>(gaps: impl IntoIterator<Item = (&'a str, Gap)>) -> Vec<Gap> {
    group(gaps, MAX_CAUSES_OF_A_REASON, MAX_NAMED)
}

/// The same, with every cause and every name.
pub fn merged_in_full<'a>(gaps: impl IntoIterator<Item = (&'a str, Gap)>) -> Vec<Gap> {
    group(gaps, usize::MAX, usize::MAX)
}

fn group<'a>(gaps: impl IntoIterator<Item = (&'a str, Gap)>, max_causes: usize, max_named: usize) -> Vec<Gap> {
    let mut groups = Vec::<(Gap, Vec<&str>)>::new();
    for (name, gap) in gaps {
        let alike = groups.iter_mut().filter(|(known, _)| known.reason == gap.reason);
        match alike.enumerate().find(|(nth, (known, _))| known.detail == gap.detail || nth + 1 == max_causes) {
            Some((_, (_, names))) => names.push(name),
            None => groups.push((gap, vec![name])),
        }
    }
    let describe = |(gap, names): (Gap, Vec<&str>)| {
        let named = Vec::from_iter(names.iter().take(max_named).map(|name| format!("`{name:.150}`"))).join(", ");
        let more = names.len().saturating_sub(max_named);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let detail = format!("{named}{more}: {}", gap.detail);
        gap.reworded(detail)
    };
    groups.into_iter().map(describe).collect()
}
