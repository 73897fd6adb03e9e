//! What the jobs' requests share: forgiving lists, and limits that name their field.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::{Error, Result};

/// Reads one item as a list of one.
pub fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Array(items) => items,
        one => vec![one],
    };
    items.into_iter().map(|item| T::deserialize(item).map_err(D::Error::custom)).collect()
}

/// `what` reads as the subject of a sentence, such as "`top_n`" or "the number of `repos`".
pub fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!("{what} must be from {} to {}, not {value}", range.start(), range.end())))
}

/// Reads a request's fields, naming the one at fault. A null is the same as a field left out.
pub fn parse<T: DeserializeOwned>(value: Value) -> Result<T> {
    let Value::Object(mut fields) = value else { return Err(Error::invalid("the body must be a JSON object")) };
    fields.retain(|_, value| !value.is_null());
    // JSON Schema counts 2.0 as an integer, and some languages write it no other way.
    for value in fields.values_mut().filter(|value| value.is_f64()) {
        if let Some(Ok(whole)) = value.to_string().strip_suffix(".0").map(str::parse::<u64>) {
            *value = whole.into();
        }
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| match error.path().to_string().as_str() {
        "." => Error::invalid(error.inner().to_string()),
        field => Error::invalid(format!("in `{field}`: {}", error.inner())),
    })
}
