//! What a caller asks for, and the checks on it that need no call.

use serde::Deserialize;
use utoipa::ToSchema;

use super::lines::Wanted;
use crate::catalog::Reference;
use crate::jobs::fields::filled;
use crate::jobs::read::{clean_path, wanted_lines};
use crate::report::{Error, Result, within};

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 100;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = HistoryRequest, examples(json!({"repo": "pallets/flask", "path": "src/flask/app.py", "symbol": "Flask.run"})))]
pub struct Request {
    pub repo: Option<String>,
    pub path: Option<String>,
    /// A GitHub link to the file, in place of `repo` and `path`. Its line anchor counts.
    pub url: Option<String>,
    #[schema(minimum = 1)]
    pub start_line: Option<u32>,
    /// `start_line` by default.
    #[schema(minimum = 1)]
    pub end_line: Option<u32>,
    /// Such as `Cart.pay`.
    pub symbol: Option<String>,
    #[schema(default = 10, minimum = 1, maximum = 100)]
    pub limit: Option<usize>,
}

/// A request that has passed its checks.
pub struct Asked {
    /// In place of the one that a link names.
    pub path: Option<String>,
    pub lines: Option<Wanted>,
    pub limit: usize,
}

impl Request {
    pub(super) fn check(&self, reference: &Reference) -> Result<Asked> {
        let lines = match (filled(self.symbol.as_deref()), self.end_line.or(self.start_line)) {
            (Some(_), Some(_)) => return Err(Error::invalid("give either `symbol` or a range of lines")),
            (Some(symbol), None) => Some(Wanted::Symbol(symbol.into())),
            (None, end) => wanted_lines(self.start_line, end, reference)?.map(|(start, end)| Wanted::Range(start, end)),
        };
        Ok(Asked {
            path: self.path.as_deref().filter(|path| !path.trim().is_empty()).map(clean_path).transpose()?,
            lines,
            limit: within("`limit`", self.limit.unwrap_or(DEFAULT_LIMIT), 1..=MAX_LIMIT)?,
        })
    }
}
