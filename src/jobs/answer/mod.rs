//! A cited answer to a question, from retrieval or from the caller's own contexts.

mod citations;
mod evidence;
mod found;
mod prompt;
mod request;

use std::collections::BTreeMap;
use std::sync::Mutex;

use found::Found;
use prompt::Asked;
pub use request::Request;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::jobs::retrieve::{self, Context, Flat, Source, SourceReport};
use crate::jobs::{Cost, Job, Services};
use crate::providers::llm::{Llm, Prompt};
use crate::report::{Code, Error, Report, Result};
use crate::runtime::{Portion, RequestContext, Usage};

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
    #[schema(value_type = Vec<Flat>)]
    pub contexts: Vec<Context>,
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
    /// As it came with a context of the caller's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
}

/// An answer that has its contexts, and only needs writing. It is a stream's first event, so that a reader knows what
/// was missed before reading a word.
#[derive(Serialize)]
struct Draft {
    contexts: Vec<Context>,
    #[serde(flatten)]
    report: Report,
    sources: BTreeMap<Source, SourceReport>,
    #[serde(skip)]
    prompt: Prompt,
    #[serde(skip)]
    llm: Llm,
}

impl Job for Request {
    const NAME: &'static str = "answer";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.retrieval.repos()
    }

    fn cost(&self) -> Cost {
        let retrieving = if self.retrieves() { self.retrieval.cost() } else { Cost { github: 0, ..Cost::default() } };
        Cost { model: retrieving.model + 1, ..retrieving }
    }

    fn streams(&self) -> bool {
        self.options.stream
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let draft = Draft::new(services, cx, self).await?;
        cx.progress.send("contexts", &draft);
        draft.write(services, cx).await
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

impl Draft {
    /// Everything that can refuse the request happens here, before a stream would begin.
    async fn new(services: &Services, cx: &RequestContext, request: Request) -> Result<Self> {
        let llm = services.llm.clone().ok_or_else(|| Llm::missing("an answer"))?;
        let (retrieves, Request { retrieval, options }) = (request.retrieves(), request);
        let asked =
            Asked { query: retrieval.query.clone(), instructions: options.instructions, history: options.history };
        let mut found = Found::own(options.contexts.unwrap_or_default(), options.min_score);
        if retrieves {
            let retrieval = retrieve::Request { history: asked.history.clone(), ..retrieval };
            found.add(retrieval.run(services, &cx.portion(Portion::Gathering)).await)?;
        }
        let (report, limit) = (found.report(), llm.prompt_tokens());
        let Found { contexts, sources, .. } = found;
        let (prompt, contexts, cut) = services.cpu.run(cx, move || asked.prompt(contexts, limit)).await??;
        Ok(Self { contexts, report: report.with(cut), sources, prompt, llm })
    }

    /// The model's reply is streamed only if somebody listens.
    async fn write(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let Self { contexts, report, sources, prompt, llm } = self;
        let answer = Mutex::new(String::new());
        let hear = |piece: &str| {
            answer.lock().expect("no holder panics").push_str(piece);
            cx.progress.send("delta", BTreeMap::from([("text", piece)]));
        };
        let session = llm.session(cx);
        let writing = async {
            match cx.progress.is_heard() {
                _ if contexts.is_empty() => hear(if report.is_complete() { FOUND_NOTHING } else { COULD_NOT_LOOK }),
                true => session.stream(&prompt, &hear).await?,
                false => hear(&session.ask(&prompt, |text| Ok(text.to_owned())).await?),
            }
            Ok::<_, Error>(())
        };
        let stopped = || Error::new(Code::Draining, "the answer was stopped by a shutdown; ask again");
        services.draining.run_until_cancelled(writing).await.ok_or_else(stopped)??;

        let answer = answer.into_inner().expect("no holder panics");
        let cite = |number: usize| {
            let Flat { url, path, start_line, end_line, doc_id, metadata, .. } = contexts[number - 1].clone().into();
            Citation { number, url, path, start_line, end_line, doc_id, metadata }
        };
        let citations = citations::cited(&answer, contexts.len()).into_iter().map(cite).collect();
        Ok(Reply { report, answer, citations, contexts, sources, usage: cx.usage() })
    }
}
