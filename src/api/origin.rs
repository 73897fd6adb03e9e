//! Keeps web pages out. Any site can make a browser call a service on loopback, or point its own name there.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use tower_http::validate_request::ValidateRequestHeaderLayer;

use crate::config::ServerSettings;
use crate::jobs::Services;
use crate::report::{Code, Error, Result};

pub fn check(
    services: Arc<Services>,
) -> ValidateRequestHeaderLayer<impl FnMut(&mut Request) -> Result<(), Response> + Clone> {
    ValidateRequestHeaderLayer::custom(move |request: &mut Request| {
        check_headers(&services.settings.server, request.headers()).map_err(Error::into_response)
    })
}

fn check_headers(settings: &ServerSettings, headers: &HeaderMap) -> Result<()> {
    let [host, origin] = [header::HOST, header::ORIGIN]
        .map(|name| headers.get(name).map(|value| value.to_str().unwrap_or_default().to_lowercase()));
    if host.as_ref().is_some_and(|host| !is_our_host(settings, host)) {
        return Err(Error::new(Code::Forbidden, "that `Host` is not this service's; add it to `server.allowed_hosts`"));
    }
    let is_our_page = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| Some(site) == host.as_deref());
    if origin.is_some_and(|origin| !is_our_page(&origin) && !is_listed(&settings.allowed_origins, &origin)) {
        return Err(Error::new(Code::Forbidden, "that `Origin` is not allowed; add it to `server.allowed_origins`"));
    }
    Ok(())
}

/// Lets the listed origins' pages read replies.
pub fn cors(settings: &ServerSettings) -> CorsLayer {
    let allowed = settings.allowed_origins.clone();
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| is_listed(&allowed, origin.to_str().unwrap_or_default())))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER, HeaderName::from_static("x-request-id")])
}

fn is_our_host(settings: &ServerSettings, host: &str) -> bool {
    let on_loopback = settings.listen.ip().is_loopback();
    if !on_loopback && settings.allowed_hosts.is_empty() {
        return true;
    }
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    // Probes and scrapes come by address, and a page cannot take over an address as it can a name.
    let by_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || !on_loopback);
    by_address || name == "localhost" || [name, host].iter().any(|host| is_listed(&settings.allowed_hosts, host))
}

fn is_listed(list: &[String], value: &str) -> bool {
    list.iter().any(|listed| listed.trim_end_matches('/').eq_ignore_ascii_case(value))
}
