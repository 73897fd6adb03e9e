//! Reads a value as its setting's type. A variable can hold only text, so text may spell any type.

use std::cell::RefCell;
use std::path::PathBuf;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Error, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use toml::Value;

use super::error::Fault;
use super::placeholder::{holds_variable, looks_like_a_path, secret_fault, unquoted};
use super::{paths, values};
use crate::text::decode;

const SECRET_ADVICE: &str = "write the secret itself, or { file = \"PATH\" }, or set its SLUICE_ variable";

#[derive(Default)]
pub struct Files {
    /// The settings file's.
    pub folder: Option<PathBuf>,
    /// Those that secrets came from.
    pub read: RefCell<Vec<PathBuf>>,
}

#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub value: &'a Value,
    /// What the settings file has in the same place.
    pub in_file: Option<&'a Value>,
    pub files: &'a Files,
}

fn expected<T>(what: &str) -> Result<T, Fault> {
    Err(Fault(format!("expected {what}")))
}

impl<'a> Written<'a> {
    fn part(self, value: &'a Value, index: impl toml::value::Index) -> Self {
        Self { value, in_file: self.in_file.and_then(|whole| whole.get(index)), ..self }
    }

    fn text(self) -> Result<String, Fault> {
        match self.value {
            Value::String(text) if holds_variable(unquoted(text)) => {
                Err(Fault("it holds a placeholder, and Sluice expands no variables; write the value itself".into()))
            }
            Value::String(text) => Ok(unquoted(text).into()),
            Value::Integer(number) => Ok(number.to_string()),
            Value::Datetime(date) => Ok(date.to_string()),
            _ => expected("text in quotes"),
        }
    }

    fn number(self) -> Result<Option<f64>, Fault> {
        Ok(match self.value {
            Value::Float(number) => Some(*number),
            Value::Integer(_) | Value::String(_) => self.text()?.parse().ok(),
            _ => None,
        })
    }

    fn path(self) -> Result<PathBuf, Fault> {
        let Value::String(text) = self.value else { return expected("a path in quotes") };
        let beside = self.files.folder.as_deref().filter(|_| self.in_file == Some(self.value));
        paths::resolve(text, beside).map_err(Fault)
    }

    fn secret(self) -> Result<String, Fault> {
        let file = self.value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get("file"));
        let (text, advice) = match (self.value, file) {
            (Value::String(text), _) => (text.clone(), SECRET_ADVICE.into()),
            (_, Some(file)) => {
                // What does not look like a path is not quoted: it may be the secret itself.
                let written = file.as_str().filter(|text| looks_like_a_path(text));
                let unclear = || Fault("its `file` is not the path of exactly one file; write the whole path".into());
                let path = self.part(file, "file").path().map_err(|fault| written.map_or_else(unclear, |_| fault))?;
                let unread = |cause| Fault(format!("cannot read {}: {cause}", written.unwrap_or("its `file`")));
                let bytes = std::fs::read(&path).map_err(unread)?;
                self.files.read.borrow_mut().extend(path.canonicalize());
                (decode(&bytes).text.to_string(), format!("{} must hold the secret alone", path.display()))
            }
            _ => return expected("text in quotes, or { file = \"PATH\" }"),
        };
        let secret = unquoted(&text);
        let fault = secret_fault(secret, self.files.folder.as_deref());
        fault.map_or_else(|| Ok(secret.into()), |fault| Err(Fault(format!("{fault}; {advice}"))))
    }

    /// A list or a table, which a variable gives as JSON.
    fn json(self, opening: char) -> Result<Option<Value>, Fault> {
        let Some(text) = self.value.as_str().map(unquoted).filter(|text| text.starts_with(opening)) else {
            return Ok(None);
        };
        let malformed = |cause: serde_json::Error| Fault(format!("its JSON is malformed at column {}", cause.column()));
        serde_json::from_str(text).map(Some).map_err(malformed)
    }
}

macro_rules! read_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Written<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let text = self.text()?;
        // An address's own complaint ends by quoting it, password and all.
        let unquote = |Fault(message)| Fault(message.replace(&format!(": {text:?}"), ""));
        visitor.visit_str(&text).map_err(unquote)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let text = self.value.as_bool().map_or_else(|| self.text(), |value| Ok(value.to_string()));
        match text.unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => expected("true or false"),
        }
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let whole = self.number()?.filter(|number| *number >= 0.0 && number.fract() == 0.0);
        whole.map_or_else(|| expected("a whole number, 0 or more"), |number| visitor.visit_u64(number as u64))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.number()?.map_or_else(|| expected("a number, such as 0.5"), |number| visitor.visit_f64(number))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Fault> {
        let text = match name {
            paths::TYPE_NAME => self.path()?.to_str().ok_or_else(|| Fault("the path is not Unicode".into()))?.into(),
            values::SECRET_TYPE_NAME => self.secret()?,
            _ => return visitor.visit_newtype_struct(self),
        };
        visitor.visit_newtype_struct(text.into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match (self.json('[')?, self.value) {
            (Some(value), _) => Written { value: &value, in_file: None, ..self }.deserialize_seq(visitor),
            (_, Value::String(text)) => {
                Written { value: &values::list(unquoted(text)).into(), ..self }.deserialize_seq(visitor)
            }
            (_, Value::Array(items)) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().enumerate().map(|(at, item)| self.part(item, at))))
            }
            _ => expected("a list"),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match (self.json('{')?, self.value) {
            (Some(value), _) => Written { value: &value, in_file: None, ..self }.deserialize_map(visitor),
            (_, Value::Table(table)) => {
                let entries = table.iter().map(|(key, value)| (key.as_str(), self.part(value, key.as_str())));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            _ => expected(r#"a table, such as { name = "value" }, or in a variable {"name": "value"}"#),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let text = self.text().unwrap_or_default();
        let found = known.iter().find(|name| name.eq_ignore_ascii_case(&text));
        visitor.visit_enum((*found.ok_or_else(|| Fault::unknown_variant(&text, known))?).into_deserializer())
    }

    read_as!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    read_as!(deserialize_f64: deserialize_f32);
    forward_to_deserialize_any! {
        i8 i16 i32 i64 char str string bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

impl IntoDeserializer<'_, Fault> for Written<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
