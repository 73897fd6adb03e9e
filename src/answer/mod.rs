//! A cited answer to a question, from retrieval or from the caller's own contexts.

mod citations;
mod evidence;
mod request;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub use evidence::Evidence;
pub use request::Request;
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Code, Error, Result};
use crate::fields::within;
use crate::job::{Job, Usage};
use crate::llm::{Llm, Prompt};
use crate::outcome::Report;
use crate::rank::Question;
use crate::retrieve::{self, MOST_CONTEXTS, MOST_QUERY_CHARS, Source, SourceReport};
use crate::services::Services;
use crate::text::content::is_secret_path;

const INSTRUCTIONS: &str = include_str!("prompt.txt");
const FOUND_NOTHING: &str = "Nothing was found that bears on this question, so there is no answer to give.";
const COULD_NOT_LOOK: &str = "Nothing was found, but not everything could be searched, so there is no answer to give.";

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = AnswerReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    /// Markdown, in which `[1]` cites the first of `contexts`.
    pub answer: String,
    /// In the order that the answer first cites them.
    pub citations: Vec<Citation>,
    /// Exactly what the model was sent.
    pub contexts: Vec<Evidence>,
    /// How each source fared, when the contexts come from retrieval.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<Source, SourceReport>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Citation {
    /// As it stands in the answer. It counts `contexts` from 1.
    pub number: usize,
    pub url: Option<String>,
    pub path: Option<String>,
    pub start_line: Option<u32>,
    pub end_line: Option<u32>,
}

/// An answer that has its contexts, and only needs writing.
pub struct Draft {
    pub contexts: Vec<Evidence>,
    report: Report,
    sources: BTreeMap<Source, SourceReport>,
    prompt: Prompt,
    llm: Llm,
}

pub async fn answer(services: &Services, job: &Job, request: Request) -> Result<Reply> {
    Draft::new(services, job, request).await?.write(services, job, None).await
}

impl Draft {
    /// Everything that can refuse the request happens here, before a stream would begin.
    pub async fn new(services: &Services, job: &Job, Request { retrieval, options }: Request) -> Result<Self> {
        let llm = services.llm.clone().ok_or_else(|| Llm::missing("an answer"))?;
        let query = retrieval.query.trim().to_owned();
        within("the length of `query`", query.chars().count(), 1..=MOST_QUERY_CHARS)?;
        let (mut report, contexts, sources) = match options.contexts {
            Some(contexts) => {
                let (report, contexts) = own_contexts(&retrieval, contexts)?;
                (report, contexts, BTreeMap::new())
            }
            None => {
                let searching = job.within(job.remaining() * 2 / 3);
                let found = retrieve::retrieve(services, &searching, retrieval).await?;
                (found.report, found.contexts.into_iter().map(Evidence::from).collect(), found.sources)
            }
        };
        let (limit, had_any) = (llm.prompt_tokens(), !contexts.is_empty());
        let (prompt, contexts, is_whole) = services.cpu.run(job, move || prompt(&query, contexts, limit)).await?;
        if had_any && contexts.is_empty() {
            let detail = "`query` leaves no room for a context in the model's window; see `llm.context_tokens`";
            return Err(Error::new(Code::TooLarge, detail));
        }
        if report.is_complete() {
            let cut = || Report::partial("truncated", "the contexts were cut to fit the model's window");
            report = if is_whole { Report::found(had_any) } else { cut() };
        }
        Ok(Self { contexts, report, sources, prompt, llm })
    }

    /// With a listener the model's reply is streamed, and the listener gets the answer in pieces.
    pub async fn write(
        self,
        services: &Services,
        job: &Job,
        listener: Option<&(dyn Fn(&str) + Sync)>,
    ) -> Result<Reply> {
        let Self { contexts, report, sources, prompt, llm } = self;
        let answer = Mutex::new(String::new());
        let hear = |piece: &str| {
            answer.lock().expect("no holder panics").push_str(piece);
            if let Some(listener) = listener {
                listener(piece);
            }
        };
        let session = llm.session(job);
        let writing = async {
            match listener {
                _ if contexts.is_empty() => hear(if report.is_complete() { FOUND_NOTHING } else { COULD_NOT_LOOK }),
                Some(_) => session.stream(&prompt, &hear).await?,
                None => hear(&session.ask(&prompt, |text| Ok(text.to_owned())).await?),
            }
            Ok::<_, Error>(())
        };
        let stopped = || Error::new(Code::Draining, "the answer was stopped by a shutdown; ask again");
        services.draining.run_until_cancelled(writing).await.ok_or_else(stopped)??;

        let answer = answer.into_inner().expect("no holder panics");
        let cite = |number: usize| {
            let Evidence { url, path, start_line, end_line, .. } = contexts[number - 1].clone();
            Citation { number, url, path, start_line, end_line }
        };
        let citations = citations::cited(&answer, contexts.len()).into_iter().map(cite).collect();
        Ok(Reply { report, answer, citations, contexts, sources, usage: job.usage() })
    }
}

fn own_contexts(retrieval: &retrieve::Request, mut contexts: Vec<Evidence>) -> Result<(Report, Vec<Evidence>)> {
    within("the number of `contexts`", contexts.len(), 0..=MOST_CONTEXTS)?;
    if !retrieval.repos.is_empty() || !retrieval.sources.is_empty() {
        return Err(Error::invalid(
            "with `contexts` nothing is searched; leave out either them or `repos` and `sources`",
        ));
    }
    contexts.retain(|evidence| !evidence.context.trim().is_empty());
    let given = contexts.len();
    contexts
        .retain(|evidence| !evidence.path.as_ref().is_some_and(|path| is_secret_path(&path.trim().replace('\\', "/"))));
    let withheld = Report::partial("withheld", "contexts from files that hold secrets are never sent to the model");
    Ok((if contexts.len() < given { withheld } else { Report::OK }, contexts))
}

/// The prompt, the contexts in it, and whether they are all there in full.
fn prompt(query: &str, contexts: Vec<Evidence>, limit: usize) -> (Prompt, Vec<Evidence>, bool) {
    let mut message = format!("Question: {query}");
    let room = limit.saturating_sub(Prompt::new(INSTRUCTIONS, &message, None).tokens());
    let (contexts, is_whole) = evidence::fit(&Question::new(query), contexts, room);
    message.extend(contexts.iter().zip(1..).map(|(context, number)| context.entry(number)));
    (Prompt::new(INSTRUCTIONS, &message, None), contexts, is_whole)
}
