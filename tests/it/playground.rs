//! The pages as they are served. `tests/clients` tries them in a browser.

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
