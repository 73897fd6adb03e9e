//! Accepts connections, bounds how many there are and how slow they may be, and drains them at shutdown.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::auth::Callers;
use super::problem::{CONTENT_TYPE, Problem};
use super::reload::Reloader;
use crate::config::SettingsError;
use crate::jobs::Services;
use crate::report::{Code, Error};
use crate::runtime::gate::Counted;
use crate::upstream::Exporter;

const BACKLOG: u32 = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Closing a socket with unread input resets it, which can wipe a refusal before the caller has read it.
const LINGER: Duration = Duration::from_millis(500);
/// Beyond the limit on connections, this many more are told why; the rest are just closed.
const MAX_REFUSALS: usize = 256;

pub struct Server {
    listener: TcpListener,
    services: Arc<Services>,
    pub reloader: Reloader,
}

impl Server {
    pub fn bind(services: Arc<Services>) -> Result<Self, SettingsError> {
        services.settings.check_exposure()?;
        let address = services.settings.server.listen;
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let failed = |cause| SettingsError::value("server.listen", format!("cannot listen on {address}: {cause}"));
        let callers = Arc::new(ArcSwap::from_pointee(Callers::new(&services.settings)));
        Ok(Self {
            listener: listen().map_err(failed)?,
            reloader: Reloader { services: services.clone(), callers },
            services,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.local_addr().unwrap_or(self.services.settings.server.listen)
    }

    /// After `shutdown`: readiness fails, the listener stays for the drain delay, and then admitted work may finish.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let Self { listener, services, reloader } = self;
        let settings = &services.settings.server;
        let (closing, closed, connections) = (CancellationToken::new(), CancellationToken::new(), TaskTracker::new());
        let traces = Exporter::start(&services.upstream.pool);
        let router = super::router(&reloader, traces.as_ref().map(|traces| traces.tracer.clone()), closing.clone());
        let accepting = async {
            loop {
                let stream = accept(&listener).await;
                let open = &services.metrics.open_connections;
                if (open.get() as usize) < settings.max_connections {
                    connections.spawn(serve(
                        stream,
                        Counted::new(open),
                        router.clone(),
                        services.clone(),
                        closed.clone(),
                    ));
                    continue;
                }
                services.metrics.shed.with_label_values(&["inbound", "connections"]).inc();
                if connections.len() < settings.max_connections + MAX_REFUSALS {
                    connections.spawn(refuse(stream));
                }
            }
        };
        let delay = async {
            shutdown.await;
            tracing::info!("shutting down");
            closing.cancel();
            sleep(Duration::from_millis(settings.drain_delay_ms)).await;
        };
        tokio::select! { () = accepting => {}, () = delay => {} }

        drop(listener);
        closed.cancel();
        connections.close();
        let last_call = settings.last_call();
        let _ = timeout(Duration::from_millis(settings.drain_ms) - last_call, connections.wait()).await;
        services.draining.cancel();
        // Jobs are ended half-way. Their replies get a clock of their own, so that a stall cannot take both halves.
        let _ = timeout(last_call / 2, connections.wait()).await;
        if timeout(last_call / 2, connections.wait()).await.is_err() {
            tracing::warn!(connections = connections.len(), "`server.drain_ms` is over; closing what is left");
        }
        if let Some(traces) = traces {
            traces.close().await;
        }
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Out of descriptors, most likely. Trying again at once would only spin.
            Err(cause) => tracing::warn!(%cause, "could not accept a connection"),
        }
        sleep(Duration::from_millis(100)).await;
    }
}

async fn serve(
    mut stream: TcpStream,
    open: Counted,
    router: Router,
    services: Arc<Services>,
    closed: CancellationToken,
) {
    let settings = &services.settings.server;
    let _ = stream.set_nodelay(true);
    {
        let mut timed = TimeoutStream::new(&mut stream);
        timed.set_write_timeout(Some(Duration::from_millis(settings.write_timeout_ms)));
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(Duration::from_millis(settings.read_timeout_ms))
                .max_buf_size(MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(Box::pin(timed)), TowerToHyperService::new(router))
        );
        if closed.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
    close_gently(stream).await;
    drop(open);
}

/// Written by hand, because a refusal must not wait for the caller's request.
async fn refuse(mut stream: TcpStream) {
    let error = Error::new(Code::Overloaded, "the service has `server.max_connections` open; try again shortly");
    let body = serde_json::to_string(&Problem::from(&error)).unwrap_or_default();
    let reply = format!(
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: {CONTENT_TYPE}\r\ncontent-length: {}\r\nretry-after: 1\r\n\
         x-request-id: {}\r\nconnection: close\r\n\r\n{body}",
        body.len(),
        uuid::Uuid::new_v4(),
    );
    let _ = timeout(LINGER, stream.write_all(reply.as_bytes())).await;
    close_gently(stream).await;
}

async fn close_gently(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = timeout(LINGER, copy(&mut stream, &mut sink())).await;
}
