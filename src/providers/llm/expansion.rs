//! Bounds the work of checking a reply, which references and patterns can make far greater than a schema's size.

use percent_encoding::percent_decode_str;
use serde_json::Value;

const MAX_VALUES: usize = 10_000;
const MAX_DEPTH: usize = 128;
/// What these cost cannot be told from the schema's size.
const REFUSED: [&str; 4] = ["$dynamicRef", "$recursiveRef", "unevaluatedProperties", "unevaluatedItems"];
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN_BYTES: usize = 4096;
/// Ignoring the case of one wide class takes milliseconds.
const MAX_CASELESS_CLASSES: usize = 16;

/// With each reference written out.
#[derive(Debug, PartialEq)]
pub struct Size {
    pub values: usize,
    /// In `anyOf` and `oneOf`.
    pub alternatives: usize,
    pub patterns: usize,
    pub is_recursive: bool,
}

/// Or why the schema is too costly.
pub fn measure(schema: &Value) -> Result<Size, String> {
    let text = schema.to_string();
    if let Some(keyword) = REFUSED.iter().find(|keyword| text.contains(&format!("\"{keyword}\":"))) {
        return Err(format!("`{keyword}` is not supported"));
    }
    // An inner identifier would change what the references beneath it point at.
    let is_inner = |id: &str| text.matches(&format!("\"{id}\":\"")).count() > usize::from(schema[id].is_string());
    if text.contains("\"$ref\":") && (is_inner("$id") || (text.contains("/draft-04/") && is_inner("id"))) {
        return Err("with `$ref`, only the root may have an `$id`".into());
    }
    let mut walk = Walk { root: schema, ancestors: Vec::new(), values: 0, alternatives: 0, patterns: Vec::new() };
    let loops = walk.loops(schema)?;
    if loops > 1 {
        return Err("it refers to itself in several ways for the same value".into());
    }
    check_patterns(&walk.patterns)?;
    Ok(Size {
        values: walk.values,
        alternatives: walk.alternatives,
        patterns: walk.patterns.len(),
        is_recursive: loops == 1,
    })
}

fn check_patterns(patterns: &[&str]) -> Result<(), String> {
    if patterns.len() > MAX_PATTERNS || patterns.iter().map(|pattern| pattern.len()).sum::<usize>() > MAX_PATTERN_BYTES
    {
        return Err(format!("it has over {MAX_PATTERNS} patterns, or over {MAX_PATTERN_BYTES} bytes of them"));
    }
    let has_flag = |group: &str| group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i');
    let caseless = patterns.iter().filter(|pattern| pattern.split("(?").skip(1).any(has_flag));
    if caseless.flat_map(|pattern| pattern.matches(['[', '\\'])).count() > MAX_CASELESS_CLASSES {
        return Err(format!("its patterns with `(?i)` have over {MAX_CASELESS_CLASSES} classes and escapes"));
    }
    Ok(())
}

/// Goes through a schema as if each reference were written out.
struct Walk<'a> {
    root: &'a Value,
    ancestors: Vec<&'a Value>,
    values: usize,
    alternatives: usize,
    patterns: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    /// In how many ways one value can be led back to an enclosing schema. Two double the work at each level of a reply.
    fn loops(&mut self, node: &'a Value) -> Result<usize, String> {
        if self.ancestors.iter().any(|&ancestor| std::ptr::eq(ancestor, node)) {
            return Ok(1);
        }
        self.values += 1;
        if self.values > MAX_VALUES || self.ancestors.len() >= MAX_DEPTH {
            return Err(format!("with each `$ref` written out, it is over {MAX_VALUES} values or {MAX_DEPTH} levels"));
        }
        self.ancestors.push(node);
        let mut loops = self.each(node.as_array().into_iter().flatten())?.iter().sum();
        for (keyword, inner) in node.as_object().into_iter().flatten() {
            match (keyword.as_str(), inner) {
                ("anyOf" | "oneOf", Value::Array(all)) => self.alternatives += all.len(),
                ("pattern", Value::String(pattern)) => self.patterns.push(pattern),
                ("patternProperties", Value::Object(named)) => self.patterns.extend(named.keys().map(String::as_str)),
                _ => {}
            }
            loops += match (keyword.as_str(), inner) {
                ("$defs" | "definitions", _) => 0,
                ("$ref", Value::String(reference)) => self.loops(self.target(reference)?)?,
                // Each property is a different value.
                ("properties", Value::Object(named)) => self.each(named.values())?.into_iter().max().unwrap_or(0),
                ("patternProperties" | "dependentSchemas" | "dependencies", Value::Object(named)) => {
                    self.each(named.values())?.iter().sum()
                }
                _ => self.loops(inner)?,
            };
        }
        self.ancestors.pop();
        Ok(loops)
    }

    fn each(&mut self, nodes: impl Iterator<Item = &'a Value>) -> Result<Vec<usize>, String> {
        nodes.map(|node| self.loops(node)).collect()
    }

    fn target(&self, reference: &str) -> Result<&'a Value, String> {
        let pointer = reference.strip_prefix('#').map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
        target.ok_or_else(|| format!("`{reference:.100}` is not a pointer to a part of it, such as `#/$defs/name`"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    fn is_recursive(schema: &Value) -> Result<bool, String> {
        measure(schema).map(|size| size.is_recursive)
    }

    /// Each level refers twice to the next.
    fn doubling(keyword: &str, levels: usize) -> Value {
        let level = |n: usize| {
            let next = json!({keyword: format!("#/$defs/{}", n + 1)});
            (n.to_string(), if n < levels { json!({"anyOf": [next, next]}) } else { json!({"type": "null"}) })
        };
        json!({keyword: "#/$defs/0", "$defs": (0..=levels).map(level).collect::<Map<_, _>>()})
    }

    #[test]
    fn a_small_schema_cannot_ask_for_exponential_work() {
        let (root, list) = (json!({"$ref": "#"}), json!({"items": {"$ref": "#"}}));
        assert_eq!(is_recursive(&doubling("$ref", 5)), Ok(false));
        assert_eq!(is_recursive(&json!({"properties": {"left": root, "right": root, "more": list}})), Ok(true));
        for (schema, fault) in [
            (doubling("$dynamicRef", 18), "`$dynamicRef`"),
            (doubling("$recursiveRef", 18), "`$recursiveRef`"),
            (doubling("$ref", 15), "written out"),
            (json!({"anyOf": [list, list]}), "several ways"),
            (json!({"items": {"$id": "inner", "items": root}}), "`$id`"),
            (json!({"pattern": format!("(?i){}", r"\p{Any}".repeat(146))}), "`(?i)`"),
            (json!({"anyOf": vec![json!({"pattern": "a"}); 65]}), "64 patterns"),
            (json!({"$ref": "#anchor"}), "not a pointer"),
        ] {
            assert!(is_recursive(&schema).unwrap_err().contains(fault), "{schema}");
        }
    }
}
