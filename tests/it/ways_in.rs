//! MCP, Dify and the terminal tell what the HTTP reply tells.

use std::collections::HashMap;

use regex::Regex;
use serde_json::{Value, json};
use sluice::internal::tokens;

use crate::fake::github::FakeGitHub;
use crate::fake::model::{FakeModel, say};
use crate::fake::world::files;
use crate::harness::{Sluice, command, each, folder};
use crate::several_repos::troubled;

const WORDS: [&str; 6] = ["coupon", "parcel", "refund", "ledger", "invoice", "basket"];

async fn mcp(sluice: &Sluice, method: &str, params: Value) -> Value {
    sluice.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await.ok()["result"]
        .take()
}

/// Three repositories of two versions each, whose files share some functions, at other lines. Gives each file's text by
/// its short commit and path.
fn versions(github: &FakeGitHub, random: &mut fastrand::Rng) -> HashMap<(String, String), String> {
    let mut function = |n: usize| {
        let line = |_| format!("    {}_{} = {n}\n", WORDS[random.usize(..6)], random.u8(..));
        let body: String = (0..n % 5 * 9 + 2).map(line).collect();
        format!("def {}_{n}():\n{body}", WORDS[n % 6])
    };
    let functions: Vec<_> = (0..12).map(&mut function).collect();
    let mut texts = HashMap::new();
    for (repo, tag) in ["o/a", "o/b", "o/c"].into_iter().flat_map(|repo| [(repo, "main"), (repo, "v1")]) {
        let mut file = |path| {
            (path, Vec::from_iter((0..random.usize(1..3)).map(|_| &*functions[random.usize(..12)])).join("\n\n"))
        };
        let pushed = ["x.py", "y.py", "lib/z.py"].map(&mut file);
        let commit = github.edit(repo, |repo| repo.push(tag, files(&pushed)));
        texts.extend(pushed.map(|(path, text)| ((commit[..12].to_owned(), path.to_owned()), text)));
    }
    texts
}

#[tokio::test]
async fn mcps_text_holds_to_the_http_reply() {
    let (github, mut random) = (troubled().await, fastrand::Rng::with_seed(59));
    let texts = versions(&github, &mut random);
    let sluice = Sluice::start(&github, &[]).await;
    let header = Regex::new(r"^# (\S+)@(\w{12})(?: \(cite as \S+\))?(?: \(ref (\S+)\))?$").unwrap();
    let hit = Regex::new(r"^(##|-) (\S+):(\d+)-(\d+)(?: \(score [0-9.]+(?:, excerpt (\d+)-(\d+))?\))?").unwrap();
    let mut seen = HashMap::<&str, usize>::new();
    for _ in 0..30 {
        let mut repos = vec!["o/a", "o/a@v1", "o/b", "o/b@v1", "o/c@v1", "acme/empty", "acme/down"];
        random.shuffle(&mut repos);
        repos.truncate(random.usize(3..=7));
        let (query, top_n) = (format!("{} {}", WORDS[random.usize(..6)], WORDS[random.usize(..6)]), random.usize(1..6));
        let mut asked = json!({"query": query, "repos": repos, "sources": "code", "top_n": top_n + 5});
        let reply = sluice.post("/v1/retrieve", asked.clone()).await.ok();
        let budget = random.usize(300..1500);
        (asked["top_n"], asked["max_tokens"]) = (top_n.into(), budget.into());
        let result = mcp(&sluice, "tools/call", json!({"name": "retrieve", "arguments": asked})).await;
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(tokens::count(text) <= budget, "{text}");
        for gap in reply["gaps"].as_array().into_iter().flatten() {
            assert!(text.contains(gap["detail"].as_str().unwrap()), "{text}");
            *seen.entry("gap").or_default() += 1;
        }

        let (lines, mut contexts) = (text.lines().collect::<Vec<_>>(), reply["contexts"].as_array().unwrap().iter());
        let mut under = None;
        for (at, line) in lines.iter().enumerate() {
            under = header.captures(line).or(under);
            let Some(shown) = hit.captures(line) else { continue };
            let (under, context) = (under.as_ref().unwrap(), contexts.next().unwrap());
            let number = |group| shown.get(group).map(|it| it.as_str().parse::<usize>().unwrap());
            let cited = ["repo", "path", "start_line", "end_line"].map(|field| &context[field]);
            assert_eq!(json!(cited), json!([&under[1], &shown[2], number(3), number(4)]), "{text}");
            assert!(context["commit"].as_str().unwrap().starts_with(&under[2]), "{text}");
            let is_v1 = github.edit(&under[1], |repo| repo.refs["v1"].starts_with(&under[2]));
            assert_eq!(under.get(3).map(|it| it.as_str()), is_v1.then_some("v1"), "{text}");

            let mut next = at + 1;
            if &shown[1] == "##" {
                let (first, last) = (number(5).or(number(3)).unwrap(), number(6).or(number(4)).unwrap());
                let file: Vec<_> = texts[&(under[2].to_owned(), shown[2].to_owned())].lines().collect();
                next += last - first + 3;
                assert_eq!((&lines[at + 2..next - 1], lines[next - 1]), (&file[first - 1..last], "```"), "{text}");
            }
            for copy in context["copies"].as_array().into_iter().flatten() {
                let [repo, commit, path] = ["repo", "commit", "path"].map(|field| copy[field].as_str().unwrap());
                let (start, end) = (format!("{repo}@{commit:.12}"), format!(" {path}:{}", copy["start_line"]));
                let mut told = lines[next].trim_start_matches("[also in ").trim_end_matches(']').split("; ");
                assert!(told.any(|it| it.starts_with(&start) && it.ends_with(&end)), "{text}");
                *seen.entry("copy").or_default() += 1;
            }
            let kind = if number(5).is_some() {
                "excerpt"
            } else if &shown[1] == "-" {
                "pointer"
            } else {
                "whole"
            };
            *seen.entry(kind).or_default() += 1;
        }
    }
    assert_eq!(seen.len(), 5, "{seen:?}");
}

