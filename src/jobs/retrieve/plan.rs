//! A checked request, and the searches that will answer it.

use std::ops::Range;

use super::projects::Projects;
use super::query::{Earlier, read_query};
use super::{Request, Source, link};
use crate::catalog::Reference;
use crate::github::{Link, Scope, Search};
use crate::jobs::Services;
use crate::rank::Question;
use crate::report::{Error, Result, within};
use crate::runtime::RequestContext;
use crate::text::{Filter, Masked};

const MAX_REPOS: usize = 20;
pub const MAX_CONTEXTS: usize = 100;
pub const MAX_JUDGED: usize = 30;

#[derive(Clone)]
pub struct Plan {
    pub query: Masked,
    pub earlier: Earlier,
    pub question: Question,
    /// What a model added to `query`, for `question` to be read from.
    pub advice: String,
    pub filter: Filter,
    /// Empty for an open question.
    pub repos: Vec<Reference>,
    /// Where an open question says to look.
    pub scope: Scope,
    /// Those that an open question names, once they have been looked for.
    pub projects: Projects,
    /// It is known to be about no private code: it names no repository or owner, and the caller has no folder and no key that is
    /// confined to some repositories.
    pub is_public: bool,
    pub sources: Vec<Source>,
    pub are_sources_named: bool,
    pub terms: Terms,
    pub top_n: usize,
    /// How many candidates a reranker will score, and whether a model will mark them.
    pub reranked: usize,
    pub is_judged: bool,
    pub max_tokens: Option<usize>,
    /// The globs of `filter`, as they were typed.
    pub paths: Vec<String>,
    pub explain: bool,
}

/// For each of GitHub's searches, the sets of words to try, strictest first.
#[derive(Clone)]
pub struct Terms {
    pub code: Vec<Vec<String>>,
    pub issues: Vec<Vec<String>>,
    pub repos: Vec<Vec<String>>,
    /// A search engine does best with the question as it was put.
    pub web: Masked,
}

impl Plan {
    pub async fn new(services: &Services, cx: &RequestContext, request: Request) -> Result<Self> {
        within("the number of `repos`", request.repos.len(), 0..=MAX_REPOS)?;
        let mut repos = Vec::new();
        for text in &request.repos {
            let reference = services.catalog.parse(text)?;
            if !repos.contains(&reference) {
                repos.push(reference);
            }
        }
        Box::pin(link::follow(services, cx, &request.query, &mut repos)).await;
        let is_public =
            repos.is_empty() && cx.caller.confined_to().is_none() && services.catalog.local(&cx.caller).is_empty();
        let (is_quick, has_web) = (request.is_quick_to_read(), services.web.is_some());
        let reranked = services.reranker.as_ref().map_or(0, |reranker| reranker.settings.candidates);
        let read = move || Ok(Self { reranked, ..Self::read(&request, repos, is_public, has_web)? });
        if is_quick { read() } else { services.cpu.run(cx, read).await? }
    }

    /// Masks the question and compiles the globs.
    fn read(request: &Request, repos: Vec<Reference>, is_public: bool, has_web: bool) -> Result<Self> {
        let (query, earlier) = (read_query(&request.query)?, Earlier::of(&request.history));
        let (scope, query) = if repos.is_empty() { Scope::take_from(&query)? } else { (Scope::default(), query) };
        let (question, is_public) = (earlier.then(&query), is_public && scope == Scope::default());
        if query.is_redacted() && question.search_terms().is_empty() {
            return Err(Error::invalid("`query` holds only a credential, which is never searched for; add some words"));
        }
        Ok(Self {
            terms: Terms::of(&question, &query, &earlier.words),
            filter: Filter::new(&request.paths, &request.languages)?,
            top_n: within("`top_n`", request.top_n.unwrap_or(4), 1..=MAX_CONTEXTS)?,
            max_tokens: request.max_tokens.map(|most| within("`max_tokens`", most, 1..=usize::MAX)).transpose()?,
            reranked: 0,
            is_judged: false,
            paths: request.paths.clone(),
            explain: request.explain,
            sources: sources(request, &repos, is_public && has_web),
            are_sources_named: !request.sources.is_empty(),
            advice: String::new(),
            projects: Projects::default(),
            query,
            earlier,
            question,
            repos,
            scope,
            is_public,
        })
    }

