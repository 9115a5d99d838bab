//! `queuelens check`.

mod estimate;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::TryStreamExt;
use serde_json::json;

use super::sql::backend::Backend;
use crate::access::{Client, Tls};
use crate::alerts::{check_queries, one_line};
use crate::config::{Config, Origin};
use crate::health::Health;
use crate::query::format::Format;
use crate::query::{Params, Queries};
use crate::store::Store;
use crate::tables::AlertsBuilder;
use crate::time::Timestamp;
use crate::web::api::SqlRequest;
use estimate::{Tally, estimate};

const LONGEST_NAME: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// The config to check [default: queuelens.toml]
    #[arg(conflicts_with = "config")]
    file: Option<PathBuf>,
    /// The same, as `serve` takes it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only validate, and ask no server for its jobs
    #[arg(long, conflicts_with = "data_dir")]
    no_estimate: bool,
    /// Estimate from the jobs that arrived in this time
    #[arg(long, default_value = "24h", value_name = "DURATION")]
    since: humantime::Duration,
    /// Estimate from this data directory, which no server may be using
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let origin = Origin::new(args.file.as_deref().or(args.config.as_deref()));
    let file = origin.file().context("there is no queuelens.toml here; name the file to check")?;
    let config = origin.load()?;
    config.tls.as_ref().map(Tls::load).transpose().with_context(|| file.display().to_string())?;
    check_alert_rules(&config).await.with_context(|| file.display().to_string())?;
    let mut out = std::io::stdout();
    writeln!(out, "{} is valid.", file.display())?;
    for variable in origin.variables() {
        writeln!(out, "It is overridden by {variable}.")?;
    }
    if args.no_estimate {
        return Ok(ExitCode::SUCCESS);
    }

    let backend = match &args.data_dir {
        Some(directory) => Backend::open(directory, Some(file)).await?,
        None => Backend::Server(args.client),
    };
    match stored_jobs(&backend, Timestamp::now() - *args.since).await {
        Ok(jobs) => print_estimate(&mut out, &config, &jobs)?,
        // The file is no less valid for want of a server.
        Err(error) => writeln!(out, "There is no estimate of what it would keep: {error}")?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Plans the rules' SQL over empty tables, so that neither a server nor the config's own storage is touched.
async fn check_alert_rules(config: &Config) -> Result<()> {
    let (scratch, defaults) = (tempfile::tempdir()?, Config::default());
    let store =
        tokio::task::block_in_place(|| Store::open(scratch.path(), &defaults.storage, None, Health::default()))?;
    let queries = Queries::over(store, defaults)?;
    queries.register_table("alerts", || AlertsBuilder::default().finish());
    check_queries(config, &queries).await
}

/// One JSON object a line.
async fn stored_jobs(backend: &Backend, from: Timestamp) -> Result<Vec<u8>> {
    let params = Params::from_iter([("from".to_owned(), json!(from.max(Timestamp(0)).to_string()))]);
    let request = SqlRequest { sql: None, name: Some("check/sampling_facts".to_owned()), params };
    let chunks: Vec<Bytes> = backend.ask(request, Format::Ndjson).await?.try_collect().await?;
    Ok(chunks.concat())
}

fn print_estimate(out: &mut impl Write, config: &Config, jobs: &[u8]) -> Result<()> {
    let queues = estimate(config, serde_json::Deserializer::from_slice(jobs).into_iter().map(|job| Ok(job?)))?;
    if queues.is_empty() {
        return Ok(writeln!(out, "No jobs have ended in that time, so there is no estimate of what it would keep.")?);
    }
    let width =
        queues.keys().map(|queue| one_line(queue, LONGEST_NAME).chars().count()).fold("queue".len(), usize::max);
    writeln!(out, "\nThe newest stored jobs, and those whose spans it would keep:\n")?;
    writeln!(out, "{:width$}  {:>8}  {:>8}  {:>10}  {:>6}  why", "queue", "jobs", "kept now", "would keep", "share")?;
    for (queue, Tally { jobs, were_kept, would_keep }) in &queues {
        let kept: u64 = would_keep.values().sum();
        let share = 100.0 * kept as f64 / *jobs as f64;
        let why: Vec<_> = would_keep.iter().map(|(reason, count)| format!("{count} {}", reason.as_str())).collect();
        let queue = one_line(queue, LONGEST_NAME);
        writeln!(out, "{queue:width$}  {jobs:>8}  {were_kept:>8}  {kept:>10}  {share:>5.1}%  {}", why.join(", "))?;
    }
    for (pattern, _) in config.queues.iter().filter(|(pattern, _)| !pattern.contains(['*', '?'])) {
        if !queues.contains_key(pattern) {
            writeln!(out, "\n[queues.{pattern}] matches none of these jobs. Is the name right?")?;
        }
    }
    Ok(())
}