#[tokio::test]
async fn gaps_that_do_not_fit_a_page_are_counted() {
    let github = troubled().await;
    let sluice = Sluice::start(&github, &[]).await;
    let repos: Vec<_> = (0..19).map(|n| format!("acme/down{n}")).chain(["acme/shop".into()]).collect();
    let arguments = json!({"query": "coupon", "repos": repos, "sources": "code", "max_tokens": 300});
    let result = mcp(&sluice, "tools/call", json!({"name": "retrieve", "arguments": arguments})).await;
    let text = result["content"][0]["text"].as_str().unwrap();
    let told = text.matches("[code incomplete: acme/down").count();
    assert!(told > 0 && text.contains(&format!("{} more gaps", 19 - told)) && tokens::count(text) <= 300, "{text}");
}

#[tokio::test]
async fn dify_and_the_terminal_tell_every_gap_and_copy() {
    let github = troubled().await;
    let huge = format!("var only_here;{}", " ".repeat(2 << 20));
    github.push("acme/big", &[("all.js", &*huge), ("needs.txt", "httpx\n")]);
    github.push("acme/twin", &[("needs.txt", "httpx\n")]);
    let sluice = Sluice::start(&github, &[]).await;
    sluice.post("/v1/retrieve", json!({"query": "x", "repos": ["acme/big", "acme/twin"]})).await.ok();
    let dify = async |body: Value| sluice.post("/dify/retrieval", body).await;
    let missed = dify(json!({"knowledge_id": "acme/big", "query": "only_here"})).await;
    assert!(missed.body["error_msg"].as_str().unwrap().contains("1 file was not searched"), "{}", missed.text);

    let condition = json!({"conditions": [{"name": "repo", "comparison_operator": "is", "value": "acme/twin"}]});
    let all = "acme/big, acme/twin@main, acme/empty, acme/down";
    let reply = dify(json!({"knowledge_id": all, "query": "httpx", "metadata_condition": condition})).await.ok();
    let metadata = &reply["records"][0]["metadata"];
    assert!(metadata["url"].as_str().unwrap().contains("/acme/twin/") && metadata["ref"] == "main", "{reply}");
    assert_eq!(each(&metadata["copies"], "repo"), ["acme/big"]);
    let gaps = ["acme/empty has", "acme/down: ", "`all.js`"];
    assert!(gaps.iter().all(|gap| metadata["incomplete"].as_str().unwrap().contains(gap)), "{reply}");

    let home = folder::<&str>(&[]);
    let ask = async |query: &str, repos: &str| {
        let repos = repos.split(", ").flat_map(|repo| ["--repo", repo]);
        let ended = command(&github, home.path(), &[]).args(["ask", query]).args(repos).output().await.unwrap();
        (ended.status.code(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
    };
    let (code, said) = ask("only_here", "acme/big").await;
    assert!(code == Some(3) && said.contains("1 file was not searched") && !said.contains("nothing matched"), "{said}");
    let (code, said) = ask("httpx", all).await;
    assert!(code == Some(0) && gaps.iter().all(|gap| said.contains(gap)), "{said}");
    assert!(said.contains("acme/twin@main") && said.contains("also in acme/"), "{said}");
}

#[tokio::test]
async fn the_tool_list_is_short_and_as_reviewed() {
    let sluice = FakeModel::start(|_| say("")).await.sluice(&FakeGitHub::start().await, &[]).await;
    let tools = mcp(&sluice, "tools/list", json!({})).await["tools"].take();
    let size = tokens::count(&tools.to_string());
    assert!(!each(&tools, "name").is_empty() && size < 2500, "{size} tokens");
    let tool = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let fields =
            schema["properties"].as_object().unwrap().iter().map(|(name, field)| format!("  {name} {field}\n"));
        format!(
            "{} {}\n  required {}\n{}",
            tool["name"],
            tool["description"],
            schema["required"],
            String::from_iter(fields)
        )
    };
    insta::assert_snapshot!(String::from_iter(tools.as_array().unwrap().iter().map(tool)));
}
