//! What watched repositories cost: to index, to push to, to ask, to grep and to embed.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::corpus::{Corpus, QUESTIONS, check_out, text_bytes};
use crate::fake::github::FakeGitHub;
use crate::fake::world::{File, Files};
use crate::number;
use crate::process::{commands_cpu_secs, output};
use crate::scene::{Cores, Scene};

/// CPU time is counted in hundredths of a second, so what is cheap is asked until it has taken this long.
const MIN_CPU_SECS: f64 = 1.0;
const PUSHES: usize = 10;
const FIRST: &str = "acme/r0";
/// N-grams narrow the first two.
const PATTERNS: [&str; 3] = ["Retry-After", r"fn\s+poll_\w+_ready", r"\b[A-Z]{9}\d"];

/// A service that has indexed all its repositories, and what that took.
struct Watching {
    scene: Scene,
    cpu_secs: f64,
    calls: usize,
}

/// One repository, and one of ten times the files.
pub async fn repository() {
    println!("\nOne watched repository. The target for ten times the files is 11 times the CPU to index.");
    println!("  files  text MB  index s  question ms  grep ms  symbol ms  outline ms  push ms  its calls");
    let large = Corpus::load(number("FILES", 10_000)).cut(1).remove(0);
    let small = large.iter().step_by(10).map(|(path, file)| (path.clone(), file.clone())).collect();
    for repo in [[small], [large]] {
        let it = Watching::start(&repo, &[("watch.poll_secs", "1")]).await;
        let question = it.question_ms(FIRST).await;
        let grep = it.cpu_ms("/v1/grep", |_| json!({"repo": FIRST, "pattern": PATTERNS[1], "regex": true})).await;
        let outline = it.cpu_ms("/v1/outline", |_| json!({"repo": FIRST})).await;
        let (symbol, (push, calls)) = (it.symbol_ms(FIRST).await, it.push(&repo[0]).await);
        let (files, mb, index) = (repo[0].len(), text_bytes(&repo) as f64 / 1e6, it.cpu_secs);
        println!(
            "{files:7}{mb:9.1}{index:9.1}{question:13.2}{grep:9.2}{symbol:11.2}{outline:12.2}{push:9.0}{calls:11.1}"
        );
    }
}

/// A company beside every tenth of its repositories, and its grep beside ripgrep.
pub async fn company() {
    println!("\nA company. The targets for ten times the repositories are 11 times to index, and 3 for a question.");
    println!(
        "repos   files  text MB  index s  its calls  question ms  symbol ms  not mapped MB  descriptors  disk/text"
    );
    let all = Corpus::load(number("FILES", 200_000)).cut(number("REPOS", 1000));
    let tenth: Vec<_> = all.iter().step_by(10).cloned().collect();
    company_row(&tenth).await;
    beside_ripgrep(&company_row(&all).await, &all).await;
}

async fn company_row(repos: &[Files]) -> Watching {
    let it = Watching::start(repos, &[]).await;
    let (question, symbol) = (it.question_ms("acme/*").await, it.symbol_ms("acme/*").await);
    let (files, text, process) =
        (repos.iter().map(Files::len).sum::<usize>(), text_bytes(repos) as f64, &it.scene.process);
    print!(
        "{:5}{files:8}{:9.0}{:9.1}{:11}{question:13.2}{symbol:11.1}",
        repos.len(),
        text / 1e6,
        it.cpu_secs,
        it.calls
    );
    println!("{:15}{:13}{:11.2}", process.memory_mb("RssAnon"), process.descriptors(), it.scene.disk_bytes() / text);
    it
}

async fn beside_ripgrep(it: &Watching, repos: &[Files]) {
    let folder = tempfile::tempdir().unwrap();
    check_out(repos, folder.path());
    println!("{:24}  lines  ripgrep's  CPU ms  ripgrep's   ratio", "pattern");
    for pattern in PATTERNS {
        let request = |_| json!({"repo": "acme/*", "pattern": pattern, "regex": true});
        let (lines, own) = (it.ask("/v1/grep", request(0)).await["total"].take(), it.cpu_ms("/v1/grep", request).await);
        let before = commands_cpu_secs();
        let its_lines = output(Command::new("rg").args(["-uuu", "-e", pattern]).arg(folder.path())).lines().count();
        let (lines, its) = (lines.to_string(), 1000.0 * (commands_cpu_secs() - before));
        println!("{pattern:24}{lines:>7}{its_lines:11}{own:8.1}{its:11.0}{:8.3}", own / its);
    }
}

