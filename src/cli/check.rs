//! `sluice check`.

use std::io::Write;
use std::time::Duration;

use super::terminal::safe_line;
use super::{Exit, Setup, Stop, backend, progress};
use crate::catalog::Reference;
use crate::github::{GitHub, Link, RepoName};
use crate::jobs::Services;
use crate::report::{Error, Result};
use crate::runtime::{Caller, RequestContext};

const PATIENCE: Duration = Duration::from_secs(20);
/// Each takes a call for every kind of content.
const MAX_REPOS_PROBED: usize = 5;

/// Test the settings and each configured service
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice check --config sluice.toml

Exits 0 if everything works, 1 if a service does not, and 2 if a setting is wrong.")]
pub struct Args {}

struct Finding {
    subject: String,
    /// `None` if it is not configured.
    result: Option<Result<String>>,
    remedy: &'static str,
}

pub async fn run(_: Args, setup: Setup) -> Result<Exit, Stop> {
    let services = backend::start(setup.settings(&[])?).await?;
    services.settings.check_exposure()?;
    let mut findings = examine(&services, &brief()).await;
    findings.push(embeddings(&services).await);
    let mut out = std::io::stdout();
    for Finding { subject, result, remedy } in &findings {
        match result {
            None => writeln!(out, "off   {subject}")?,
            Some(Ok(state)) => writeln!(out, "ok    {subject}: {state}")?,
            Some(Err(error)) => writeln!(out, "FAIL  {subject}: {}\n      {remedy}", safe_line(&error.detail))?,
        }
    }
    if findings.iter().any(|finding| finding.subject == "github" && matches!(finding.result, Some(Ok(_)))) {
        for line in permissions(&services, &brief()).await {
            writeln!(out, "{}", safe_line(&line))?;
        }
    }
    Ok(if findings.iter().any(|finding| matches!(finding.result, Some(Err(_)))) { Exit::Negative } else { Exit::Done })
}

/// A check reports a pause or a spent quota, and does not sit it out.
fn brief() -> RequestContext {
    RequestContext::new(Caller::operator(), PATIENCE).impatient()
}

async fn examine(services: &Services, cx: &RequestContext) -> Vec<Finding> {
    let Services { settings, github, upstream, llm, web, reranker, catalog, index, .. } = services;
    let (github, index, redis, llm, web, reranker) = tokio::join!(
        github.probe.quota(cx),
        index.probe(cx),
        upstream.fleet.probe(),
        async { Some(llm.as_ref()?.probe(cx).await) },
        async { Some(web.as_ref()?.probe(cx).await) },
        async { Some(reranker.as_ref()?.probe(cx).await) },
    );
    let redis = redis.map(|result| result.map_err(|cause| Error::upstream(cause.to_string())));
    let folder = settings.cache.dir();
    let cache = tempfile::tempfile_in(&folder).map_err(|cause| Error::invalid(format!("cannot write to it: {cause}")));
    let finding = |subject: &str, result, remedy| Finding { subject: subject.into(), result, remedy };
    let mut findings = vec![
        finding("settings", Some(Ok(format!("to listen on {}", settings.server.listen))), ""),
        finding("cache", Some(cache.map(|_| folder.display().to_string())), "Point `cache.dir` at a writable folder."),
        finding("github", Some(github), "Check `github.api_url`, the token or App, HTTPS_PROXY and `http.ca_file`."),
        finding("index", index, "Check `index.url`, its login and `http.ca_file`. Until it works, patterns fail."),
        finding("redis", redis, "Check `cache.redis_url`. Until it works, each replica goes on alone."),
        finding("model", llm, "Check `llm.base_url`, `llm.model` and `llm.api_key`."),
        finding("web search", web, "Check `web.url` and `web.api_key`."),
        finding("reranker", reranker, "Check `rerank.url`, `rerank.model` and `rerank.api_key`."),
    ];
    let (github, selection) = (&services.github, catalog.watched.table().selection.clone());
    for owner in &selection.owners {
        let count = github.listings.of(cx, owner).await.map(|all| all.iter().filter(|it| selection.covers(it)).count());
        let count = count.map(|count| format!("{count} repositories to watch"));
        findings.push(finding(
            &format!("{owner}/*"),
            Some(count),
            "Correct its owner in `repos`, or give the token access to it.",
        ));
    }
    for (name, target) in &selection.named {
        let repo = RepoName::parse(name).map(|repo| Reference::GitHub(Link { repo, target: target.clone() }));
        let Some(reference) = repo else { continue };
        let commit = catalog.locate(cx, &reference).await.map(|located| located.origin.commit().unwrap_or_default());
        findings.push(finding(name, Some(commit), "Correct its name in `repos`, or give the token access to it."));
    }
    findings
}

/// A local model's download has time of its own.
async fn embeddings(services: &Services) -> Finding {
    let probe = async {
        let embedder = services.vectors.as_ref()?.embedder();
        Some(match progress::during(services, "loading the embedding model", embedder.ready()).await {
            Ok(()) => embedder.probe(&brief()).await,
            Err(error) => Err(error),
        })
    };
    let remedy = "Check `embed.model`, and HF_ENDPOINT or else `embed.base_url` and `embed.api_key`.";
    Finding { subject: "embeddings".into(), result: probe.await, remedy }
}

/// What the token can and cannot read, in the first of `repos`, or else in a private repository that it sees. A missing
/// permission is no failure: a job that needs it says so, and a fine-grained token cannot be given Checks at all.
async fn permissions(services: &Services, cx: &RequestContext) -> Vec<String> {
    let (GitHub { repos, probe, .. }, mut found) = (&*services.github, Vec::new());
    for name in &services.settings.repos {
        if let Ok(Reference::GitHub(link)) = services.catalog.parse(name) {
            found.extend(repos.get(cx, &link.repo).await.ok().filter(|repo| !found.contains(repo)));
        }
    }
    if !found.iter().any(|repo| repo.private) {
        found.extend(probe.a_private_repository(cx).await);
    }
    found.sort_by_key(|repo| !repo.private);
    let mut lines = Vec::new();
    for repo in found.iter().take(MAX_REPOS_PROBED) {
        let (name, reads) = (&repo.full_name, probe.reads(cx, repo).await);
        let readable: Vec<_> = reads.iter().filter(|(_, result)| result.is_ok()).map(|(kind, _)| *kind).collect();
        lines.extend((!readable.is_empty()).then(|| format!("ok    {name}: can read {}", readable.join(", "))));
        for (kind, result) in reads {
            lines.extend(result.err().map(|error| format!("no    {name}: cannot read {kind}: {error}")));
        }
    }
    if !found.iter().any(|repo| repo.private) {
        lines.push("off   private repositories: GitHub shows none".into());
    }
    lines
}
