//! The headers of every call to one service.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::config::Secret;
use crate::report::{Code, Error, Result};

/// Secrets are read for each call, because a reload can change them.
#[derive(Clone, Default)]
pub struct Headers {
    plain: HeaderMap,
    secret: Vec<(HeaderName, &'static str, Secret)>,
}

impl Headers {
    pub fn add(&mut self, name: HeaderName, value: HeaderValue) {
        self.plain.insert(name, value);
    }

    /// `scheme` goes before the secret, as `"Bearer "` does. A later header of the same name wins.
    pub fn add_secret(&mut self, name: HeaderName, scheme: &'static str, secret: &Secret) -> Result<()> {
        secret_header(secret.expose())?;
        self.secret.push((name, scheme, secret.clone()));
        Ok(())
    }

    pub fn now(&self) -> HeaderMap {
        let mut headers = self.plain.clone();
        for (name, scheme, secret) in &self.secret {
            if let Ok(value) = secret_header(&format!("{scheme}{}", secret.expose())) {
                headers.insert(name, value);
            }
        }
        headers
    }
}

/// A header value that debug output hides.
pub fn secret_header(value: &str) -> Result<HeaderValue> {
    let unfit = |_| Error::new(Code::PermissionDenied, "a token or key holds a character that cannot be sent");
    let mut header = HeaderValue::from_str(value).map_err(unfit)?;
    header.set_sensitive(true);
    Ok(header)
}
