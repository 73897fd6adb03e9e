//! A JSON schema for a reply: the forms of it that providers take, and the check that is always made here.

use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use serde_json::{Deserializer, Map, Value, json};

use super::thinking::END_OF_THOUGHT;
use crate::error::{Error, Result};

const MOST_BYTES: usize = 32 << 10;
/// References that refer to references multiply the work of checking a value.
const MOST_REFERENCES: usize = 32;
/// Brackets in one reply that are tried as the start of a value.
const MOST_TRIES: usize = 200;
const MOST_FAULT_CHARS: usize = 200;
/// Keywords that a provider's strict mode refuses.
const NOT_STRICT: [&str; 8] =
    ["allOf", "oneOf", "not", "if", "patternProperties", "dependentRequired", "uniqueItems", "prefixItems"];
const BOUNDS: [&str; 9] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Clones share the compiled form.
#[derive(Clone)]
pub struct Schema(Arc<(Value, Validator)>);

impl Schema {
    /// A reference to another document is an error: nothing is ever fetched.
    pub fn new(schema: Value) -> Result<Self> {
        let text = schema.to_string();
        if !schema.is_object() {
            return Err(Error::invalid("`schema` must be a JSON Schema object, such as {\"type\": \"object\"}"));
        }
        if text.len() > MOST_BYTES || text.matches("\"$ref\"").count() > MOST_REFERENCES {
            let limits = format!("{MOST_BYTES} bytes and {MOST_REFERENCES} references");
            return Err(Error::invalid(format!("`schema` is over its limits of {limits}")));
        }
        let validator = jsonschema::options().with_pattern_options(PatternOptions::regex()).build(&schema);
        let validator = validator.map_err(|cause| Error::invalid(format!("`schema` cannot be used: {cause}")))?;
        Ok(Self(Arc::new((schema, validator))))
    }

    /// The schema of an object whose property `name` lists an entry for each of `count` numbered things. An entry has
    /// its `id`, from 1, and all of `properties`.
    pub fn one_for_each(name: &str, count: usize, properties: Value) -> Value {
        let mut all = Map::from_iter([("id".into(), json!({"type": "integer", "enum": Vec::from_iter(1..=count)}))]);
        all.extend(properties.as_object().cloned().unwrap_or_default());
        let entry = json!({"type": "object", "properties": all, "required": Vec::from_iter(all.keys())});
        let list = json!({"type": "array", "items": entry, "minItems": count, "maxItems": count});
        json!({"type": "object", "properties": {name: list}, "required": [name]})
    }

    pub fn as_written(&self) -> &Value {
        &self.0.0
    }

    /// With its objects closed, if providers can enforce it: an object at the root, and no optional property.
    pub(super) fn strict(&self) -> Option<Value> {
        let mut schema = self.as_written().clone();
        let mut is_strict = schema["type"] == "object";
        visit(&mut schema, &mut |node| {
            let is_typed = ["type", "$ref", "anyOf", "enum", "const"].iter().any(|&keyword| node.contains_key(keyword));
            is_strict &= is_typed && !NOT_STRICT.iter().any(|&keyword| node.contains_key(keyword));
            if let Some(Value::Object(properties)) = node.get("properties") {
                let required = node.get("required").and_then(Value::as_array);
                is_strict &= properties.keys().all(|name| required.is_some_and(|all| all.iter().any(|it| it == name)));
                is_strict &= *node.entry("additionalProperties").or_insert(false.into()) == false;
            } else {
                is_strict &= node.get("type").is_none_or(|kind| kind != "object");
            }
        });
        is_strict.then_some(schema)
    }

    /// The strict form for Anthropic, which refuses bounds.
    pub(super) fn strict_without_bounds(&self) -> Option<Value> {
        let mut schema = self.strict()?;
        visit(&mut schema, &mut |node| node.retain(|keyword, _| !BOUNDS.contains(&keyword.as_str())));
        Some(schema)
    }

    /// The one value in a reply that matches, whatever prose or Markdown is around it; or what is wrong with the reply.
    pub(super) fn extract(&self, reply: &str) -> Result<Value, String> {
        let values = serde_json::from_str(reply).map(|whole| vec![whole]).or_else(|_| values_in(reply))?;
        let (mut matching, others): (Vec<_>, Vec<_>) = values.into_iter().partition(|value| self.0.1.is_valid(value));
        matching.dedup();
        if matching.len() > 1 {
            return Err("it holds several different JSON values".into());
        }
        matching.pop().ok_or_else(|| {
            let likeliest = others.iter().max_by_key(|value| value.is_object());
            let fault = likeliest.and_then(|value| self.0.1.validate(value).err());
            let fault = fault.map(|fault| format!("at `{}`, {}", fault.instance_path(), fault.masked()));
            fault.map_or("it holds no JSON".into(), |fault| fault.chars().take(MOST_FAULT_CHARS).collect())
        })
    }
}

fn visit(schema: &mut Value, each: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(node) = schema else { return };
    each(node);
    for (keyword, inner) in node {
        match (keyword.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|inner| visit(inner, each));
            }
            ("anyOf", Value::Array(listed)) => listed.iter_mut().for_each(|inner| visit(inner, each)),
            ("items", inner) => visit(inner, each),
            _ => {}
        }
    }
}

/// The objects and arrays that stand in prose. Those before an end of thought are drafts: some chat templates open the
/// thought themselves, so that only its end is in the reply.
fn values_in(reply: &str) -> Result<Vec<Value>, String> {
    let (mut values, mut rest) = (Vec::new(), reply);
    for _ in 0..MOST_TRIES {
        let (prose, start) = rest.split_at(rest.find(['{', '[']).unwrap_or(rest.len()));
        if prose.contains(END_OF_THOUGHT) {
            values.clear();
        }
        let mut reader = Deserializer::from_str(start).into_iter();
        rest = match reader.next() {
            None => return Ok(values),
            Some(Ok(value)) => {
                values.push(value);
                &start[reader.byte_offset()..]
            }
            // A piece of a broken object must not pass for the whole.
            Some(Err(cause)) if start[1..].trim_start().starts_with(['"', '{']) => {
                &start[start.find(END_OF_THOUGHT).ok_or_else(|| format!("its JSON is malformed ({cause})"))?..]
            }
            Some(Err(_)) => &start[1..],
        };
    }
    Err("it is mostly not JSON".into())
}

#[cfg(test)]
mod tests {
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
    fn an_unusable_schema_is_refused() {
        for schema in [json!("object"), json!({"type": "thing"}), json!({"$ref": "other.json"})] {
            assert!(Schema::new(schema).err().unwrap().detail.starts_with("`schema`"));
        }
    }
}
