//! The commands. Each has a file with its `Args` and a `run`.

mod alerts;
mod check;
mod completions;
mod doctor;
mod import;
mod serve;
mod simulate;
mod sql;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much to log on standard error: error, warn, info or debug
    #[arg(long, global = true, env = "QUEUELENS_LOG", default_value = "info", value_name = "LEVEL")]
    log: Level,
}

#[derive(Subcommand)]
enum Command {
    /// Receive spans, and serve the dashboard, SQL and alerts
    Serve(serve::Args),
    /// Read saved OTLP files
    Import(import::Args),
    /// Say what is wrong with the setup, and how to fix it
    Doctor(doctor::Args),
    /// Validate a config, and estimate what its sampling would keep
    Check(check::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// List, silence, test and backtest alerts
    Alerts(alerts::Args),
    /// Run SQL: a statement, a file, a named query, or at a prompt
    Sql(Box<sql::Args>),
    /// Send or write simulated traffic, for tests and benchmarks
    #[command(hide = true)]
    Simulate(Box<simulate::Args>),
}

/// Runs the command that this process's arguments name.
pub fn run() -> Result<ExitCode> {
    let cli = Cli::parse();
    log_to_stderr(cli.log);
    match cli.command {
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Import(args) => block_on(import::run(args)),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Check(args) => block_on(check::run(args)),
        Command::Completions(args) => completions::run(args),
        Command::Alerts(args) => block_on(alerts::run(args)),
        Command::Sql(args) => block_on(sql::run(*args)),
        Command::Simulate(args) => block_on(args.run()),
    }
}

fn block_on(command: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

fn log_to_stderr(level: Level) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        // It would report a failed write on standard error again, and panic when that is a file on a full disk.
        .log_internal_errors(false);
    let targets = Targets::new().with_default(level.min(Level::WARN)).with_target("queuelens", level);
    tracing_subscriber::registry().with(lines).with(targets).init();
}
