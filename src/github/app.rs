//! GitHub App authentication: one installation token for all requests and replicas, renewed before it expires.

use std::time::Duration;

use http::{Method, header};
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout_at;
use url::Url;

use super::attempt::{API_VERSION, join};
use crate::config::{GitHubApp, Secret, SettingsError};
use crate::error::{Code, Error, Result};
use crate::job::Job;
use crate::upstream::{Attempt, Failure, Service, Upstream, retry_after, secret_header};

/// A new token can be refused for this long, until GitHub has copied it everywhere.
const SETTLING: SignedDuration = SignedDuration::from_secs(5);

pub struct App {
    pub installation_id: u64,
    id: String,
    key: EncodingKey,
    url: Url,
    state: Mutex<State>,
    upstream: Upstream,
}

#[derive(Default)]
struct State {
    current: Option<Token>,
    /// The last token that GitHub refused, which Redis may still offer.
    refused: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Token {
    token: String,
    expires_at: Timestamp,
    #[serde(default = "Timestamp::now")]
    minted_at: Timestamp,
    /// Whether it replaced a refused token. If it is refused as well, a third will not help at once.
    #[serde(default)]
    replacement: bool,
}

impl Token {
    /// True for the first five sixths of its life: fifty minutes of GitHub's hour.
    fn is_young(&self) -> bool {
        self.minted_at.duration_until(Timestamp::now()) < self.minted_at.duration_until(self.expires_at) * 5 / 6
    }
}

impl App {
    pub fn new(settings: &GitHubApp, api_url: &Url, upstream: &Upstream) -> Result<Self, SettingsError> {
        // An environment variable often holds the key on one line, with `\n` written out.
        let pem = settings.private_key.expose().replace("\\n", "\n");
        let not_a_key = |_| SettingsError::value("github.app.private_key", "expected the App's RSA key, as PEM text");
        Ok(Self {
            installation_id: settings.installation_id,
            id: settings.id.clone(),
            key: EncodingKey::from_rsa_pem(pem.as_bytes()).map_err(not_a_key)?,
            url: join(api_url, ["app", "installations", &settings.installation_id.to_string(), "access_tokens"]),
            state: Mutex::default(),
            upstream: upstream.clone(),
        })
    }

    pub async fn token(&self, job: &Job) -> Attempt<Secret> {
        let waiting = timeout_at(job.deadline, self.state.lock());
        let mut state = waiting.await.map_err(|_| Error::deadline("a new GitHub App token"))?;
        let token = match state.current.clone() {
            Some(current) if current.is_young() => current,
            old => {
                let still_valid = old.filter(|old| old.expires_at > Timestamp::now());
                self.renew(job, state.refused.as_deref()).await.or_else(|failure| still_valid.ok_or(failure))?
            }
        };
        Ok(Secret::new(&state.current.insert(token).token))
    }

    /// Called on a 401, so that the next attempt has another token.
    pub async fn refused(&self, token: &Secret) {
        let mut state = self.state.lock().await;
        let is_spent = |current: &mut Token| {
            let settling = current.replacement && current.minted_at.duration_until(Timestamp::now()) < SETTLING;
            current.token == token.expose() && !settling
        };
        if let Some(spent) = state.current.take_if(is_spent) {
            state.refused = Some(spent.token);
        }
    }

    async fn renew(&self, job: &Job, refused: Option<&str>) -> Attempt<Token> {
        let (fleet, name) = (&self.upstream.fleet, format!("app-token:{}", self.url));
        let _only_minter = fleet.lease(job, &name, 1).await?;
        let shared = fleet.note(&name).await.and_then(|json| serde_json::from_str::<Token>(&json).ok());
        if let Some(shared) = shared.filter(|shared| shared.is_young() && Some(shared.token.as_str()) != refused) {
            return Ok(shared);
        }
        let token = Token { replacement: refused.is_some(), ..self.mint(job).await? };
        let life = Duration::try_from(token.minted_at.duration_until(token.expires_at)).unwrap_or_default();
        fleet.set_note(&name, &json!(token).to_string(), life).await;
        Ok(token)
    }

    async fn mint(&self, job: &Job) -> Attempt<Token> {
        // Dated a minute back and short of the ten minutes allowed, for clocks that differ.
        let now = Timestamp::now().as_second();
        let claims = json!({"iat": now - 60, "exp": now + 480, "iss": self.id});
        let jwt = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &self.key)
            .map_err(|cause| Error::internal("sign with the GitHub App's key", cause))?;
        let request = (self.upstream.pool.request(Method::POST, self.url.clone()))
            .header(header::AUTHORIZATION, secret_header(&format!("Bearer {jwt}"))?)
            .header(header::ACCEPT, "application/vnd.github+json")
            .header(API_VERSION.0, API_VERSION.1);
        job.costs.github_calls.add(1);
        let exchange = self.upstream.pool.send(job, Service::GitHub, request).await?;
        let (status, wait) = (exchange.status(), retry_after(exchange.headers()));
        if status.is_client_error() && wait.is_none() {
            let detail =
                format!("GitHub refused the App ({status}); check the id, installation and key in `github.app`");
            return Err(Error::new(Code::PermissionDenied, detail).into());
        }
        serde_json::from_slice(&exchange.bytes(1 << 20).await?).map_err(|_| {
            let error = Error::upstream(format!("GitHub gave the App no token ({status})"));
            Failure::transient(Error { retry_after: wait, ..error })
        })
    }
}
