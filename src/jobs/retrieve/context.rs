//! A piece of text that bears on a question, and where it is from.

use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::Source;
use super::flat::{self, Flat, Place, Signals};
use crate::catalog::Origin;
use crate::github::ThreadState;
use crate::rank::{Hit, Question, best_lines};
use crate::text::{Masked, tokens};

const MAX_LABEL_BYTES: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Flat", into = "Flat")]
pub struct Context {
    pub text: Masked,
    pub kind: Kind,
    /// From 0 to 1. A caller's own with none has 1, so that no threshold drops it.
    pub score: f32,
    /// Counted by [`Context::within`].
    pub tokens: usize,
    pub lossy: bool,
    pub signals: Signals,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// Lines of a file, and the other places that have the same lines.
    Code { source: Source, place: Place, copies: Vec<Place> },
    /// A part of a thread, of a repository's README or of a web page.
    Passage { source: Source, title: Masked, url: String, repo: Option<String>, state: Option<ThreadState> },
    /// A caller's own, with whatever they said of it.
    Own(Box<Flat>),
}

impl Context {
    pub fn code(source: Source, origin: &Origin, hit: Hit) -> Self {
        Self::new(Kind::Code { source, place: Place::new(origin, &hit.path, &hit), copies: Vec::new() }, hit)
    }

    /// `url` is that of the post.
    pub fn in_thread(repo: &str, title: &Masked, state: ThreadState, url: String, hit: Hit) -> Self {
        let (title, repo) = (title.clone(), Some(repo.into()));
        Self::new(Kind::Passage { source: Source::Issues, title, url, repo, state: Some(state) }, hit)
    }

    pub fn new(kind: Kind, Hit { text, score, lossy, signals, .. }: Hit) -> Self {
        let signals = signals.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self { text, kind, score, tokens: 0, lossy, signals }
    }

    pub fn source(&self) -> Option<Source> {
        match &self.kind {
            Kind::Code { source, .. } | Kind::Passage { source, .. } => Some(*source),
            Kind::Own(given) => given.source,
        }
    }

    /// For code.
    pub fn place(&self) -> Option<&Place> {
        if let Kind::Code { place, .. } = &self.kind { Some(place) } else { None }
    }

    pub fn copies(&self) -> &[Place] {
        if let Kind::Code { copies, .. } = &self.kind { copies } else { &[] }
    }

    /// Where it was found, and its copies too.
    pub fn repos(&self) -> impl Iterator<Item = &String> {
        let of_passage = if let Kind::Passage { repo, .. } = &self.kind { repo.as_ref() } else { None };
        self.place().into_iter().chain(self.copies()).map(|place| &place.repo).chain(of_passage)
    }

    /// Notes other places of its text, each once.
    pub fn add_copies(&mut self, others: impl IntoIterator<Item = Place>) {
        let Kind::Code { place, copies, .. } = &mut self.kind else { return };
        for other in others {
            if other != *place && !copies.contains(&other) {
                copies.push(other);
            }
        }
    }

    /// Itself, and then itself as found at each of its copies.
    pub fn at_each_place(&self) -> impl Iterator<Item = Self> {
        let at_copy = |index: usize| {
            let mut moved = self.clone();
            if let Kind::Code { place, copies, .. } = &mut moved.kind {
                std::mem::swap(place, &mut copies[index]);
            }
            moved
        };
        [self.clone()].into_iter().chain((0..self.copies().len()).map(at_copy))
    }

    pub fn url(&self) -> Option<&str> {
        match &self.kind {
            Kind::Code { place, .. } => place.url.as_deref(),
            Kind::Passage { url, .. } => Some(url),
            Kind::Own(given) => given.url.as_deref(),
        }
    }

    pub fn path(&self) -> Option<&str> {
        match &self.kind {
            Kind::Code { place, .. } => Some(&place.path),
            Kind::Passage { .. } => None,
            Kind::Own(given) => given.path.as_deref(),
        }
    }

    /// For a thread.
    pub fn state(&self) -> Option<ThreadState> {
        if let Kind::Passage { state, .. } = self.kind { state } else { None }
    }

    pub fn is_redacted(&self) -> bool {
        self.text.is_redacted() || matches!(&self.kind, Kind::Passage { title, .. } if title.is_redacted())
    }

