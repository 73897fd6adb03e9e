//! A JSON schema for a reply, and the check that is always made here, whatever the provider enforces.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jsonschema::{PatternOptions, Validator};
use serde_json::{Deserializer, Map, Value, json};

use super::thinking::END_OF_THOUGHT;
use super::{expansion, strict};
use crate::report::{Error, Result};
use crate::text::Masked;

const MAX_BYTES: usize = 32 << 10;
const MAX_REFERENCES: usize = 32;
/// For all of a schema's patterns once compiled, and for one of them. Matching can cost this size for each character.
const MAX_REGEX_BYTES: [usize; 2] = [4 << 20, 1 << 20];
/// Each takes a token or more, so no real reply has as many.
const MAX_REPLY_VALUES: usize = 50_000;
/// At worst, each value of a reply is tried against each of its schema.
const MAX_COMPARISONS: usize = 20_000_000;
/// Saying what is wrong copies a value for each alternative that it fails, at each level of a recursive schema.
const MAX_COPIED_BYTES: usize = 4 << 20;
const QUICK_VALUES: usize = 500;
const QUICK_REPLY_BYTES: usize = 32 << 10;
/// Brackets or fences in one reply that are tried as the start of a value.
const MAX_TRIES: usize = 200;
const MAX_FAULT_CHARS: usize = 200;
const FENCE: &str = "```";

/// Clones share the compiled form.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    written: Value,
    validator: Validator,
    size: expansion::Size,
    strict: Option<Value>,
    strict_without_bounds: Option<Value>,
    is_refused: AtomicBool,
}

impl Schema {
    /// A reference to another document is an error: nothing is ever fetched. A caller's schema is made behind the
    /// `cpu` gate.
    pub fn new(mut schema: Value) -> Result<Self> {
        let text = schema.to_string();
        if !schema.is_object() {
            return Err(Error::invalid("`schema` must be a JSON Schema object, such as {\"type\": \"object\"}"));
        }
        if text.len() > MAX_BYTES || text.matches("\"$ref\"").count() > MAX_REFERENCES {
            let limits = format!("{MAX_BYTES} bytes and {MAX_REFERENCES} references");
            return Err(Error::invalid(format!("`schema` is over its limits of {limits}")));
        }
        let unusable = |cause: String| Error::invalid(format!("`schema` cannot be used: {cause}"));
        mask(&mut schema);
        let size = expansion::measure(&schema).map_err(unusable)?;
        let regex_bytes = (MAX_REGEX_BYTES[0] / size.patterns.max(1)).min(MAX_REGEX_BYTES[1]);
        let patterns = PatternOptions::regex().size_limit(regex_bytes).dfa_size_limit(regex_bytes);
        let validator = jsonschema::options().with_pattern_options(patterns).build(&schema).map_err(|cause| {
            let hint = "; a pattern may have no look-around or long repeat, for which there is `maxLength`";
            unusable(format!("{cause}{}", if size.patterns > 0 { hint } else { "" }))
        })?;
        Ok(Self(Arc::new(Compiled {
            strict: strict::for_openai(&schema),
            strict_without_bounds: strict::for_anthropic(&schema).filter(|_| !size.is_recursive),
            written: schema,
            validator,
            size,
            is_refused: AtomicBool::new(false),
        })))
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
        &self.0.written
    }

    /// The form that OpenAI's strict mode enforces, if there is one.
    pub(super) fn strict(&self) -> Option<&Value> {
        self.0.strict.as_ref()
    }

    /// The form that Anthropic enforces, if there is one.
    pub(super) fn strict_without_bounds(&self) -> Option<&Value> {
        self.0.strict_without_bounds.as_ref()
    }

    /// Whether the server, which enforces other schemas, would not take this one.
    pub(super) fn is_refused(&self) -> bool {
        self.0.is_refused.load(Relaxed)
    }

    pub(super) fn set_refused(&self) {
        self.0.is_refused.store(true, Relaxed);
    }

    /// Whether [`extract`](Self::extract) is sure to take only milliseconds.
    pub(super) fn is_quick(&self, reply: &str) -> bool {
        self.0.size.patterns == 0 && self.0.size.values <= QUICK_VALUES && reply.len() <= QUICK_REPLY_BYTES
    }

    /// The one value in a reply that matches, whatever prose or Markdown is around it; or what is wrong with the reply.
    pub(super) fn extract(&self, reply: &str) -> Result<Value, String> {
        // Counted in strings too, since in prose there is no telling where one starts.
        let reply_values = reply.matches(['{', '[', ',']).count();
        if reply_values > MAX_REPLY_VALUES || reply_values * self.0.size.values > MAX_COMPARISONS {
            return Err("it holds too many values".into());
        }
        let values = serde_json::from_str(reply).map(|whole| vec![whole]).or_else(|_| values_in(reply));
        // Code quoted in the prose can look like broken JSON.
        let values = values.or_else(|fault| fenced_values(reply).ok_or(fault))?;
        let (mut matching, others): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|value| self.0.validator.is_valid(value));
        matching.dedup();
        if matching.len() > 1 {
            return Err("it holds several different JSON values".into());
        }
        let likeliest = others.iter().max_by_key(|value| value.is_object());
        matching.pop().ok_or_else(|| likeliest.map_or("it holds no JSON".into(), |it| self.fault(it, reply.len())))
    }

    /// What is wrong with a value that does not match.
    fn fault(&self, value: &Value, bytes: usize) -> String {
        let copies = self.0.size.alternatives * if self.0.size.is_recursive { depth(value) } else { 1 };
        let fault = (copies * bytes <= MAX_COPIED_BYTES).then(|| self.0.validator.validate(value).err()).flatten();
        let Some(fault) = fault else { return "it does not match the schema".into() };
        format!("at `{}`, {}", fault.instance_path(), fault.masked()).chars().take(MAX_FAULT_CHARS).collect()
    }
}

fn depth(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(Map::values);
    1 + fields.chain(value.as_array().into_iter().flatten()).map(depth).max().unwrap_or(0)
}

/// A schema's descriptions and examples go to the provider like any other text.
fn mask(schema: &mut Value) {
    match schema {
        Value::String(text) => *text = Masked::new(std::mem::take(text)).into(),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => fields.values_mut().for_each(mask),
        _ => {}
    }
}

/// The objects and arrays that open a Markdown fence after the last thought, if there are some and none is broken.
fn fenced_values(reply: &str) -> Option<Vec<Value>> {
    let spoken = reply.rsplit_once(END_OF_THOUGHT).map_or(reply, |(_, spoken)| spoken);
    let (mut values, mut rest) = (Vec::new(), spoken);
    for _ in 0..MAX_TRIES {
        let Some((_, opened)) = rest.split_once(FENCE) else { return (!values.is_empty()).then_some(values) };
        let mut inside = opened.trim_start_matches(|c: char| c == '`' || c.is_ascii_alphanumeric()).trim_start();
        if inside.starts_with(['{', '[']) {
            let mut reader = Deserializer::from_str(inside).into_iter();
            values.push(reader.next()?.ok()?);
            inside = &inside[reader.byte_offset()..];
        }
        rest = inside.split_once(FENCE).map_or("", |(_, after)| after.trim_start_matches('`'));
    }
    None
}

/// The objects and arrays that stand in prose. Those before an end of thought are drafts: some chat templates open the
/// thought themselves, so that only its end is in the reply.
fn values_in(reply: &str) -> Result<Vec<Value>, String> {
    let (mut values, mut rest) = (Vec::new(), reply);
    for _ in 0..MAX_TRIES {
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
mod tests;
