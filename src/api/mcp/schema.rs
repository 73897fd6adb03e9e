//! A tool's input schema: some fields of its job's request, as OpenAPI describes them, in a form that every agent takes.

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

/// What an agent can use. Some refuse a tool whose schema has `$ref`, `format` or a list of types.
const KEYWORDS: [&str; 6] = ["type", "enum", "items", "description", "default", "maximum"];

/// `names` are the fields that an agent needs; the route's others are accepted too.
pub fn of<R: ToSchema>(names: &[&str]) -> Value {
    let mut named = Vec::new();
    R::schemas(&mut named);
    let (request, named) = (json!(R::schema()), named.into_iter().map(|(name, it)| (name, json!(it))).collect());
    let field = |name: &str| match name {
        // An agent sees no `next_cursor`, only the remark that gives one.
        "cursor" => json!({"type": "string", "description": "From the end of the page before."}),
        _ => plain(&request["properties"][name], &named),
    };
    let fields: Value = names.iter().map(|&name| (name, field(name))).collect();
    json!({"type": "object", "properties": fields, "required": request.get("required").unwrap_or(&json!([]))})
}

/// With `keywords` set on one field, which may be the tool's own.
pub fn amended(mut schema: Value, field: &str, keywords: Value) -> Value {
    for (keyword, value) in keywords.as_object().into_iter().flatten() {
        schema["properties"][field][keyword] = value.clone();
    }
    schema
}

fn plain(schema: &Value, named: &Map<String, Value>) -> Value {
    let not_null = |it: &&Value| *it != "null" && it["type"] != "null";
    let first_of = |choices: &Value| choices.as_array().and_then(|all| all.iter().find(not_null)).cloned();
    let target = schema["$ref"].as_str().and_then(|path| named.get(path.rsplit('/').next()?)).cloned();
    let mut kept = target.or(first_of(&schema["oneOf"])).map_or(json!({}), |inner| plain(&inner, named));
    for (keyword, value) in KEYWORDS.into_iter().filter_map(|keyword| Some((keyword, schema.get(keyword)?))) {
        kept[keyword] = match keyword {
            "type" => first_of(value).unwrap_or(value.clone()),
            "items" => plain(value, named),
            _ => value.clone(),
        };
    }
    kept
}
