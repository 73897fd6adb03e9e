//! An analyser of your own: it finds comments that contradict their code.
//!
//! ```sh
//! cargo run --example custom_analyzer -- http://127.0.0.1:11434/v1 qwen3-coder src/*.rs
//! ```
//!
//! Any OpenAI-compatible server will do. If it needs a key, put that in `MODEL_API_KEY`.

use std::process::ExitCode;
use std::{env, fs};

use sluice::{Analyzer, Batch, Finding, Model, ModelOptions, run_batches};

struct StaleComments;

impl Analyzer for StaleComments {
    type Output = Vec<Finding>;

    /// Batches with no comment in them are not worth a call.
    fn batches(&self, path: &str, text: &str, max_tokens: usize) -> Vec<Batch> {
        let has_comment = |batch: &Batch| ["//", "/*", "#"].iter().any(|mark| batch.text().contains(mark));
        Batch::split(path, text, max_tokens).into_iter().filter(has_comment).collect()
    }

    fn prompt(&self, _: &Batch) -> String {
        "Find comments that say something other than what the code does. Use the rule id `stale-comment`.".into()
    }

    fn schema(&self, batch: &Batch) -> Option<serde_json::Value> {
        Some(Finding::schema(batch))
    }

    fn parse(&self, batch: &Batch, reply: &str) -> Result<Vec<Finding>, sluice::Error> {
        Finding::parse(batch, reply)
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [base_url, name, paths @ ..] = &arguments[..] else { return Err("give BASE_URL MODEL FILE...".into()) };
    let files = paths.iter().map(|path| fs::read_to_string(path).map(|text| (path, text)));

    let mut options = ModelOptions::new("compatible", name);
    options.base_url = Some(base_url.clone());
    options.api_key = env::var("MODEL_API_KEY").ok();
    let model = Model::new(options).await?;

    let (mut findings, mut exit) = (Vec::new(), ExitCode::SUCCESS);
    for done in run_batches(&model, StaleComments, files.collect::<Result<Vec<_>, _>>()?, 4).await? {
        match done.result {
            Ok(found) => findings.extend(found),
            Err(error) => {
                let batch = done.batch;
                eprintln!("{}:{}-{} was not analysed: {error}", batch.path(), batch.start_line(), batch.end_line());
                exit = ExitCode::FAILURE;
            }
        }
    }
    for finding in Finding::merge(findings) {
        println!("{}:{}: {}", finding.path, finding.start_line, finding.message);
    }
    Ok(exit)
}
