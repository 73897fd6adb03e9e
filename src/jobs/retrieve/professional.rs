//! Professional mode: one model call plans the searches, and one judges what they find.
//!
//! The model gives only words to search for and marks for numbered candidates. The repositories, sources and filters
//! are the request's, so nothing it says can widen what is read.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;

use super::pack::choose;
use super::plan::MAX_JUDGED;
use super::rerank::blend;
use super::{Context, Findings, Plan, find};
use crate::jobs::Services;
use crate::providers::llm::{Llm, Prompt, Schema, fence};
use crate::rank::best_lines;
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::{Masked, tokens};

const PLAN: &str = include_str!("prompts/plan.txt");
const JUDGE: &str = include_str!("prompts/judge.txt");

/// How much of the model's plan is used.
const MAX_SEARCHES: usize = 2;
const MAX_WORDS: usize = 5;
const MAX_SYMBOLS: usize = 6;
const MAX_RESTATED_CHARS: usize = 500;

const EXCERPT_TOKENS: std::ops::RangeInclusive<usize> = 60..=400;
/// For a candidate's fence, its number in the schema and a line about where it is from.
const LABEL_TOKENS: usize = 60;
const TOP_MARK: f32 = 10.0;
/// A mark below this is nearer to "only shares words" than to "would help".
const USEFUL_MARK: f32 = 2.5;
/// Sluice's own score settles the order among candidates with equal marks.
const JUDGE_WEIGHT: f32 = 0.7;

static PLAN_SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let texts = json!({"type": "array", "items": {"type": "string"}});
    let properties = json!({"question": {"type": "string"}, "symbols": texts,
                            "code_searches": texts, "issue_searches": texts, "repo_searches": texts});
    let required = ["question", "symbols", "code_searches", "issue_searches", "repo_searches"];
    Schema::new(json!({"type": "object", "properties": properties, "required": required})).expect("a valid schema")
});

#[derive(Deserialize)]
struct Advice {
    question: String,
    symbols: Vec<String>,
    code_searches: Vec<String>,
    issue_searches: Vec<String>,
    repo_searches: Vec<String>,
}

#[derive(Deserialize)]
struct Marks {
    marks: Vec<Mark>,
}

#[derive(Deserialize)]
struct Mark {
    id: usize,
    relevance: f32,
}

/// If either call fails, this gives what simple mode finds, with the failure as its gap.
pub async fn find_with_model(services: &Services, cx: &RequestContext, simple: &Plan) -> Result<Findings> {
    let llm = services.llm.as_ref().ok_or_else(|| Llm::missing("professional mode"))?;
    let instead = |error: &Error| Gap::from(error).reworded(format!("{error}; these are the results of simple mode"));
    // Each call leaves time for the search that must follow it, whether it works or fails.
    let plan = match advise(services, llm, &cx.portion(Portion::FirstTry), simple).await {
        Ok(advice) => advice.apply(simple),
        Err(error) => return Ok(despite(instead(&error), find(services, cx, simple).await?)),
    };
    let mut findings = find(services, cx, &plan).await?;
    let judging = cx.portion(Portion::LastStep);
    match judge(services, llm, &judging, &plan, findings.candidates.clone()).await {
        Ok(judged) => (findings.candidates, findings.is_rejected) = judged,
        Err(error) => {
            findings = match find(services, cx, simple).await {
                Ok(simple) if complete_sources(&simple) >= complete_sources(&findings) => {
                    despite(instead(&error), simple)
                }
                // The quota or the time ran out, and what the plan found is better than less.
                _ => despite(Gap::from(&error), findings),
            }
        }
    }
    Ok(findings)
}

fn despite(gap: Gap, mut findings: Findings) -> Findings {
    findings.gaps.insert(0, gap);
    findings
}

fn complete_sources(findings: &Findings) -> usize {
    findings.sources.values().filter(|source| source.report.is_complete()).count()
}

async fn advise(services: &Services, llm: &Llm, cx: &RequestContext, plan: &Plan) -> Result<Advice> {
    let (plan, limit) = (plan.clone(), llm.prompt_tokens());
    let write = move || Prompt::new(PLAN, &question_line(&plan, limit / 3), Some(PLAN_SCHEMA.clone()));
    llm.session(cx).ask_for(&services.cpu.run(cx, write).await?).await
}

/// A long stack trace is cut to its most telling lines. Masks are left out, or they would come back as search words.
fn question_line(plan: &Plan, max_tokens: usize) -> String {
    let line = |lead: &str, text: &Masked, max_tokens| {
        let (_, part) = best_lines(&plan.question, text, max_tokens).unwrap_or_default();
        format!("{lead}: {}", part.without_masks())
    };
    let earlier = &plan.earlier.questions;
    let lines = earlier.iter().map(|asked| line("Asked before", asked, max_tokens / 2 / earlier.len()));
    lines.chain([line("Question", &plan.query, max_tokens)]).collect::<Vec<_>>().join("\n")
}

