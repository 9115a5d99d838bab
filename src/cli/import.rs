//! `queuelens import`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};

use crate::access::{Client, DEFAULT_APPLICATION};
use crate::config::Origin;
use crate::import::{Import, Input, Summary, Target, inputs};

#[derive(clap::Args)]
pub struct Args {
    /// OTLP files, folders of them, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The application that the spans belong to, as [auth.ingest] names it
    #[arg(long, default_value = DEFAULT_APPLICATION, value_name = "NAME")]
    application: String,
    /// Import into this data directory, which no server may be using
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// That directory's config [default: queuelens.toml, if there is one]
    #[arg(long, value_name = "FILE", requires = "data_dir")]
    config: Option<PathBuf>,
    #[command(flatten)]
    client: Client,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let inputs = inputs(&args.paths)?;
    let target = match &args.data_dir {
        Some(path) => Target::directory(path, &Origin::new(args.config.as_deref()), &args.application).await?,
        None => Target::server(args.client, &args.application)?,
    };
    let mut import = Import::new(target, progress(&inputs)?);
    for input in &inputs {
        import.read(input).await?;
    }
    let Summary { files, spans, other_signals, faults } = import.finish().await?;

    println!("Imported {spans} spans from {files} {}.", if files == 1 { "file" } else { "files" });
    if other_signals > 0 {
        println!("Passed over metrics or logs in {other_signals} requests.");
    }
    match (faults, spans) {
        (0, 0) => bail!("no spans were found"),
        (0, _) => Ok(ExitCode::SUCCESS),
        _ => bail!("what is named above was left out; mend it and import again, which doubles nothing"),
    }
}

/// Drawn only on a terminal.
fn progress(inputs: &[Input]) -> Result<ProgressBar> {
    let (bar, template) = match inputs.iter().map(Input::size).sum() {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left  {msg}"),
        None => (ProgressBar::new_spinner(), "{spinner} {bytes}  {msg}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}
