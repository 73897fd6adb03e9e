//! Kinds of value that settings share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};

use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A credential, written in place or as `{ file = "PATH" }`. It never prints.
#[derive(Debug, Clone)]
pub struct Secret(Arc<Version>);

#[derive(Debug)]
struct Version {
    text: SecretString,
    next: OnceLock<Secret>,
}

/// The settings' reader knows this type by its name, and gives it the secret, read and checked.
#[derive(Deserialize)]
struct SettingSecret(String);

pub const SECRET_TYPE_NAME: &str = "SettingSecret";

impl Secret {
    /// Space around it is dropped: files end in a newline, and pasted values often do.
    pub fn new(text: &str) -> Self {
        Self(Arc::new(Version { text: text.trim().into(), next: OnceLock::new() }))
    }

    pub fn expose(&self) -> &str {
        self.latest().text.expose_secret()
    }

    /// Every clone has the new text from now on.
    pub fn renew(&self, new: &Self) {
        let _ = self.latest().next.set(Self::new(new.expose()));
    }

    /// Earlier versions stay, because a caller may still borrow their text.
    fn latest(&self) -> &Version {
        let mut version = &self.0;
        while let Some(next) = version.next.get() {
            version = &next.0;
        }
        version
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("(secret)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SettingSecret::deserialize(deserializer).map(|secret| Self::new(&secret.0))
    }
}

/// `HOST:PORT`, where the host may be a name such as `localhost`.
pub fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let first = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| D::Error::custom(format!("`{text}` is not an address like 127.0.0.1:8080")))
}

/// The items between commas or line breaks. Commas inside braces belong to a glob.
pub fn list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let ends_item = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth <= 0 && matches!(character, ',' | '\n')
    };
    text.split(ends_item).map(str::trim).filter(|item| !item.is_empty()).collect()
}
