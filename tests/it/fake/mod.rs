//! Small stand-ins for outside services, on loopback.

pub mod github;
mod github_routes;
mod listings;
pub mod model;
pub mod pulls;
pub mod threads;
pub mod web;
pub mod world;

/// Serves until the test's runtime ends, and gives the base address.
pub async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { axum::serve(listener, router).await });
    url
}
