//! Finds the chunks at a stack trace's frames, whatever folder the trace's machine kept the code in.

use super::Question;
use super::analysis::Field;
use super::corpus::Corpus;
use crate::report::Result;
use crate::text::forms::plain;
use crate::text::trace::Frame;

/// The chunks of the frames that are in this corpus, innermost first, each once.
pub fn locate(corpus: &impl Corpus, question: &Question) -> Result<Vec<u32>> {
    let mut found = Vec::new();
    for frame in &question.frames {
        found.extend(chunk_at(corpus, question, frame)?.filter(|chunk| !found.contains(chunk)));
    }
    Ok(found)
}

fn chunk_at(corpus: &impl Corpus, question: &Question, frame: &Frame) -> Result<Option<u32>> {
    let catalog = corpus.catalog();
    let function = frame.function.as_deref().map(str::to_lowercase);
    let chunks_with = |field| -> Result<Vec<u32>> {
        let postings = function.as_deref().map(|name| corpus.postings(field, name)).transpose()?;
        Ok(postings.into_iter().flatten().map(|posting| posting.chunk).collect())
    };
    let (defining, inside) = (chunks_with(Field::Symbol)?, chunks_with(Field::Within)?);
    let theirs: Vec<_> = folders(&frame.path).collect();
    let Some(stem) = theirs.first() else { return Ok(None) };

    let mut best = None;
    for file in catalog.files.iter().filter(|file| plain(&file.path).contains(stem)) {
        let shared =
            folders(&plain(&file.path)).zip(&theirs).take_while(|(ours, theirs)| is_same(ours, theirs)).count();
        if shared == 0 || language(&file.path) != language(&frame.path) {
            continue;
        }
        let at_line = file.chunks().find(|chunk| catalog.span(*chunk).end_line >= frame.line);
        let distance = |chunk: &u32| (catalog.span(*chunk).start_line.abs_diff(frame.line), *chunk);
        let named = defining.iter().copied().filter(|chunk| file.chunks().contains(chunk)).min_by_key(distance);
        let is_whole = shared == theirs.len() || shared == file.path.split('/').count();
        // Other packages have files of the same names, so their frames need more than a name in common.
        let is_ours = match (frame.is_runtime(), frame.is_dependency()) {
            // A Java frame spells its package, which its file's folders repeat.
            _ if frame.path.ends_with(".java") && function.is_some() => shared == theirs.len(),
            (true, _) => shared >= 3,
            (_, true) => {
                shared >= 3 || ((shared == 2 || is_whole) && named.is_some()) || (shared == 2 && !is_common(theirs[1]))
            }
            // Swift gives a module's name and the file's.
            _ if frame.path.ends_with(".swift") && theirs.len() == 2 => true,
            _ => shared >= 2 || is_whole || named.is_some(),
        };
        // The trace may come from another version, in which the function had other lines.
        let confirmed = at_line.filter(|chunk| defining.contains(chunk) || inside.contains(chunk));
        let is_near = question.is_near(&file.path);
        let fit = (
            shared,
            ending(&file.path) == ending(&frame.path),
            is_near,
            confirmed.is_some(),
            named.is_some(),
            at_line.is_some(),
            std::cmp::Reverse(file.path.len()),
        );
        if let Some(chunk) = confirmed.or(named).or(at_line).filter(|_| is_ours) {
            best = best.max(Some((fit, chunk)));
        }
    }
    Ok(best.map(|(_, chunk)| chunk))
}

/// The file's name without its ending, and then its folders from the inside out, without versions such as `@v1.2`.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    let path = ending(path).map_or(path, |ending| &path[..path.len() - ending.len() - 1]);
    path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(|name| {
        let is_version = |at: &usize| name[at + 1..].trim_start_matches('v').starts_with(char::is_numeric);
        let version = name.match_indices(['@', '-']).map(|(at, _)| at).find(is_version);
        &name[..version.filter(|_| name.contains('.')).unwrap_or(name.len())]
    })
}

/// A path that is written with no quotes is read from its last space on.
fn is_same(ours: &str, theirs: &str) -> bool {
    ours.strip_suffix(theirs).is_some_and(|front| front.is_empty() || front.ends_with(' '))
}

fn ending(path: &str) -> Option<&str> {
    Some(path.rsplit('/').next()?.rsplit_once('.')?.1)
}

/// JavaScript that ran may have been compiled from TypeScript.
fn language(path: &str) -> &str {
    match ending(path).unwrap_or_default() {
        "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => "js",
        ending => ending,
    }
}

fn is_common(folder: &str) -> bool {
    matches!(folder, "src" | "lib" | "dist" | "internal" | "core" | "utils")
}
