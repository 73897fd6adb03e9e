//! Holds an open question to a few GitHub calls.
//!
//! The sources need one for repositories and projects, up to three for code, one for issues and two for the web. What is
//! left goes to a second search for issues, or to long threads.

use super::{Gathered, Plan, Source};
use crate::jobs::Services;
use crate::runtime::RequestContext;

const MAX_CALLS: usize = 6;
const MAX_PROFESSIONAL_CALLS: usize = 8;

/// How many the `issues` source may make after its first search.
pub fn spare_for_issues(services: &Services, cx: &RequestContext, plan: &Plan) -> usize {
    most(services, cx, plan).saturating_sub(needed(plan))
}

/// Where not all that the sources need fits, the web's files give way to a second search for code.
pub fn may_fetch_linked(services: &Services, cx: &RequestContext, plan: &Plan, parts: &[Gathered]) -> bool {
    let is_loosened = |(source, part): (&Source, &Gathered)| *source == Source::Code && part.searches.len() > 1;
    needed(plan) <= most(services, cx, plan) || !plan.sources.iter().zip(parts).any(is_loosened)
}

fn needed(plan: &Plan) -> usize {
    let of = |source, calls| if plan.sources.contains(&source) { calls } else { 0 };
    1 + of(Source::Code, 3) + of(Source::Issues, 1) + of(Source::Web, 2)
}

/// Without a token no call brings several things, and each step has a small limit of its own instead.
fn most(services: &Services, cx: &RequestContext, plan: &Plan) -> usize {
    let most = if plan.is_judged { MAX_PROFESSIONAL_CALLS } else { MAX_CALLS };
    if plan.repos.is_empty() { services.github.by_quota(cx, most, usize::MAX) } else { usize::MAX }
}
