//! Reads a request's fields as people and models write them, and names the one at fault.

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::text::Filter;
use crate::text::json::complaint;

/// Reads one item as a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        one => vec![one],
    };
    items.into_iter().map(|item| T::deserialize(item).map_err(D::Error::custom)).collect()
}

/// Reads one of a fixed set of words, in any letter case and with spaces around it.
pub fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(Value::from(String::deserialize(deserializer)?.trim().to_lowercase())).map_err(D::Error::custom)
}

/// One or many of [`word`].
pub fn words<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    one_or_many::<_, Value>(deserializer)?.into_iter().map(|item| word(item).map_err(D::Error::custom)).collect()
}

/// Forms and templates send an empty string for a field that was left out.
pub fn filled(text: Option<&str>) -> Option<&str> {
    text.map(str::trim).filter(|text| !text.is_empty())
}

/// Compiles a request's `paths`. The caller chooses what that costs, so it takes a turn at the `cpu` gate.
pub async fn filter(cpu: &Cpu, cx: &RequestContext, paths: Vec<String>) -> Result<Filter> {
    if paths.is_empty() {
        return Ok(Filter::default());
    }
    Ok(cpu.run(cx, move || Filter::new(&paths, &[])).await??)
}

/// A null is the same as a field left out.
pub fn parse<T: DeserializeOwned>(mut fields: Map<String, Value>) -> Result<T> {
    fields.retain(|_, value| !value.is_null());
    // JSON Schema counts 2.0 as an integer, and some languages write it no other way.
    for value in fields.values_mut().filter(|value| value.is_f64()) {
        if let Some(Ok(whole)) = value.to_string().strip_suffix(".0").map(str::parse::<u64>) {
            *value = whole.into();
        }
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
        let complaint = complaint(error.inner());
        match error.path().to_string().as_str() {
            field if field == "." || complaint.starts_with("unknown field") && !field.contains('.') => {
                Error::invalid(complaint)
            }
            field => Error::invalid(format!("in `{field:.100}`: {complaint}")),
        }
    })
}