    /// For people: `path:first-last` for code, and otherwise its title.
    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Code { place, .. } => {
                format!("{}:{}-{}", place.path, place.start_line, last_line(place.start_line, &self.text))
            }
            Kind::Passage { title, .. } => title.to_string(),
            Kind::Own(given) => given.title.as_deref().unwrap_or_default().into(),
        }
    }

    /// For a model: where it is from, in one short line.
    pub fn label(&self) -> Masked {
        let parts = match &self.kind {
            Kind::Code { place, .. } => [Some(place.repo.as_str()), Some(place.path.as_str()), None],
            Kind::Passage { title, repo, state, .. } => {
                [repo.as_deref(), state.map(ThreadState::word), Some(title.as_str())]
            }
            Kind::Own(given) => [given.repo.as_deref(), given.path.as_deref(), given.title.as_deref()],
        };
        let label = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Masked::new(label.replace(char::is_control, " ")).truncated(MAX_LABEL_BYTES)
    }

    /// The whole if it fits, or else the lines that best answer the question, cited by their own numbers.
    pub fn within(mut self, question: &Question, max_tokens: usize) -> Option<Self> {
        self.tokens = tokens::count(&self.text);
        if self.tokens <= max_tokens {
            return Some(self);
        }
        let (skipped, text) = best_lines(question, &self.text, max_tokens)?;
        let cite = |start: &mut u32, url: &mut Option<String>| {
            *start = start.saturating_add(skipped as u32);
            let end = last_line(*start, &text);
            if let Some((file, _)) = url.as_ref().and_then(|url| url.rsplit_once("#L")) {
                *url = Some(format!("{file}#L{start}-L{end}"));
            }
            end
        };
        match &mut self.kind {
            Kind::Code { place, copies, .. } => {
                for place in copies.iter_mut().chain([place]) {
                    cite(&mut place.start_line, &mut place.url);
                }
            }
            Kind::Own(given) => given.end_line = given.start_line.as_mut().map(|start| cite(start, &mut given.url)),
            Kind::Passage { .. } => {}
        }
        Some(Self { tokens: tokens::count(&text), text, ..self })
    }

    /// For code.
    pub fn end_line(&self) -> Option<u32> {
        self.place().map(|place| last_line(place.start_line, &self.text))
    }
}

fn last_line(first: u32, text: &str) -> u32 {
    first.saturating_add(text.matches('\n').count() as u32)
}

impl From<Context> for Flat {
    fn from(context: Context) -> Self {
        let (redacted, end_line, score) = (context.is_redacted(), context.end_line(), Some(context.score));
        let of_kind = match context.kind {
            Kind::Code { source, place: Place { repo, commit, path, start_line, cell, url }, copies } => {
                let (source, repo, path, start_line) = (Some(source), Some(repo), Some(path), Some(start_line));
                Self { source, score, url, repo, commit, path, start_line, end_line, cell, copies, ..Self::default() }
            }
            Kind::Passage { source, title, url, repo, state } => {
                Self { source: Some(source), score, url: Some(url), title: Some(title), repo, state, ..Self::default() }
            }
            Kind::Own(given) => *given,
        };
        let Context { text, tokens, lossy, signals, .. } = context;
        Self { context: text, tokens, redacted, lossy, signals, ..of_kind }
    }
}

/// It is code or a passage if that loses nothing of what was given.
impl From<Flat> for Context {
    fn from(mut given: Flat) -> Self {
        // Masks that it came with are masks still.
        let restore = |text: Masked| if given.redacted { Masked::stored(&text, true) } else { text };
        let text = restore(std::mem::take(&mut given.context));
        given.title = given.title.take().map(restore);
        let (score, signals) = (given.score.unwrap_or(1.0), std::mem::take(&mut given.signals));
        let (tokens, lossy) = (given.tokens, given.lossy);
        let kind = retrieved_kind(&given, &text).unwrap_or_else(|| Kind::Own(Box::new(given)));
        Self { text, kind, score, tokens, lossy, signals }
    }
}

fn retrieved_kind(given: &Flat, text: &str) -> Option<Kind> {
    let Flat { url, title, repo, commit, path, start_line, end_line, cell, copies, .. } = given.clone();
    let (source, _) = given.source.zip(given.score).filter(|_| given.doc_id.is_none() && given.metadata.is_none())?;
    match (title, start_line) {
        (None, Some(start_line)) if given.state.is_none() && end_line == Some(last_line(start_line, text)) => {
            Some(Kind::Code {
                source,
                place: Place { repo: repo?, commit, path: path?, start_line, cell, url },
                copies,
            })
        }
        (Some(title), None) if commit.or(path).is_none() && end_line.or(cell).is_none() && copies.is_empty() => {
            Some(Kind::Passage { source, title, url: url?, repo, state: given.state })
        }
        _ => None,
    }
}

impl PartialSchema for Context {
    fn schema() -> RefOr<Schema> {
        flat::schema_of_retrieved()
    }
}

impl ToSchema for Context {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Flat::schemas(schemas);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_read_back_as_it_was_written() {
        let code = json!({"context": "a = [REDACTED]\nb", "url": "https://h/f#L3-L4", "source": "web", "repo": "o/n",
            "commit": "c", "path": "f", "start_line": 3, "end_line": 4, "score": 0.5, "tokens": 7, "redacted": true});
        let passage = json!({"context": "a", "url": "https://h", "source": "issues", "title": "T", "repo": null,
            "commit": null, "path": null, "start_line": null, "end_line": null, "score": 0.25, "tokens": 1});
        let mut own = code.clone();
        own["end_line"] = 90.into();
        let kinds = [code, passage, own].map(|written| {
            let context: Context = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(json!(context), written);
            context.kind
        });
        assert!(matches!(kinds, [Kind::Code { .. }, Kind::Passage { .. }, Kind::Own(_)]));
    }
}
