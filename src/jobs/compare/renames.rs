//! Finds the removed and added files that are one file under two names: the same blob, or half of its lines at least.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::trees::{Pair, Trees, go_on};
use crate::jobs::memo::Stop;
use crate::report::Result;

/// A line that more removed files have, such as `}`, tells none of them from the others.
const MAX_FILES_OF_A_LINE: usize = 50;
/// Of removed files, in memory together. Further files are matched only by their blobs.
const MAX_LINES: usize = 2_000_000;

/// Gives the same changes in path order, with each rename as one.
pub fn join(trees: &Trees, pairs: Vec<Pair>, stop: Stop) -> Result<Vec<Pair>> {
    let lacking = |side: usize| Vec::from_iter((0..pairs.len()).filter(|at| pairs[*at].sides[side].is_none()));
    let (added, removed) = (lacking(0), lacking(1));
    let mut candidates = Vec::new();
    if !added.is_empty() && !removed.is_empty() {
        let mut owners = HashMap::<u64, Vec<usize>>::new();
        let (mut sizes, mut count) = (HashMap::new(), 0);
        for &old in &removed {
            go_on(stop)?;
            let parts = parts(trees, &pairs[old], 0, count < MAX_LINES)?;
            count += parts.len();
            sizes.insert(old, parts.values().sum::<usize>());
            parts.into_keys().for_each(|part| owners.entry(part).or_default().push(old));
        }
        for &new in &added {
            go_on(stop)?;
            let (parts, mut shared) = (parts(trees, &pairs[new], 1, true)?, HashMap::<usize, usize>::new());
            for (part, weight) in &parts {
                let owners = owners.get(part).filter(|owners| owners.len() <= MAX_FILES_OF_A_LINE);
                owners.into_iter().flatten().for_each(|old| *shared.entry(*old).or_default() += weight);
            }
            let size: usize = parts.values().sum();
            for (old, shared) in shared {
                let is_same = blob(&pairs[old], 0) == blob(&pairs[new], 1);
                let percent = if is_same { 101 } else { 100 * shared / size.max(sizes[&old]) };
                let is_called_alike = name(&pairs[old]) == name(&pairs[new]);
                candidates.extend((percent >= 50).then_some((Reverse((percent, is_called_alike)), old, new)));
            }
        }
    }
    candidates.sort_unstable();
    let (mut pairs, mut renamed) = (Vec::from_iter(pairs.into_iter().map(Some)), Vec::new());
    for (_, old, new) in candidates {
        if let (Some(from), Some(to)) = (&pairs[old], &pairs[new]) {
            renamed.push(Pair::new([from.paths()[0], to.paths()[1]], [from.sides[0].clone(), to.sides[1].clone()]));
            (pairs[old], pairs[new]) = (None, None);
        }
    }
    renamed.extend(pairs.into_iter().flatten());
    renamed.sort_by(|a, b| a.listed.filename.cmp(&b.listed.filename));
    Ok(renamed)
}

/// The digests of a file's blob and of its lines, each with its weight. A link or an empty file has none.
fn parts(trees: &Trees, pair: &Pair, side: usize, with_lines: bool) -> Result<HashMap<u64, usize>> {
    let Some(blob) = blob(pair, side) else { return Ok(HashMap::new()) };
    let text = if with_lines { trees.text(pair, side)? } else { None };
    let lines =
        text.iter().flat_map(|text| text.lines()).filter(|line| !line.is_empty()).map(|line| (line, line.len()));
    Ok(lines.chain([(blob, 1)]).map(|(part, weight)| (FixedState::default().hash_one(part), weight)).collect())
}

fn blob(pair: &Pair, side: usize) -> Option<&str> {
    Some(&pair.sides[side].as_ref().filter(|blob| blob.is_file() && blob.size > 0)?.oid)
}

fn name(pair: &Pair) -> Option<&str> {
    pair.listed.filename.rsplit('/').next()
}