    /// As it reads without these bytes of `query`.
    pub fn question_without(&self, span: Range<usize>) -> Question {
        let rest = |query: &str| format!("{}{}{}", &query[..span.start], &query[span.end..], self.advice);
        self.earlier.then(&self.query.map(rest).trimmed())
    }

    /// For a question that turns out to be about private code: the web hears of it only if asked, and as it was typed.
    pub fn keep_from_the_web(&mut self) {
        self.sources.retain(|source| self.are_sources_named || *source != Source::Web);
        self.terms.web = Terms::of(&self.earlier.then(&self.query), &self.query, &self.earlier.words).web;
    }

    /// A judge is offered more chunks of the best files.
    pub fn for_code(&self) -> Self {
        let question = if self.is_judged { self.question.in_depth() } else { self.question.clone() };
        Self { question: question.explained(self.explain), ..self.clone() }
    }

    /// How many contexts a source should offer, so that enough are left when duplicates are gone.
    pub fn candidates(&self) -> usize {
        self.top_n.max(self.reranked).max(if self.is_judged { MAX_JUDGED } else { 0 }) + 10
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.repos.iter().filter_map(|reference| match reference {
            Reference::GitHub(link) => Some(link),
            Reference::Local(_) | Reference::Pattern(_) => None,
        })
    }

    /// In named repositories the language is not asked for, since GitHub would judge by each one's main language.
    pub fn searches(&self, term_sets: &[Vec<String>], repos: &[String]) -> Result<Vec<Search>> {
        if term_sets.is_empty() {
            return Err(Error::invalid("`query` has no word that GitHub could search for"));
        }
        let languages = self.filter.languages().iter().filter(|_| repos.is_empty()).map(|language| language.name());
        let shared = Search {
            terms: Vec::new(),
            repos: repos.to_vec(),
            scope: self.scope.clone(),
            paths: self.paths.clone(),
            languages: languages.collect(),
        };
        Ok(term_sets
            .iter()
            .map(|terms| Search { terms: terms.iter().map(Masked::new).collect(), ..shared.clone() })
            .collect())
    }
}

impl Terms {
    /// GitHub requires every word, and a whole question's words are seldom all in one place.
    fn of(question: &Question, query: &Masked, earlier: &[String]) -> Self {
        let own = question.search_terms();
        // A follow-up of one word is about what came before it. One of more may have changed the subject.
        let words = if own.len() < 2 && !earlier.is_empty() { earlier } else { &own };
        let both: Vec<_> = own.iter().take(2).chain(earlier.iter().take(2)).cloned().collect();
        let sets = |sizes: &[usize]| {
            let of_size = |&size: &usize| words.iter().take(size).cloned().collect();
            let mut sets: Vec<Vec<_>> =
                (!earlier.is_empty()).then(|| both.clone()).into_iter().chain(sizes.iter().map(of_size)).collect();
            sets.dedup();
            sets.retain(|set| !set.is_empty());
            sets
        };
        let asked = question.error_message().map_or(query.without_masks(), Into::into);
        Self {
            code: sets(&[3, words.len().div_ceil(2).min(2)]),
            issues: sets(&[4, 2, 1]),
            repos: sets(&[3, 2, 1]),
            web: format!("{asked} {}", earlier.join(" ")).trim().into(),
        }
    }
}

fn sources(request: &Request, repos: &[Reference], with_web: bool) -> Vec<Source> {
    let mut sources = if !request.sources.is_empty() {
        request.sources.clone()
    } else if repos.is_empty() {
        [Source::Code, Source::Issues, Source::Repos].into_iter().chain(with_web.then_some(Source::Web)).collect()
    } else if repos.iter().all(|reference| matches!(reference, Reference::Local(_))) {
        vec![Source::Code]
    } else {
        vec![Source::Code, Source::Issues]
    };
    sources.sort();
    sources.dedup();
    sources
}
