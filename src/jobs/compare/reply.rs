//! What a caller gets for a comparison, and how it is taken apart for its pages.

use std::collections::BTreeMap;
use std::mem::take;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::changes::{self, FileChange, Omitted, Paged, Parts, shorten};
use crate::jobs::history::Commit;
use crate::report::Report;
use crate::runtime::Usage;
use crate::text::{Marks, Masked};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = CompareReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    /// The commit that the diffs apply to.
    pub base: String,
    pub head: String,
    /// How many commits only the base has. What they changed shows as undone. Null if GitHub could not say.
    pub behind_by: Option<usize>,
    /// On all pages together.
    pub changed_files: usize,
    /// What may break a user comes first.
    pub api_changes: Vec<ApiChange>,
    /// The lines that were added to the project's changelog. On the first page only.
    pub changelog: Option<Masked>,
    /// Of the changelog.
    #[serde(flatten)]
    pub marks: Marks,
    /// Those that only the head has, newest first.
    pub commits: Vec<Commit>,
    /// In the order of a pull request's.
    pub file_changes: Vec<FileChange>,
    /// What `max_tokens` kept out of this page.
    pub omitted: Vec<Omitted>,
    pub next_cursor: Option<String>,
    /// How each of the lists and the changelog went.
    pub sections: BTreeMap<String, Report>,
    pub usage: Usage,
    #[serde(skip)]
    pub is_first_page: bool,
}

/// A public definition that came, went, or is declared differently.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ApiChange {
    pub path: String,
    /// With its owners, as in `Cart.pay`.
    pub name: String,
    pub change: Difference,
    /// In a long signature, `…` stands for parameters that stayed as they were, or for the rest.
    pub before: Option<Masked>,
    pub after: Option<Masked>,
    /// For one that is `removed` from where its users import it: the file that has it now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ApiDifference)]
pub enum Difference {
    Added,
    Removed,
    Signature,
}

#[derive(Clone)]
pub enum Item {
    Api(ApiChange),
    Commit(Commit),
}

impl Reply {
    /// For people, if the head does not descend from the base.
    pub fn caution(&self) -> Option<String> {
        let count = self.behind_by.filter(|count| *count > 0)?;
        Some(format!("the base has {count} commits that the head lacks; what only they changed shows as undone"))
    }
}

impl ApiChange {
    /// For people.
    pub fn lines(&self) -> Vec<String> {
        let change = match self.change {
            Difference::Added => "added",
            Difference::Removed => "removed",
            Difference::Signature => "changed",
        };
        let moved = self.moved_to.as_ref().map(|path| format!(", moved to {path}")).unwrap_or_default();
        let sides = [("-", &self.before), ("+", &self.after)];
        let sides = sides.into_iter().filter_map(|(sign, text)| Some(format!("  {sign} {}", text.as_ref()?)));
        [format!("{change} {} ({}{moved})", self.name, self.path)].into_iter().chain(sides).collect()
    }
}

impl Paged for Reply {
    type Item = Item;
    type Options = ();

    const DEFAULT_CONTEXT_LINES: usize = 3;
    const LISTS: &[&str] = &["api_changes", "commits"];
    const LEADING_LISTS: usize = 1;

    fn parts(&mut self) -> Parts<'_> {
        let Self { report, sections, changelog, marks, file_changes, omitted, next_cursor, is_first_page, .. } = self;
        let description = (changelog, marks);
        Parts { report, sections, description, file_changes, omitted, next_cursor, is_first_page: *is_first_page }
    }

    fn take_lists(&mut self) -> Vec<Vec<Item>> {
        let (api_changes, commits) = (take(&mut self.api_changes).into_iter(), take(&mut self.commits).into_iter());
        vec![api_changes.map(Item::Api).collect(), commits.map(Item::Commit).collect()]
    }
}

impl changes::Item<Reply> for Item {
    fn add_to(self, reply: &mut Reply) {
        match self {
            Self::Api(it) => reply.api_changes.push(it),
            Self::Commit(it) => reply.commits.push(it),
        }
    }

    fn id(&self) -> String {
        match self {
            Self::Api(it) => format!("{} {}", it.path, it.name),
            Self::Commit(it) => it.sha.clone(),
        }
    }

    fn shorten(&mut self) -> bool {
        match self {
            Self::Api(it) => shorten(it.before.iter_mut().chain(&mut it.after), &mut it.marks),
            Self::Commit(it) => shorten([&mut it.subject], &mut it.marks),
        }
    }
}
