use super::*;

fn list() -> Schema {
    let items = json!({"type": "array", "maxItems": 3, "items": {"type": "string"}});
    Schema::new(json!({"type": "object", "required": ["maximum"], "properties": {"maximum": items}})).unwrap()
}

#[test]
fn the_value_is_found_whatever_is_around_it() {
    let real = r#"{"maximum": ["a } </think>"]}"#;
    for reply in [
        real.to_owned(),
        format!("See [1] and {{this}}:\n```json\n{real}\n```\nDone."),
        format!(r#"Perhaps {{"maximum": []}} or {{"max</think>{real}"#),
        format!("{real} I repeat: {real}"),
    ] {
        assert_eq!(list().extract(&reply), Ok(json!({"maximum": ["a } </think>"]})), "{reply}");
    }
}

#[test]
fn a_fenced_value_stands_though_the_prose_quotes_code() {
    let (quote, real) = (r#"The call run({"cmd": user}) is unsafe:"#, r#"{"maximum": ["```"]}"#);
    let (fenced, draft) = (format!("```json\n{real}\n```"), "```\n{\"maximum\": []}\n```");
    for reply in [format!("{quote}\n{fenced}"), format!("{draft}</think>```py\n{quote}\n```\n{fenced}\n{quote}")] {
        assert_eq!(list().extract(&reply), Ok(json!({"maximum": ["```"]})), "{reply}");
    }
    let broken = format!("{draft}\n```json\n{{\"maximum\": [oops]}}\n```");
    assert!(list().extract(&broken).unwrap_err().contains("malformed"));
}

#[test]
fn a_faulty_or_ambiguous_reply_says_why() {
    for (reply, fault) in [
        ("No.", "no JSON"),
        (r#"{"maximum": [1]}"#, "at `/maximum/0`"),
        (r#"{"a": {"maximum": []}, oops}"#, "malformed"),
        (r#"{"maximum": ["a"]} or {"maximum": []}"#, "several"),
        (r#"{"maximum": []}</think>I give up."#, "no JSON"),
    ] {
        assert!(list().extract(reply).unwrap_err().contains(fault), "{reply}");
    }
}

#[test]
fn only_what_providers_can_enforce_is_called_strict() {
    let unbounded = json!({"maximum": {"type": "array", "items": {"type": "string"}}});
    assert_eq!(list().strict().unwrap()["additionalProperties"], false);
    assert_eq!(list().strict_without_bounds().unwrap()["properties"], unbounded);
    for loose in [json!({"type": "array"}), json!({"type": "object", "properties": unbounded})] {
        assert_eq!(Schema::new(loose).unwrap().strict(), None);
    }
}

#[test]
fn a_keyword_that_a_provider_may_refuse_is_not_sent_as_strict() {
    for (property, forms) in [
        (json!({"type": ["string", "null"], "format": "date"}), (true, true)),
        (json!({"type": "array", "items": {"$ref": "#"}}), (true, false)),
        (json!({"type": "array"}), (false, false)),
        (json!({"type": "array", "items": true}), (false, false)),
        (json!({"type": ["object", "null"]}), (false, false)),
        (json!({"type": "string", "format": "uri"}), (false, false)),
        (json!({"type": "string", "contentEncoding": "base64"}), (false, false)),
        (json!({"$ref": "#", "description": "More"}), (false, false)),
    ] {
        let schema = Schema::new(json!({"type": "object", "properties": {"a": property}, "required": ["a"]})).unwrap();
        assert_eq!((schema.strict().is_some(), schema.strict_without_bounds().is_some()), forms, "{property}");
    }
}

#[test]
fn a_nullable_enum_is_sent_as_alternatives_that_allow_the_same_values() {
    let words = json!({"type": "string", "enum": ["a", "b"]});
    for (property, sent) in [
        (json!({"type": ["string", "null"], "enum": ["a", "b", null]}), json!({"anyOf": [words, {"type": "null"}]})),
        (json!({"type": ["string", "null"], "enum": ["a", "b"]}), words.clone()),
        (json!({"type": "string", "enum": ["a", null, "b"]}), words.clone()),
    ] {
        let schema = Schema::new(json!({"type": "object", "properties": {"a": property}, "required": ["a"]})).unwrap();
        for form in [schema.strict(), schema.strict_without_bounds()] {
            assert_eq!(form.unwrap()["properties"]["a"], sent);
        }
    }
}

#[test]
fn patterns_and_replies_have_a_bounded_cost() {
    let with = |pattern: &str| Schema::new(json!({"pattern": pattern})).map(drop).map_err(|error| error.detail);
    for usual in [r"^CWE-\d{1,5}$", r"^[\w./-]{1,200}$", "^.{1,300}$", r"^\p{L}+$", "(?i)^[a-f0-9]{40}$"] {
        assert_eq!(with(usual), Ok(()));
    }
    assert!(with("^(a.{1,200}){1,200}x$").unwrap_err().contains("`maxLength`"));
    assert!(list().extract(&"[0],".repeat(30_000)).unwrap_err().contains("too many values"));
}

#[test]
fn a_fault_is_explained_only_where_that_costs_little() {
    let schema = Schema::new(json!({"anyOf": vec![false; 2500]})).unwrap();
    assert!(schema.extract("[1]").unwrap_err().contains("anyOf"));
    assert_eq!(schema.extract(&json!(vec![1; 4000]).to_string()).unwrap_err(), "it does not match the schema");
}

#[test]
fn a_schema_that_is_its_own_alternative_ends() {
    let schema = Schema::new(json!({"type": "object", "anyOf": [{"$ref": "#"}, {"required": ["a"]}]})).unwrap();
    assert_eq!(schema.extract(r#"{"a": 1}"#), Ok(json!({"a": 1})));
}

#[test]
fn an_unusable_schema_is_refused() {
    for schema in
        [json!("object"), json!({"type": "thing"}), json!({"$ref": "other.json"}), json!({"$dynamicRef": "#"})]
    {
        assert!(Schema::new(schema).err().unwrap().detail.starts_with("`schema`"));
    }
}
