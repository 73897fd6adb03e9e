//! GraphQL replies, which can hold data and errors at once, and the choice between GraphQL and REST.

use serde::{Deserialize, Deserializer, Serialize};

use super::client::{Transport, Wire};
use super::refusal::GraphError;
use super::request::{Completeness, Request};
use crate::github::repository::Visibility;
use crate::report::{Code, Error, Result};
use crate::runtime::{Portion, RequestContext};

/// The fields that worked, and an error for each that did not.
pub struct Answer<T> {
    pub data: T,
    pub errors: Vec<GraphError>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    #[serde(default)]
    errors: Vec<GraphError>,
    data: Option<T>,
}

/// A connection's page, without the nodes that failed or are hidden.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de>"))]
pub struct Nodes<T> {
    #[serde(deserialize_with = "present")]
    pub nodes: Vec<T>,
}

/// The first page of a connection, and how many it has in all.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counted<T> {
    pub total_count: usize,
    #[serde(flatten)]
    pub page: Nodes<T>,
}

impl<T> Counted<T> {
    /// `None` if there are more, or some failed.
    pub fn whole(&self) -> Option<&[T]> {
        (self.page.nodes.len() == self.total_count).then_some(&self.page.nodes)
    }
}

impl Transport {
    /// GraphQL brings much in one call, but needs a token, and can be down, slow or spent while REST is not. So it gets
    /// the first half of the time, and `rest` is told why it failed, if it was tried.
    pub async fn graphql_or_rest<T, G, R>(
        &self,
        cx: &RequestContext,
        graphql: impl FnOnce(RequestContext) -> G,
        rest: impl FnOnce(Option<Error>) -> R,
    ) -> Result<T>
    where
        G: Future<Output = Result<T>>,
        R: Future<Output = Result<T>>,
    {
        let mut failure = None;
        if self.has_token(cx) {
            match Box::pin(graphql(cx.portion(Portion::FirstTry).impatient())).await {
                // REST would meet the same answer, or the same queue.
                Err(error) if !matches!(error.code, Code::NotFound | Code::Unauthorized | Code::Overloaded) => {
                    failure = Some(error);
                }
                result => return result,
            }
        }
        Box::pin(rest(failure)).await
    }

    /// An error only when there is no data at all. `visibility` says whether the data is all public.
    pub async fn graphql<T: Wire>(
        &self,
        cx: &RequestContext,
        request: Request,
        visibility: impl Fn(&T) -> Visibility + Send + Sync + 'static,
    ) -> Result<Answer<T>> {
        let judge = move |Envelope { errors, data }: &Envelope<T>| {
            let completeness = errors.iter().map(|error| match error {
                _ if error.is_not_found() => Completeness::Whole,
                _ if error.is_denial() => Completeness::AllAllowed,
                _ => Completeness::Cut,
            });
            match (completeness.max().unwrap_or(Completeness::Whole), data) {
                (Completeness::Whole, Some(data)) => (visibility(data), Completeness::Whole),
                (_, None) => (Visibility::Private, Completeness::Cut),
                // An error's message can name a private repository.
                (completeness, _) => (Visibility::Private, completeness),
            }
        };
        // The route itself always exists, so a 404 from it is a wrong address and not a missing repository.
        let wrong_route = |error: Error| match error.code {
            Code::NotFound | Code::InvalidRequest => Error::upstream(format!("{error}; check `github.graphql_url`")),
            _ => error,
        };
        let Envelope { errors, data } = self.judged(cx, request, judge).await.map_err(wrong_route)?;
        let Some(data) = data else { return Err(errors.first().cloned().unwrap_or_default().to_error()) };
        Ok(Answer { data, errors })
    }
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::<Vec<Option<T>>>::deserialize(deserializer)?.into_iter().flatten().flatten().collect())
}
