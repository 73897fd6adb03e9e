//! `POST /dify/retrieval`: Sluice as one of Dify's external knowledge bases.

mod condition;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Extension, Json};
use bytes::Bytes;
use condition::Conditions;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::body;
use crate::config;
use crate::jobs::retrieve::{self, Context, Flat};
use crate::jobs::{Arrival, Call, Services, fields, submit};
use crate::report::{Code, Error, Gap, Reason, Report, Result, within};
use crate::text::language::Language;

pub const PATH: &str = "/dify/retrieval";
/// Dify gives up after 5 s. A build goes on past this, so the user is told to come back instead of timing out.
const TIME_LIMIT: Duration = Duration::from_millis(4500);
const DEFAULT_RECORDS: usize = 4;
const MAX_RECORDS: usize = 100;
/// Bounds the parsing here. The job has a lower limit of its own.
const MAX_NAMED: usize = 100;
const ALL_OF_GITHUB: &str = "*";

/// Fields that Dify may add in a later version are ignored.
#[derive(Deserialize, ToSchema)]
#[schema(as = DifyRequest, examples(json!({
    "knowledge_id": "pallets/flask", "query": "How is the session cookie signed?",
    "retrieval_setting": {"top_k": 4, "score_threshold": 0.2},
})))]
pub struct Request {
    /// A repository or a pattern such as `acme/*`, several with commas between them, or `*` for all of GitHub.
    knowledge_id: String,
    /// Empty, with an empty `knowledge_id`, in the probe that Dify sends when the endpoint is saved.
    #[schema(max_length = 32768)]
    query: String,
    retrieval_setting: Option<Setting>,
    metadata_condition: Option<Conditions>,
}

#[derive(Default, Deserialize, ToSchema)]
#[schema(as = DifyRetrievalSetting)]
struct Setting {
    #[schema(default = 4, minimum = 1, maximum = 100)]
    top_k: Option<usize>,
    #[schema(minimum = 0, maximum = 1)]
    score_threshold: Option<f32>,
}

#[derive(Default, Serialize, ToSchema)]
#[schema(as = DifyReply)]
pub struct Reply {
    records: Vec<Record>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DifyRecord)]
struct Record {
    content: String,
    score: f32,
    title: String,
    /// Those that apply of `source`, `repo`, `path`, `language`, `url`, `commit`, `ref`, `start_line`, `end_line`, `cell`,
    /// `redacted`, `lossy`, `copies`, and `incomplete`, which says what could not be searched.
    #[schema(value_type = Object)]
    metadata: Map<String, Value>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DifyError)]
pub struct Refusal {
    /// 1001: no bearer key. 1002: a wrong key. 2001: no such repository. Otherwise the status that `/v1/retrieve` would give.
    error_code: u16,
    error_msg: String,
}

/// Dify's external knowledge protocol
///
/// In Dify, give `/dify` as the endpoint and a repository as the knowledge ID. The reply comes within Dify's 5 seconds.
#[utoipa::path(post, path = "/dify/retrieval", tag = "integrations", request_body = Request, responses(
    (status = 200, description = "The records, best first", body = Reply),
    (status = "default", description = "A failure, in Dify's form", body = Refusal),
))]
pub async fn retrieval(
    State(services): State<Arc<Services>>,
    Extension(arrival): Extension<Arrival>,
    bytes: Bytes,
) -> Result<Json<Reply>> {
    let Some(request) = body::read(&services, &arrival, bytes, unless_probe).await? else {
        return Ok(Json(Reply::default()));
    };
    let setting = request.retrieval_setting.unwrap_or_default();
    let top_k = within("`top_k`", setting.top_k.unwrap_or(DEFAULT_RECORDS), 1..=MAX_RECORDS)?;
    let threshold = within("`score_threshold`", setting.score_threshold.unwrap_or_default(), 0.0..=1.0)?;
    let conditions = request.metadata_condition.unwrap_or_default().checked()?;
    let asked = retrieve::Request {
        repos: repos(&services, &request.knowledge_id)?,
        query: request.query,
        top_n: Some(if conditions.is_empty() { top_k } else { MAX_RECORDS }),
        ..Default::default()
    };
    let reply = submit(&services, Call { time_limit: Some(TIME_LIMIT), ..Call::new(asked, arrival) }).await?;

    let passing = reply.contexts.iter().take_while(|context| context.score >= threshold);
    let is_cut = passing.clone().count() == MAX_RECORDS;
    // A condition on the repository or the path may hold for a copy alone.
    let record = |context: &Context| {
        context.at_each_place().map(|it| Record::new(it, &reply)).find(|record| conditions.hold_for(&record.metadata))
    };
    let mut records: Vec<_> = passing.filter_map(record).take(top_k).collect();
    let cut = (is_cut && records.len() < top_k)
        .then(|| Gap::new(Reason::Truncated, format!("the conditions were tried on the best {MAX_RECORDS} hits only")));
    let report = Report::NO_HIT.with(reply.report.gaps).with(reply.minor_gaps).with(cut);
    if !report.is_complete() {
        if records.is_empty() {
            return Err(failure(&report));
        }
        let missed = json!(report.sentences().join("; "));
        records.iter_mut().for_each(|record| drop(record.metadata.insert("incomplete".into(), missed.clone())));
    }
    Ok(Json(Reply { records }))
}

