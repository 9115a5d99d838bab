//! `queuelens serve`.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::server::ServerConfig;
use crate::config::{Config, LiveConfig, Origin};
use crate::health::Health;
use crate::server::{Addresses, Server};
use crate::simulator::demo;

#[derive(clap::Args)]
pub struct Args {
    /// The config file [default: queuelens.toml, if there is one]
    #[arg(long, env = "QUEUELENS_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where everything is stored [default: queuelens-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to receive OTLP over gRPC [default: 127.0.0.1:4317]
    #[arg(long, value_name = "ADDR")]
    otlp_grpc: Option<SocketAddr>,
    /// Where to receive OTLP over HTTP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDR")]
    otlp_http: Option<SocketAddr>,
    /// Where to serve the dashboard and the API [default: 127.0.0.1:4380]
    #[arg(long, value_name = "ADDR")]
    web: Option<SocketAddr>,
    /// Run on simulated traffic, in a data directory that is thrown away afterwards
    #[arg(long)]
    demo: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let (mut terminations, mut interrupts) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut told_to_stop = async || tokio::select! { _ = terminations.recv() => {}, _ = interrupts.recv() => {} };

    let health = Health::default();
    let live = args.load_config(&health)?;
    let config = live.borrow().clone();
    let mut place = args.place(&config.server);
    let throwaway = args.demo.then(|| demo_directory(&config)).transpose()?;
    if let Some(directory) = &throwaway {
        place.data_dir = directory.path().to_owned();
    }
    let data_dir = place.data_dir.clone();

    let server = Server::start(place, live, health.clone()).await?;
    tracing::info!("queuelens {} is ready, with its data in {}", env!("CARGO_PKG_VERSION"), data_dir.display());
    // Nobody need be reading.
    _ = announce(&server.addresses);
    let demo = args.demo.then(|| tokio::spawn(send_demo_traffic(server.addresses.otlp_http, health)));

    told_to_stop().await;
    tracing::info!("stopping; a second signal stops at once, and loses nothing either");
    demo.inspect(|traffic| traffic.abort());
    tokio::select! {
        stopped = server.stop() => stopped.context("the rest of the log will be processed at the next start")?,
        () = told_to_stop() => {}
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn load_config(&self, health: &Health) -> Result<LiveConfig> {
        let origin = Origin::new(self.config.as_deref());
        if !self.demo || self.config.is_some() {
            return origin.watch(health.clone());
        }
        // A queuelens.toml that happens to lie here may name a real bucket and real webhooks.
        let (sender, live) = tokio::sync::watch::channel(Arc::new(origin.parse(demo::CONFIG)?));
        tokio::spawn(async move { sender.closed().await });
        Ok(live)
    }

    fn place(&self, configured: &ServerConfig) -> ServerConfig {
        ServerConfig {
            data_dir: self.data_dir.as_ref().unwrap_or(&configured.data_dir).clone(),
            otlp_grpc: self.otlp_grpc.unwrap_or(configured.otlp_grpc),
            otlp_http: self.otlp_http.unwrap_or(configured.otlp_http),
            web: self.web.unwrap_or(configured.web),
            ..configured.clone()
        }
    }
}

fn demo_directory(config: &Config) -> Result<tempfile::TempDir> {
    let is_plain = config.tls.is_none() && config.auth.ingest.is_empty();
    ensure!(is_plain, "--demo sends its traffic without TLS or a token; run it without [tls] and [auth.ingest]");
    tempfile::Builder::new().prefix("queuelens-demo-").tempdir().context("cannot create the demo's data directory")
}

async fn send_demo_traffic(mut otlp_http: SocketAddr, health: Health) {
    if otlp_http.ip().is_unspecified() {
        otlp_http.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    if let Err(error) = demo::run(otlp_http).await {
        health.report("demo", error);
    }
}

fn announce(addresses: &Addresses) -> std::io::Result<()> {
    let (mut out, scheme) = (std::io::stdout().lock(), if addresses.tls { "https" } else { "http" });
    writeln!(out, "OTLP/gRPC  {scheme}://{}", addresses.otlp_grpc)?;
    writeln!(out, "OTLP/HTTP  {scheme}://{}", addresses.otlp_http)?;
    if let Some(postgres) = addresses.postgres {
        writeln!(out, "Postgres   {postgres}")?;
    }
    writeln!(out, "Dashboard  {scheme}://{}", addresses.web)
}
