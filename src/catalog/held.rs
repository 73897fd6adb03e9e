//! The repositories that an open question can search with no download.
//!
//! Only a default branch counts. Other commits are held because somebody once asked for them, which makes them no answer
//! to an open question.

use super::{Catalog, Located, Origin, Reference};
use crate::github::{Link, RepoName, Target};
use crate::report::{Gap, Reason};
use crate::runtime::RequestContext;

impl Catalog {
    /// Those that this caller may ask about, most recently used first, each with whether it is private.
    pub fn held_names(&self, cx: &RequestContext) -> Vec<(String, bool)> {
        let names = self.snapshots.held(usize::MAX, |_| true).into_iter().map(|key| (key.name, key.private));
        // Asking with a caller's token about someone else's private repository would give its name away.
        let may_ask = |is_private: bool| !is_private || cx.caller.github_token.is_none();
        names.filter(|(name, is_private)| may_ask(*is_private) && cx.caller.may_see(name, *is_private)).collect()
    }

    /// `head` is the branch's commit, if GitHub has just shown it to this caller.
    pub async fn held_default_branch(&self, cx: &RequestContext, name: &str, head: Option<Origin>) -> Option<Located> {
        let link = Link { repo: RepoName::parse(name)?, target: Target::DefaultBranch };
        let now = match head {
            Some(origin) => Located { origin, path: String::new(), stale: None },
            None => self.locate(cx, &Reference::GitHub(link.clone())).await.ok()?,
        };
        if self.is_held(&now.origin) {
            return Some(now);
        }
        let detail = format!("{name} was read at the last commit held; name it in `repos` for the newest");
        Some(Located { stale: Some(Gap::new(Reason::Stale, detail).in_repo(name)), ..self.last_held(cx, &link)? })
    }
}