/// When the endpoint is saved, Dify sends empty fields, or in older versions no body.
fn unless_probe(bytes: &[u8]) -> Result<Option<Request>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let request: Request = fields::parse(body::fields(bytes)?)?;
    Ok(Some(request).filter(|request| !request.knowledge_id.is_empty() || !request.query.is_empty()))
}

fn repos(services: &Services, knowledge_id: &str) -> Result<Vec<String>> {
    if knowledge_id.trim() == ALL_OF_GITHUB {
        return Ok(Vec::new());
    }
    let known = |repo: &str| match services.catalog.parse(repo) {
        Ok(_) => Ok(repo.to_owned()),
        Err(error) => Err(Error::not_found(format!("in `knowledge_id`: {error}"))),
    };
    let named = config::list(knowledge_id);
    if named.is_empty() {
        return Err(Error::not_found("`knowledge_id` names no repository; for all of GitHub, write *"));
    }
    within("the number of repositories in `knowledge_id`", named.len(), 1..=MAX_NAMED)?;
    named.into_iter().map(known).collect()
}

/// Dify has no word for a partial result, and would show an empty one as "nothing matched".
fn failure(report: &Report) -> Error {
    let code = match report.reason {
        Some(Reason::Failed(code)) if code != Code::NotFound && code != Code::Unauthorized => code,
        _ => Code::UpstreamError,
    };
    let detail = format!("nothing was found, but not everything was searched: {}", report.sentences().join("; "));
    let error = Error::new(code, detail);
    Error { retry_after: report.retry_after_secs.map(Duration::from_secs), ..error }
}

impl Record {
    fn new(context: Context, reply: &retrieve::Reply) -> Self {
        let asked_ref = context.place().and_then(|place| reply.asked_refs(place));
        let title = match context.place() {
            Some(place) => format!("{}: {}", place.repo, context.name()),
            None => context.name(),
        };
        let (score, context) = (context.score, Flat::from(context));
        let metadata = [
            ("source", json!(context.source)),
            ("repo", json!(context.repo)),
            ("path", json!(context.path)),
            ("language", json!(context.path.as_deref().and_then(Language::of_path).map(Language::name))),
            ("url", json!(context.url)),
            ("commit", json!(context.commit)),
            ("ref", json!(asked_ref)),
            ("start_line", json!(context.start_line)),
            ("end_line", json!(context.end_line)),
            ("cell", json!(context.cell)),
            ("redacted", json!(context.redacted.then_some(true))),
            ("lossy", json!(context.lossy.then_some(true))),
            ("copies", json!(Some(context.copies).filter(|copies| !copies.is_empty()))),
        ];
        let metadata =
            metadata.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value));
        Self { content: context.context.into(), score, title, metadata: metadata.collect() }
    }
}

/// Dify retries 429 and 5xx, and then shows its user none of their bodies.
pub fn shown_status(status: StatusCode) -> StatusCode {
    let is_hidden = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    if is_hidden { StatusCode::FAILED_DEPENDENCY } else { status }
}

impl Refusal {
    pub fn new(error: &Error, status: StatusCode, has_key: bool) -> Self {
        let error_code = match error.code {
            Code::Unauthorized if has_key => 1002,
            Code::Unauthorized => 1001,
            Code::NotFound => 2001,
            _ => status.as_u16(),
        };
        Self { error_code, error_msg: error.detail.clone() }
    }
}
