//! What a retrieval gives back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Context, Place, Source};
use crate::jobs::company::Coverage;
use crate::report::{Gap, Report};
use crate::runtime::Usage;
use crate::snapshot::EntryKind;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = RetrieveReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    /// Best first.
    pub contexts: Vec<Context>,
    pub sources: BTreeMap<Source, SourceReport>,
    /// What the model or the reranker could not do, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Report>,
    /// What was not searched, but matters only if nothing else is of use. While the outcome is `ok`, `detail` tells it.
    #[serde(skip)]
    pub minor_gaps: Vec<Gap>,
    /// The judge found none of the contexts of any use.
    #[serde(skip)]
    pub is_rejected: bool,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SourceReport {
    #[serde(flatten)]
    pub report: Report,
    /// For patterns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// The snapshots that were searched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snapshots: Vec<Searched>,
    /// The repositories that an open question was taken to name, and that were searched first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub projects: Vec<String>,
    /// With `explain`: the searches that went to GitHub.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Searched {
    pub repo: String,
    pub commit: Option<String>,
    /// The branch, tag or `#NUMBER` that was asked for, if any was.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub asked_ref: Option<String>,
    /// With an embedding model: the share of its chunks that can be searched by meaning, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embedded: Option<f32>,
    /// How many files are not in the index, by reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, usize>)]
    pub left_out: BTreeMap<EntryKind, usize>,
}

impl Reply {
    /// Each part by its name. Together they tell all that the whole does.
    pub fn parts(&self) -> impl Iterator<Item = (String, &Report)> {
        let sources = self.sources.iter().map(|(source, fared)| (source.to_string(), &fared.report));
        self.ranking.iter().map(|report| ("ranking".into(), report)).chain(sources)
    }

    pub fn snapshots(&self) -> impl Iterator<Item = &Searched> {
        self.sources.values().flat_map(|fared| &fared.snapshots)
    }

    /// The refs that were asked for and led to this place's commit, with commas between them.
    pub fn asked_refs(&self, place: &Place) -> Option<String> {
        let here = self.snapshots().filter(|it| (&it.repo, &it.commit) == (&place.repo, &place.commit));
        let refs: Vec<_> = here.filter_map(|it| it.asked_ref.as_deref()).collect();
        (!refs.is_empty()).then(|| refs.join(", "))
    }
}
