//! The running service: starts every part, connects them, and stops them in order.

mod core;
mod listen;
mod pipeline;
mod upkeep;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

pub use self::core::Core;
pub use listen::bind;
pub use pipeline::Pipeline;

use crate::access::{Gate, Tls};
use crate::config::LiveConfig;
use crate::config::server::ServerConfig;
use crate::health::Health;
use crate::receiver::{Capacity, Receiver};
use crate::{dashboard, doctor, metrics, postgres, web};
use listen::Ports;
use upkeep::Upkeep;

/// How long requests under way get to finish once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(5);

/// Where the server listens, with the ports that the system chose for any port 0.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub otlp_grpc: SocketAddr,
    pub otlp_http: SocketAddr,
    pub web: SocketAddr,
    pub postgres: Option<SocketAddr>,
    pub tls: bool,
}

pub struct Server {
    pub addresses: Addresses,
    stop: BoxFuture<'static, Result<()>>,
    stopping: CancellationToken,
    /// These end by themselves after `stopping`.
    draining: JoinSet<()>,
    background: JoinSet<()>,
    _ingest: IngestRuntime,
}

impl Server {
    /// Returns once every port answers.
    pub async fn start(place: ServerConfig, live: LiveConfig, health: Health) -> Result<Self> {
        let (config, gate) = (live.borrow().clone(), Gate::new(live.clone()));
        check_exposure(&place, &gate)?;
        let tls = config.tls.as_ref().map(Tls::load).transpose()?;

        let ingest = IngestRuntime::new()?;
        let (otlp_grpc, otlp_http) = {
            let _inside = ingest.handle.enter();
            (bind(place.otlp_grpc, "--otlp-grpc")?, bind(place.otlp_http, "--otlp-http")?)
        };
        let web = bind(place.web, "--web")?;
        let postgres = config.postgres.as_ref().map(|section| bind(section.listen, "postgres.listen")).transpose()?;
        let addresses = Addresses {
            otlp_grpc: otlp_grpc.local_addr()?,
            otlp_http: otlp_http.local_addr()?,
            web: web.local_addr()?,
            postgres: postgres.as_ref().map(|listener| listener.local_addr()).transpose()?,
            tls: tls.is_some(),
        };

        let mut registry = metrics::registry();
        let Core { sink, queries, alert_routes, stop } =
            Core::start(&place.data_dir, live.clone(), health.clone(), addresses.web, &mut registry).await?;
        let capacity =
            Arc::new(Capacity::new(sink.clone(), place.data_dir.clone(), config.limits.clone(), health.clone()));
        let receiver = Arc::new(Receiver::new(sink, capacity.clone(), live.clone()));
        receiver.register_metrics(&mut registry);
        queries.register_metrics(&mut registry);

        let (stopping, mut draining, mut background) = (CancellationToken::new(), JoinSet::new(), JoinSet::new());
        let ports = Ports::new(config.limits.clone(), tls.as_ref(), stopping.clone())?;
        if let Some((listener, section)) = postgres.zip(config.postgres.as_ref()) {
            let tls = tls.as_ref().map(|tls| tls.acceptor(&[b"postgresql"])).transpose()?;
            background.spawn(postgres::serve(listener, section, tls, &queries));
        }
        let upkeep = Upkeep { capacity: capacity.clone(), tls, health: health.clone() };
        background.spawn(upkeep.task(&mut registry));

        let guarded = web::api::router(queries.clone())
            .merge(doctor::router(queries.clone(), receiver.clone()))
            .merge(dashboard::router(queries.clone()))
            .merge(alert_routes)
            .merge(metrics::router(registry));
        let (allowed_hosts, request_time) = (place.allowed_hosts, config.limits.request_time.0);
        let site = web::Site { gate, addresses, allowed_hosts, health, capacity, request_time };
        let router = site.router(guarded, receiver.clone()).merge(dashboard::pages());
        draining.spawn(
            ports.clone().serve(web, move |request| router.clone().oneshot(request).map(|Ok(response)| response)),
        );
        for listener in [otlp_grpc, otlp_http] {
            let receiver = receiver.clone();
            draining.spawn_on(
                ports.clone().for_senders().serve(listener, move |request| receiver.clone().handle(request)),
                &ingest.handle,
            );
        }
        Ok(Self { addresses, stop, stopping, draining, background, _ingest: ingest })
    }

    /// Answers the requests under way, and then stores all that was acknowledged.
    pub async fn stop(mut self) -> Result<()> {
        self.stopping.cancel();
        _ = tokio::time::timeout(DRAIN, self.draining.join_all()).await;
        self.background.shutdown().await;
        self.stop.await
    }
}

fn check_exposure(place: &ServerConfig, gate: &Gate) -> Result<()> {
    ensure!(
        place.web.ip().is_loopback() || gate.web_needs_token(),
        "the web port {} can be reached from other machines, so it needs a token: set `admin` or `read` under [auth], \
         or QUEUELENS_AUTH__ADMIN in the environment",
        place.web
    );
    let exposed = [place.otlp_grpc, place.otlp_http].into_iter().find(|address| !address.ip().is_loopback());
    if let Some(address) = exposed.filter(|_| !gate.ingest_needs_token()) {
        tracing::warn!(
            "anyone who can reach {address} can send spans; set a token under [auth.ingest] to prevent that"
        );
    }
    Ok(())
}

/// Ingest has threads of its own, so that no page or query delays an acknowledgement.
struct IngestRuntime {
    handle: tokio::runtime::Handle,
    runtime: Option<Runtime>,
}

impl IngestRuntime {
    fn new() -> Result<Self> {
        let cores = std::thread::available_parallelism()?.get();
        // One worker keeps up with the engine, and more of them spend their time waking each other.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("ingest")
            .worker_threads((cores / 4).clamp(1, 4))
            .max_blocking_threads(cores.min(8))
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for IngestRuntime {
    /// A runtime's own `drop` waits, which is not allowed inside another runtime.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
