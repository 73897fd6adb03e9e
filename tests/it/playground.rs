//! The pages as they are served. `tests/clients` tries them in a browser.

use serde_json::json;

use crate::harness::{Sluice, shop};

#[tokio::test]
async fn the_playground_needs_no_key_and_every_file_it_names_is_there() {
    let sluice = Sluice::start(&shop().await, &[("auth.keys", r#"[{"name": "a", "key": "k1"}]"#)]).await;
    let named = regex::Regex::new(r#"(?:"playground/|from "\./)([\w./-]+)""#).unwrap();
    let mut paths = vec!["/".to_owned(), "/playground/reference.js".to_owned()];
    let mut checked = 0;
    while let Some(path) = paths.get(checked) {
        let reply = sluice.get(path).await;
        assert_eq!(reply.status, 200, "{path}");
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        for path in named.captures_iter(&reply.text).map(|name| format!("/playground/{}", &name[1])) {
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        checked += 1;
    }
    let files = ["", "vendor"].map(|folder| std::fs::read_dir(format!("src/api/playground/{folder}")).unwrap());
    let names = files.into_iter().flatten().map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(checked, names.filter(|name| ["js", "css", "svg", "html"].iter().any(|it| name.ends_with(it))).count());
}

#[tokio::test]
async fn the_reference_asks_no_outside_validator() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    assert!(
        sluice.get("/docs").await.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'self'")
    );
    assert!(sluice.get("/docs/swagger-initializer.js").await.text.contains(r#""validatorUrl": "none""#));
}

/// GitHub renders such a file, and then ignores the lines in its link.
#[tokio::test]
async fn a_link_to_lines_of_prose_asks_for_the_plain_text() {
    let github = shop().await;
    github.push("acme/docs", &[("a.md", "coupon\n"), ("b.RST", "coupon\n"), ("c.py", "coupon\n")]);
    let sluice = Sluice::start(&github, &[]).await;
    for (path, line, ending) in [
        ("a.md", Some(1), "/a.md?plain=1#L1-L1"),
        ("b.RST", Some(1), "/b.RST?plain=1#L1-L1"),
        ("c.py", Some(1), "/c.py#L1-L1"),
        ("a.md", None, "/a.md"),
    ] {
        let read = sluice.post("/v1/file", json!({"repo": "acme/docs", "path": path, "start_line": line})).await.ok();
        assert!(read["url"].as_str().unwrap().ends_with(ending), "{read}");
    }
}
