//! The playground: static files, built into the binary. They need no key; the requests that they make do.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::header;

use crate::jobs::Services;

/// Nothing inline and nothing from outside. Trusted types make the browser refuse to read any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const PAGE: &str = include_str!("playground/index.html");

macro_rules! files {
    ($($name:literal)*) => { &[$((concat!("/playground/", $name), include_str!(concat!("playground/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "style.css" "icon.svg" "app.js" "address.js" "browse.js" "client.js" "code.js" "dom.js" "form.js" "gates.js"
    "lines.js" "markdown.js" "reference.js" "report.js" "search.js" "threads.js" "vendor/highlight.js" "vendor/dart.js"
    "vendor/elixir.js" "vendor/protobuf.js" "vendor/scala.js" "vendor/markdown-it.js"
);

pub fn routes() -> Router<Arc<Services>> {
    [("/", PAGE)].iter().chain(FILES).fold(Router::new(), |router, &(path, text)| {
        let content_type = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            // An upgrade must not pair a new page with an old script.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, text)))
    })
}
