//! A fake GitHub that records its calls, meters them, and fails on request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use sluice::internal::blob_sha;

use super::world::{Repo, files};
use super::{github_routes, listings, threads};

#[derive(Clone)]
pub struct FakeGitHub {
    pub url: String,
    world: Arc<Mutex<World>>,
}

#[derive(Default)]
pub struct World {
    pub repos: Vec<Repo>,
    /// The owners that are no organizations.
    pub users: Vec<&'static str>,
    pub calls: Vec<Call>,
    pub latency: Duration,
    /// Calls allowed to each token, by bucket. Others are not metered.
    pub quota: HashMap<&'static str, u64>,
    /// A larger page of threads times out.
    pub heaviest_page: Option<usize>,
    pub refusals: usize,
    pub peak_concurrency: usize,
    /// No call is answered until so many have been in flight at once.
    pub gathers: usize,
    in_flight: usize,
    spent: HashMap<(Option<String>, &'static str), u64>,
    reset_epoch: u64,
    faults: Vec<(String, usize, Fault)>,
    routes: Vec<Route>,
}

type Route = Box<dyn Fn(&World, &Call) -> Option<Response> + Send>;

#[derive(Clone, Debug)]
pub struct Call {
    /// Decoded, and without an Enterprise Server's prefix.
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub token: Option<String>,
    pub body: Value,
    pub at: Instant,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Lets calls through, so that a later fault hits the ones after them.
    None,
    Status(u16),
    /// A secondary limit: this status, with `Retry-After` of these seconds.
    Wait(u16, u64),
    Hang,
    /// The connection breaks half-way through the body.
    Truncate,
    /// Half of the body, sent as if it were whole.
    Malformed,
}

impl FakeGitHub {
    pub async fn start() -> Self {
        let reset_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 600;
        let world = Arc::new(Mutex::new(World { reset_epoch, ..World::default() }));
        Self { url: super::serve(axum::Router::new().fallback(answer).with_state(world.clone())).await, world }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    /// Changes a repository, making it first if it is new.
    pub fn edit<T>(&self, name: &str, change: impl FnOnce(&mut Repo) -> T) -> T {
        let repos = &mut self.world().repos;
        if !repos.iter().any(|repo| repo.name == name) {
            repos.push(Repo { id: repos.len() as u64 + 1, name: name.into(), ..Repo::default() });
        }
        change(repos.iter_mut().find(|repo| repo.name == name).unwrap())
    }

    /// A new commit on `main` with just these files.
    pub fn push<T: AsRef<[u8]>>(&self, name: &str, texts: &[(&str, T)]) -> String {
        self.edit(name, |repo| repo.push("main", files(texts)))
    }

    pub fn make_private(&self, name: &str, readers: &[&str]) {
        self.edit(name, |repo| repo.readers = Some(readers.iter().map(ToString::to_string).collect()));
    }

    /// Or transfers it. The old name leads to the new.
    pub fn rename(&self, name: &str, to: &str) {
        self.edit(name, |repo| repo.former_name = Some(std::mem::replace(&mut repo.name, to.into())));
    }

    /// The next `times` calls under `prefix` fail.
    pub fn fail(&self, prefix: &str, times: usize, fault: Fault) {
        self.world().faults.push((prefix.into(), times, fault));
    }

    pub fn mend(&self) {
        self.world().faults.clear();
    }

    /// Adds a route, which is asked before the built-in ones.
    pub fn route(&self, route: impl Fn(&World, &Call) -> Option<Response> + Send + 'static) {
        self.world().routes.push(Box::new(route));
    }

    /// Adds a route that is asked before all the others.
    pub fn route_first(&self, route: impl Fn(&World, &Call) -> Option<Response> + Send + 'static) {
        self.world().routes.insert(0, Box::new(route));
    }

    /// The calls since the last look.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.world().calls)
    }