/// It needs `EMBED_MODEL`, a folder or a name on Hugging Face.
pub async fn embedding() {
    let Ok(model) = std::env::var("EMBED_MODEL") else { return println!("\nSet EMBED_MODEL to measure embedding.") };
    let repo = Corpus::load(number("FILES", 200)).cut(1);
    let plain = Watching::start(&repo, &[]).await;
    let it = Watching::start(&repo, &[("embed.provider", "local"), ("embed.model", &model)]).await;
    let chunks = it.scene.metric("sluice_embedded").await;
    println!(
        "\nEmbedding {chunks} chunks: {:.1} CPU s for each 1,000.",
        1000.0 * (it.cpu_secs - plain.cpu_secs) / chunks
    );
    println!(
        "A question: {:.2} CPU ms, and {:.2} with no model.",
        it.question_ms(FIRST).await,
        plain.question_ms(FIRST).await
    );
}

impl Watching {
    async fn start(repos: &[Files], overrides: &[(&str, &str)]) -> Self {
        let github = FakeGitHub::start().await;
        for (number, files) in repos.iter().enumerate() {
            github.edit(&format!("acme/r{number}"), |repo| repo.push("main", files.clone()));
        }
        let scene = Scene::on(github, Cores::All, &[&[("repos", "acme/*")], overrides].concat()).await;
        let count = async |state| scene.metric(&format!("sluice_watched_repos{{state=\"{state}\"}}")).await as usize;
        while count("ready").await + count("failed").await < repos.len() {
            sleep(Duration::from_secs(1)).await;
        }
        let listed = scene.request("whole", "/v1/repos").json(&json!({})).send().await.unwrap().json::<Value>().await;
        for repo in listed.unwrap()["repos"].as_array().unwrap().iter().filter(|repo| repo["state"] != "ready") {
            println!("not indexed: {repo}");
        }
        // Merges and embedding go on after that.
        let mut cpu_secs = 0.0;
        while scene.process.cpu_secs() - cpu_secs > 0.03 || scene.metric("sluice_embed_backlog").await > 0.0 {
            cpu_secs = scene.process.cpu_secs();
            sleep(Duration::from_secs(1)).await;
        }
        Self { calls: scene.github.take_calls().len(), scene, cpu_secs }
    }

    async fn ask(&self, path: &str, body: Value) -> Value {
        let reply: Value = self.scene.request("whole", path).json(&body).send().await.unwrap().json().await.unwrap();
        assert!(reply["outcome"].is_string() && reply["usage"]["github_calls"] == 0, "{reply}");
        reply
    }

    /// The mean for one request, once it is warm.
    async fn cpu_ms(&self, path: &str, body: impl Fn(usize) -> Value) -> f64 {
        self.ask(path, body(0)).await;
        let (before, mut asked) = (self.scene.process.cpu_secs(), 0);
        while self.scene.process.cpu_secs() - before < MIN_CPU_SECS {
            self.ask(path, body(asked)).await;
            asked += 1;
        }
        1000.0 * (self.scene.process.cpu_secs() - before) / asked as f64
    }

    async fn question_ms(&self, repos: &str) -> f64 {
        let question = |n: usize| json!({"query": QUESTIONS[n % QUESTIONS.len()], "repos": repos, "sources": "code"});
        self.cpu_ms("/v1/retrieve", question).await;
        self.cpu_ms("/v1/retrieve", question).await
    }

    /// Its `paths` differ each time, so that no earlier reply serves.
    async fn symbol_ms(&self, repo: &str) -> f64 {
        self.cpu_ms("/v1/symbol", |n| json!({"repo": repo, "name": "set_timeout", "paths": format!("!none-{n}")})).await
    }

    /// The mean CPU time of a push of one file, with the polls meanwhile, and its calls without them.
    async fn push(&self, files: &Files) -> (f64, f64) {
        let (Scene { github, process, .. }, mut files) = (&self.scene, files.clone());
        let (before, _) = (process.cpu_secs(), github.take_calls());
        for number in 0..PUSHES {
            files.insert("pushed.py".into(), File::new(format!("PUSH = {number}\n")));
            let commit = github.edit(FIRST, |repo| repo.push("main", files.clone()));
            while !self.ask("/v1/repos", json!({})).await.to_string().contains(&commit) {
                sleep(Duration::from_millis(200)).await;
            }
        }
        let calls = github.count("/repos/")
            + github.world().calls.iter().filter(|it| it.body.to_string().contains("Blob")).count();
        (1000.0 * (process.cpu_secs() - before) / PUSHES as f64, calls as f64 / PUSHES as f64)
    }
}
