//! What each search provider is sent, and how its reply is read.

use std::sync::LazyLock;
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use regex::Regex;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Page, Results};
use crate::config::{Settings, SettingsError, WebProvider};
use crate::report::Code;
use crate::runtime::{Cpu, RequestContext};
use crate::text::Masked;
use crate::upstream::{Attempt, Headers, Pool, Refusal, Service, read_json};

const MAX_PAGES: usize = 10;
/// Jina reads, and bills for, every page that it lists.
const JINA_PAGES: usize = 5;
const MAX_PAGE_BYTES: usize = 128 << 10;
const MAX_TITLE_BYTES: usize = 600;

pub struct Provider {
    kind: WebProvider,
    pub url: Url,
    headers: Headers,
    timeout: Duration,
}

/// The fields of all three providers' results.
#[derive(Deserialize)]
struct Hit {
    title: Option<String>,
    url: Option<String>,
    content: Option<String>,
    description: Option<String>,
    extra_snippets: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Jina {
    data: Vec<Hit>,
}

#[derive(Deserialize)]
struct Brave {
    /// Absent when nothing was found.
    web: Option<Listing>,
}

#[derive(Deserialize)]
struct Listing {
    results: Vec<Hit>,
    #[serde(default)]
    unresponsive_engines: Vec<serde::de::IgnoredAny>,
}

impl Provider {
    pub fn new(settings: &Settings) -> Result<Option<Self>, SettingsError> {
        let (web, missing) = (&settings.web, |key| SettingsError::value(key, "this `web.provider` needs it"));
        let Some(kind) = web.provider else {
            let unnamed = SettingsError::value("web.provider", "set it too: jina, brave or searxng");
            return if web.url.is_some() { Err(unnamed) } else { Ok(None) };
        };
        let (usual, route) = match kind {
            WebProvider::Jina => (Some("https://s.jina.ai"), ""),
            WebProvider::Brave => (Some("https://api.search.brave.com"), "/res/v1/web/search"),
            WebProvider::Searxng => (None, "/search"),
        };
        let mut url = web.url.clone().or_else(|| Url::parse(usual?).ok()).ok_or_else(|| missing("web.url"))?;
        let base = url.path().trim_end_matches('/').to_owned();
        if kind != WebProvider::Jina {
            url.set_path(&if base.ends_with("/search") { base } else { base + route });
        }

        let mut headers = Headers::default();
        headers.add(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(key) = &web.api_key {
            let (name, scheme) = match kind {
                WebProvider::Brave => ("x-subscription-token", ""),
                _ => ("authorization", "Bearer "),
            };
            headers
                .add_secret(HeaderName::from_static(name), scheme, key)
                .map_err(|bad| SettingsError::value("web.api_key", bad))?;
        } else if web.url.is_none() {
            return Err(missing("web.api_key"));
        }
        Ok(Some(Self { kind, url, headers, timeout: Duration::from_millis(settings.http.timeout_ms) }))
    }

    pub async fn attempt(&self, pool: &Pool, cpu: &Cpu, cx: &RequestContext, query: &str) -> Attempt<Results> {
        let reply = pool.send(cx, Service::Web, self.request(pool, cx, query).headers(self.headers.now())).await?;
        if !reply.status().is_success() {
            return self.refused(&Refusal::read(reply, &self.headers.now()).await);
        }
        match self.kind {
            WebProvider::Jina => read_json(cpu, cx, Service::Web, reply, |jina: Jina| results(jina.data, 0)).await,
            WebProvider::Brave => {
                let hits = |brave: Brave| brave.web.into_iter().flat_map(|web| web.results).map(Hit::without_markup);
                read_json(cpu, cx, Service::Web, reply, move |brave| results(hits(brave), 0)).await
            }
            WebProvider::Searxng => {
                let take = |listing: Listing| results(listing.results, listing.unresponsive_engines.len());
                read_json(cpu, cx, Service::Web, reply, take).await
            }
        }
    }

    fn refused(&self, refusal: &Refusal) -> Attempt<Results> {
        let mut failure = refusal.failure(Service::Web);
        match (self.kind, refusal.status) {
            // Jina reports an empty search as an error, with the status that it also gives a faulty request.
            (WebProvider::Jina, StatusCode::UNPROCESSABLE_ENTITY) if refusal.mentions(&["no search results"]) => {
                return Ok(Results::default());
            }
            (WebProvider::Searxng, StatusCode::FORBIDDEN) => {
                let meaning = "SearXNG answered 403; it needs `json` in `search.formats` in its settings";
                failure.error = refusal.error(Code::PermissionDenied, meaning);
            }
            _ => {}
        }
        Err(failure)
    }

    fn request(&self, pool: &Pool, cx: &RequestContext, query: &str) -> RequestBuilder {
        let get = || pool.request(Method::GET, self.url.clone());
        match self.kind {
            WebProvider::Jina => {
                // Left alone, it waits for slow pages for longer than Sluice waits for it.
                let patience = (self.timeout.min(cx.remaining()) * 2 / 3).as_secs().max(1);
                let request = pool.request(Method::POST, self.url.clone()).header("x-timeout", patience);
                request.header("x-retain-images", "none").json(&json!({"q": query, "num": JINA_PAGES}))
            }
            WebProvider::Brave => {
                let options = [("text_decorations", "false"), ("extra_snippets", "true")];
                get().query(&[("q", query)]).query(&[("count", MAX_PAGES)]).query(&options)
            }
            WebProvider::Searxng => {
                // There, a word that starts with one of these picks an engine, a language, a time limit or a redirect.
                let words: Vec<_> = query.split(' ').map(|word| word.trim_start_matches(['!', ':', '<'])).collect();
                get().query(&[("q", words.join(" ").as_str()), ("format", "json")])
            }
        }
    }
}

/// Some of SearXNG's engines are nearly always suspended, and the others find the same pages.
fn results(hits: impl IntoIterator<Item = Hit>, failed_engines: usize) -> Results {
    let pages: Vec<_> = hits.into_iter().filter_map(Hit::into_page).take(MAX_PAGES).collect();
    Results { incomplete: pages.len() < failed_engines.min(MAX_PAGES), pages }
}

impl Hit {
    /// Brave's texts are HTML, with the words that matched in bold.
    fn without_markup(mut self) -> Self {
        static BOLD: LazyLock<Regex> = LazyLock::new(|| Regex::new("</?(strong|b)>").expect("a valid pattern"));
        for text in self.title.iter_mut().chain(&mut self.description).chain(self.extra_snippets.iter_mut().flatten()) {
            *text = html_escape::decode_html_entities(&BOLD.replace_all(text, "")).into_owned();
        }
        self
    }

    fn into_page(self) -> Option<Page> {
        let url = Url::parse(&self.url?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        let summary = self.description.into_iter().chain(self.extra_snippets.into_iter().flatten());
        let content = self.content.filter(|content| !content.trim().is_empty());
        let text = Masked::new(content.unwrap_or_else(|| summary.collect::<Vec<_>>().join("\n")));
        let title = Masked::new(self.title.unwrap_or_default()).truncated(MAX_TITLE_BYTES);
        Some(Page { title, url: Masked::new(url).into(), text: text.truncated(MAX_PAGE_BYTES) })
    }
}