    /// How many calls since the last look have this in their path.
    pub fn count(&self, part: &str) -> usize {
        self.world().calls.iter().filter(|call| call.path.contains(part)).count()
    }
}

impl World {
    /// If this call's token may see it.
    pub fn repo(&self, call: &Call, name: &str) -> Option<&Repo> {
        self.repos.iter().find(|repo| repo.name.eq_ignore_ascii_case(name) && repo.is_visible_to(call.token.as_deref()))
    }

    fn respond(&mut self, call: &Call) -> Response {
        let bucket = match call.path.as_str() {
            "/search/code" => "code_search",
            "/graphql" => "graphql",
            path if path.starts_with("/search/") => "search",
            _ => "core",
        };
        let limit = self.quota.get(bucket).copied().unwrap_or(1_000_000);
        let spent = self.spent.entry((call.token.clone(), bucket)).or_default();
        *spent += u64::from(!call.path.starts_with("/codeload/"));
        let (remaining, is_over) = (limit.saturating_sub(*spent), *spent > limit);
        let response = if call.token.as_ref().is_some_and(|token| token.starts_with("bad")) {
            complaint(401, "Bad credentials")
        } else if is_over {
            self.refusals += 1;
            complaint(403, "API rate limit exceeded")
        } else {
            let found = self.routes.iter().find_map(|route| route(self, call));
            let found = found.or_else(|| threads::route(self, call));
            let found = found.or_else(|| listings::route(self, call)).or_else(|| github_routes::route(self, call));
            found.unwrap_or_else(|| complaint(404, "Not Found"))
        };
        let meter = [
            ("x-ratelimit-limit", limit),
            ("x-ratelimit-remaining", remaining),
            ("x-ratelimit-reset", self.reset_epoch),
        ];
        (meter, response).into_response()
    }

    fn draw_fault(&mut self, path: &str) -> Option<Fault> {
        let (_, times, fault) =
            self.faults.iter_mut().find(|(prefix, times, _)| path.starts_with(prefix) && *times > 0)?;
        *times -= 1;
        Some(*fault)
    }
}

pub fn complaint(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({"message": message}))).into_response()
}

struct InFlight(Arc<Mutex<World>>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.lock().unwrap().in_flight -= 1;
    }
}

async fn answer(State(world): State<Arc<Mutex<World>>>, request: Request) -> Response {
    let call = read(request).await;
    let (latency, fault) = {
        let mut world = world.lock().unwrap();
        world.calls.push(call.clone());
        world.in_flight += 1;
        world.peak_concurrency = world.peak_concurrency.max(world.in_flight);
        (world.latency, world.draw_fault(&call.path))
    };
    let _in_flight = InFlight(world.clone());
    while world.lock().is_ok_and(|world| world.peak_concurrency < world.gathers) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    tokio::time::sleep(latency).await;
    match fault {
        Some(Fault::Status(status)) => return complaint(status, "Resource not accessible"),
        Some(Fault::Wait(status, secs)) => {
            return ([("retry-after", secs)], complaint(status, "You have exceeded a secondary rate limit"))
                .into_response();
        }
        Some(Fault::Hang) => std::future::pending().await,
        _ => {}
    }
    let (mut head, body) = world.lock().unwrap().respond(&call).into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap();
    let (half, etag) = (bytes.slice(..bytes.len() / 2), format!("\"{}\"", blob_sha(&bytes)));
    let body = match fault {
        Some(Fault::Malformed) => half.into(),
        Some(Fault::Truncate) => Body::from_stream(futures::stream::iter([Ok(half), Err("cut")])),
        None if head.status.is_success() && call.headers.get("if-none-match").is_some_and(|known| *known == etag) => {
            head.status = StatusCode::NOT_MODIFIED;
            Body::empty()
        }
        _ => bytes.into(),
    };
    head.headers.insert("etag", etag.parse().unwrap());
    Response::from_parts(head, body)
}

async fn read(request: Request) -> Call {
    let (head, body) = request.into_parts();
    let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
    let token = head.headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    Call {
        path: path.trim_start_matches("/api/v3").replace("/api/graphql", "/graphql"),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        token: token.map(Into::into),
        body: serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap_or_default(),
        headers: head.headers,
        at: Instant::now(),
    }
}