impl Advice {
    /// The question's own words stay, for ranking and as the last search to try, so poor advice costs little.
    fn apply(self, simple: &Plan) -> Plan {
        let mut plan = Plan { is_judged: true, ..simple.clone() };
        let restated = format!("{:.MAX_RESTATED_CHARS$}", self.question.trim());
        let symbols: Vec<_> = self.symbols.iter().flat_map(|symbol| words(symbol)).take(MAX_SYMBOLS).collect();
        // On lines of their own, they would make a short question read as a report.
        let gap = if plan.query.contains('\n') { '\n' } else { ' ' };
        plan.advice = format!("{gap}{restated}{gap}{}", symbols.join(" "));
        plan.question = plan.question_without(0..0);
        // A question about private code may quote it, and the model draws out its names. The web hears only what was typed.
        if plan.is_public && !restated.is_empty() {
            plan.terms.web = restated.into();
        }
        let terms = &mut plan.terms;
        for (sets, advised) in [
            (&mut terms.code, self.code_searches),
            (&mut terms.issues, self.issue_searches),
            (&mut terms.repos, self.repo_searches),
        ] {
            let advised = advised.iter().map(|search| words(search)).filter(|words| !words.is_empty());
            let advised: Vec<_> = advised.take(MAX_SEARCHES).collect();
            if !advised.is_empty() {
                // Each search in a call adds to GitHub's time for it, which is metered.
                let own = sets.get(1).or(sets.first()).filter(|own| !advised.contains(own)).cloned();
                *sets = advised.into_iter().chain(own).collect();
            }
        }
        plan
    }
}

/// Without the qualifiers, such as `is:issue`, that models add out of habit. They would be searched for as words.
fn words(search: &str) -> Vec<String> {
    let is_qualifier = |word: &str| word.contains(':') && !word.contains("::") && !word.ends_with(':');
    let words = search.split_whitespace().filter(|word| !is_qualifier(word) && word.contains(char::is_alphanumeric));
    words.take(MAX_WORDS).map(|word| format!("{word:.100}")).collect()
}

/// The candidates with their marks blended in, and whether none was found useful.
async fn judge(
    services: &Services,
    llm: &Llm,
    cx: &RequestContext,
    plan: &Plan,
    candidates: Vec<Context>,
) -> Result<(Vec<Context>, bool)> {
    if candidates.is_empty() {
        return Ok((candidates, false));
    }
    let (plan, limit) = (plan.clone(), llm.prompt_tokens());
    let write = move || {
        // The shortlist comes first. It is chosen as the reply is, so that every source gets a hearing.
        let shortlist = choose(candidates.clone(), MAX_JUDGED);
        let (prompt, shown) = judge_prompt(&plan, &shortlist, limit)?;
        let is_shown = |context: &Context| shortlist[..shown].iter().any(|listed| listed.text == context.text);
        let others: Vec<_> = candidates.into_iter().filter(|context| !is_shown(context)).collect();
        Ok::<_, Error>((prompt, shown, shortlist.into_iter().take(shown).chain(others).collect::<Vec<_>>()))
    };
    let (prompt, shown, mut candidates) = services.cpu.run(cx, write).await??;
    let marks = llm.session(cx).ask(&prompt, |reply| read_marks(reply, shown)).await?;
    blend(&mut candidates, &marks, JUDGE_WEIGHT, "judge");
    Ok((candidates, marks.iter().all(|mark| mark * TOP_MARK < USEFUL_MARK)))
}

/// The prompt, and how many of the candidates it has room for.
fn judge_prompt(plan: &Plan, candidates: &[Context], limit: usize) -> Result<(Prompt, usize)> {
    let mut message = question_line(plan, limit / 5);
    let mut room = limit.saturating_sub(Prompt::new(JUDGE, &message, Some(marks_schema(candidates.len())?)).tokens());
    let each = (room / candidates.len()).saturating_sub(LABEL_TOKENS);
    let each = each.clamp(*EXCERPT_TOKENS.start(), *EXCERPT_TOKENS.end());
    let mut shown = 0;
    for context in candidates {
        let excerpt = best_lines(&plan.question, &context.text, each).unwrap_or_default().1;
        let entry = format!("\n\nCandidate {}:\n{}", shown + 1, fence(&format!("{}\n{excerpt}", context.label())));
        let Some(left) = room.checked_sub(tokens::count(&entry)) else { break };
        (room, shown) = (left, shown + 1);
        message += &entry;
    }
    if shown == 0 {
        return Err(Error::new(Code::TooLarge, "`llm.context_tokens` leaves no room to judge a candidate"));
    }
    Ok((Prompt::new(JUDGE, &message, Some(marks_schema(shown)?)), shown))
}

fn marks_schema(count: usize) -> Result<Schema> {
    let mark = json!({"relevance": {"type": "integer", "minimum": 0, "maximum": TOP_MARK as u32}});
    Schema::new(Schema::one_for_each("marks", count, mark))
}

/// From 0 to 1, in the candidates' order.
fn read_marks(reply: &str, count: usize) -> Result<Vec<f32>> {
    let Marks { mut marks } = serde_json::from_str(reply).map_err(|fault| Error::invalid(fault.to_string()))?;
    marks.sort_by_key(|mark| mark.id);
    if !marks.iter().map(|mark| mark.id).eq(1..=count) {
        return Err(Error::invalid("each candidate needs exactly one mark"));
    }
    Ok(marks.iter().map(|mark| mark.relevance / TOP_MARK).collect())
}
