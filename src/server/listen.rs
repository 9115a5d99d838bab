//! A listening port: its connections, their limits, and how they end.

use std::convert::Infallible;
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use futures::FutureExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Tls;
use crate::config::server::LimitsConfig;

/// A connection that has carried a request may rest this long, since senders keep theirs for the next export.
const IDLE: Duration = Duration::from_secs(15 * 60);
const ACCEPT_QUEUE: u32 = 4096;
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n\r\n\
    limits.connections is reached; retry shortly\n";

/// `setting` is the flag or key that names the address.
pub fn bind(address: SocketAddr, setting: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Connections inherit it, which spares each a system call.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(ACCEPT_QUEUE)
    };
    listen().map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse => "stop the program that has the port, or choose another",
            ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "choose an address of this machine",
        };
        anyhow!("cannot listen on {address}: {error}; {advice} with {setting}")
    })
}

/// What the HTTP ports have in common.
#[derive(Clone)]
pub struct Ports {
    http: auto::Builder<TokioExecutor>,
    tls: Option<TlsAcceptor>,
    connections: usize,
    request_time: Duration,
    stopping: CancellationToken,
}

impl Ports {
    pub fn new(limits: LimitsConfig, tls: Option<&Tls>, stopping: CancellationToken) -> Result<Self> {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(256 << 10);
        http.http2().max_frame_size(256 << 10).initial_connection_window_size(2 << 20);
        let tls = tls.map(|tls| tls.acceptor(&[b"h2", b"http/1.1"])).transpose()?;
        let connections = within_file_limit(limits.connections.get())?;
        Ok(Self { http, tls, connections, request_time: limits.request_time.0, stopping })
    }

    /// A sender may close its side once it has written. On the web port that means it has left, and ends its query.
    pub fn for_senders(mut self) -> Self {
        self.http.http1().half_close(true);
        self
    }

    /// Serves until the server stops and every request under way has its answer.
    pub async fn serve<F>(self, listener: TcpListener, handle: impl Fn(Request) -> F + Clone + Send + Sync + 'static)
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let (ports, connections) = (Arc::new(self), TaskTracker::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) if connections.len() >= ports.connections => turn_away(stream),
                    Ok((stream, _)) => drop(connections.spawn(ports.clone().connection(stream, handle.clone()))),
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(500)).await;
                    }
                }
            }
        };
        ports.stopping.run_until_cancelled(accept).await;
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    async fn connection<F>(self: Arc<Self>, stream: TcpStream, handle: impl Fn(Request) -> F + Send + Sync)
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let Some(tls) = &self.tls else { return self.converse(stream, handle).await };
        // Boxed, so that plain connections do not carry its size.
        Box::pin(async {
            let handshake = timeout(self.request_time, tls.accept(stream));
            if let Some(Ok(Ok(stream))) = self.stopping.run_until_cancelled(handshake).await {
                self.converse(stream, handle).await;
            }
        })
        .await;
    }

    async fn converse<F>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        handle: impl Fn(Request) -> F + Send + Sync,
    ) where
        F: Future<Output = Response> + Send + 'static,
    {
        let asked = AtomicBool::new(false);
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            asked.store(true, Relaxed);
            handle(request.map(Body::new)).map(Ok::<_, Infallible>)
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        let mut has_asked = false;
        loop {
            tokio::select! {
                biased;
                // An error here is the peer's, which has gone or does not speak HTTP.
                _ = &mut connection => return,
                () = self.stopping.cancelled() => break,
                () = sleep(if has_asked { IDLE } else { self.request_time }) => {
                    if !asked.swap(false, Relaxed) {
                        break;
                    }
                    has_asked = true;
                }
            }
        }
        if has_asked || asked.load(Relaxed) {
            connection.as_mut().graceful_shutdown();
            _ = timeout(IDLE, connection).await;
        }
    }
}

/// Connections must never use up the file descriptors that the log and the tables need.
fn within_file_limit(wanted: usize) -> Result<usize> {
    const SHARES: u64 = 4; // Three ports, and all else.
    let files = rlimit::increase_nofile_limit(u64::MAX)?;
    let connections = wanted.min(usize::try_from(files / SHARES).unwrap_or(usize::MAX));
    if connections < wanted {
        tracing::warn!("only {files} files may be open (ulimit -n), so each port takes {connections} connections");
    }
    Ok(connections)
}

/// A peer that speaks TLS or HTTP/2 sees only a broken connection, which it also retries.
fn turn_away(stream: TcpStream) {
    _ = stream.into_std().and_then(|mut stream| stream.write(FULL));
}
