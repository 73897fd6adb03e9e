//! The definitions of a file or a folder, within a budget of tokens.

mod pick;
mod reply;

use std::sync::Arc;

use pick::Picker;
pub use reply::Reply;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::jobs::memo::Stop;
use crate::jobs::read::{clean_path, missing_path};
use crate::jobs::{Cost, Job, Services};
use crate::report::{Gap, Reason, Report, Result, within};
use crate::runtime::RequestContext;
use crate::snapshot::Snapshot;
use crate::syntax::navigate::{Place, by_use};
use crate::text::{Filter, tokens};
use crate::upstream::Key;

const MAX_TOKENS: usize = 100_000;
const MIN_TOKENS: usize = 300;
/// About what a reply takes besides its files.
const FRAME_TOKENS: usize = 130;
/// For `usage`, which grows after the reply was measured.
const SPARE_TOKENS: usize = 10;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = OutlineRequest, examples(json!({"repo": "pallets/flask", "path": "src/flask/json"})))]
pub struct Request {
    pub repo: String,
    /// A file or folder; the root by default.
    pub path: Option<String>,
    /// For the whole reply, as JSON.
    #[schema(default = 2000, minimum = 300, maximum = 100_000)]
    pub max_tokens: Option<usize>,
    /// Makes `max_tokens` count [`Reply::lines`] instead, of which more fit.
    #[serde(skip)]
    pub is_for_text: bool,
}

impl Job for Request {
    const NAME: &'static str = "outline";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        [&self.repo].into_iter()
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 2, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let least = if self.is_for_text { FRAME_TOKENS } else { MIN_TOKENS };
        let max_tokens = within("`max_tokens`", self.max_tokens.unwrap_or(2000), least..=MAX_TOKENS)?;
        let asked = self.path.as_deref().map(|path| clean_path(path.trim())).transpose()?;
        let (reference, working) = (services.catalog.parse(&self.repo)?, cx.leaving_time_to_reply());
        let (located, snapshot) = services.catalog.open(&working, &reference).await?;
        let (repo, path) = (located.origin.name(), asked.map_or_else(|| clean_path(&located.path), Ok)?);
        if !path.is_empty() && snapshot.entry(&path).is_none() && snapshot.under(&format!("{path}/")).is_empty() {
            return Err(missing_path(&repo, &path));
        }
        let (commit, report) = (located.origin.commit(), Report::OK.with(located.stale));
        let empty = Reply { report, repo: repo.clone(), commit, files: Vec::new(), omitted: 0, usage: cx.usage() };
        let outline = Outline { snapshot: snapshot.clone(), path, max_tokens, is_for_text: self.is_for_text, empty };

        let whole = outline.clone();
        if let Some(reply) = services.cpu.run_until(cx, move |stop| whole.whole(&|| stop.is_due())).await?? {
            return Ok(Reply { usage: cx.usage(), ..reply });
        }
        let files = snapshot.files_at("");
        let key = Key::new(Self::NAME, &[&repo, snapshot.version(), &files.len().to_string()]);
        let rank = move |stop: Stop| {
            let order = by_use(files.clone().map(|number| snapshot.file(&repo, number)), stop)?;
            let bytes = order.len() * size_of::<Place>();
            Ok((order, bytes))
        };
        let order = services.memo.get(cx, working.deadline, key, rank).await?;
        let reply = services.cpu.run_until(cx, move |stop| outline.most_used(&order, &|| stop.is_due())).await??;
        Ok(Reply { usage: cx.usage(), ..reply })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

#[derive(Clone)]
struct Outline {
    snapshot: Arc<Snapshot>,
    path: String,
    max_tokens: usize,
    is_for_text: bool,
    empty: Reply,
}

impl Outline {
    /// `None` if it does not fit.
    fn whole(&self, stop: Stop) -> Result<Option<Reply>> {
        let mut picker = self.picker();
        for number in self.snapshot.files_at(&self.path) {
            if stop() || !picker.take_file(number)? {
                return Ok(None);
            }
        }
        let reply = self.reply(&picker, 0);
        Ok((self.excess(&reply) == 0).then_some(reply))
    }

    fn most_used(&self, order: &[Place], stop: Stop) -> Result<Reply> {
        let (files, mut picker) = (self.snapshot.files_at(&self.path), self.picker());
        let places = order.iter().filter(|place| files.contains(&(place.file as usize)));
        for place in places.clone().take_while(|_| !stop()) {
            if !picker.take(*place)? {
                break;
            }
        }
        // What the report takes is known only now.
        loop {
            let reply = self.reply(&picker, places.clone().count().saturating_sub(picker.count()));
            if !picker.give_back(self.excess(&reply)) {
                return Ok(reply);
            }
        }
    }

    fn picker(&self) -> Picker<'_> {
        // The frame of a text is its writer's, who has taken it off already.
        let frame = if self.is_for_text { 0 } else { FRAME_TOKENS };
        Picker::new(&self.snapshot, &self.empty.repo, self.max_tokens - frame, self.is_for_text)
    }

    fn reply(&self, picker: &Picker, omitted: usize) -> Reply {
        let files = picker.files();
        let advice = "the least used definitions did not fit; outline a deeper `path`, or raise `max_tokens`";
        let cut = (omitted > 0).then(|| Gap::new(Reason::MaxTokens, advice));
        let is_empty = files.is_empty() && omitted == 0;
        let advice = "nothing there is code in a language that is known here; read it, or use grep";
        let unknown = (is_empty && !picker.has_met_code()).then(|| Gap::new(Reason::NoGrammar, advice));
        let detail = is_empty.then(|| "the code there defines nothing".into());
        let report =
            Report { detail, ..Report::found(!is_empty) }.with(cut.or(unknown)).with(self.empty.report.gaps.clone());
        let filter = Filter::new(&[format!("/{}", self.path)], &[]).unwrap_or_default();
        let unsearched = self.snapshot.unsearched(&filter, "").in_repo(&self.empty.repo);
        let report = unsearched.add_to(picker.doubts().add_to(report));
        Reply { report, files, omitted, ..self.empty.clone() }
    }

    /// By how many tokens it is too long.
    fn excess(&self, reply: &Reply) -> usize {
        let text = match self.is_for_text {
            true => [reply.report.sentences(), reply.lines()].concat().join("\n"),
            false => serde_json::json!(reply).to_string(),
        };
        (tokens::count(&text) + SPARE_TOKENS).saturating_sub(self.max_tokens)
    }
}
