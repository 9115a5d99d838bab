//! `queuelens simulate`: simulated traffic for tests and benchmarks, sent to a receiver or written as a recording.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use url::Url;

use crate::simulator::send::Sender;
use crate::simulator::{Effect, Event, Instrumentation, Packing, QueueModel, Request, Scenario, Simulator, demo};
use crate::time::Timestamp;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("destination").required(true).args(["to", "out"])))]
pub struct Args {
    /// Sends to this OTLP/HTTP receiver, and prints a report in JSON
    #[arg(long, value_name = "URL")]
    to: Option<Url>,
    /// Writes the requests, arrivals.jsonl and truth.jsonl into this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Writes the truth of each job to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,

    #[arg(long, value_enum, default_value = "troubled")]
    scenario: Preset,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How long jobs are dispatched. Retries and long jobs end later
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Jobs a second over all queues [default: 10]
    #[arg(long)]
    rate: Option<f64>,
    /// Only these of high, default, ai and bulk
    #[arg(long, value_delimiter = ',')]
    queues: Vec<String>,
    /// Divides each queue into this many, named high-0, high-1 and so on, which have no faults
    #[arg(long, value_name = "COUNT")]
    tenants: Option<u32>,
    /// Dispatches this many jobs to the first queue, in one trace
    #[arg(long, value_name = "JOBS")]
    batch: Option<u64>,
    /// No worker picks anything up
    #[arg(long)]
    stalled: bool,
    #[arg(long, value_enum, default_value = "provider")]
    instrumentation: Instrumentation,
    #[arg(long, value_enum, default_value = "batched")]
    packing: Packing,
    #[arg(long, default_value_t = 0)]
    prompt_bytes: usize,

    /// Starts now and keeps to the clock. Otherwise the dispatches end now, and all is sent at once
    #[arg(long, requires = "to")]
    real_time: bool,
    /// Sends nothing that arrives later than this after the start
    #[arg(long, value_parser = humantime::parse_duration)]
    cut_at: Option<Duration>,
    /// Requests in flight
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    senders: u16,
    /// Opens a connection for each request
    #[arg(long)]
    reconnect: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    Flawless,
    Healthy,
    Troubled,
    Demo,
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        let scenario = self.scenario();
        let cut_at = scenario.start + self.cut_at.unwrap_or(Duration::MAX);
        let events = || {
            Simulator::new(scenario.clone())
                .take_while(move |event| !matches!(event, Event::Request(request) if request.at > cut_at))
        };
        if let Some(dir) = &self.out {
            fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        }
        if let Some(path) = self.truth.clone().or_else(|| Some(self.out.as_ref()?.join("truth.jsonl"))) {
            let jobs = events().filter_map(|event| match event {
                Event::Job(job) => Some(job),
                Event::Request(_) => None,
            });
            write_lines(&path, jobs.map(Ok))?;
        }
        let requests = events().filter_map(Event::into_request);
        if let Some(dir) = &self.out {
            write_recording(dir, requests)?;
        } else if let Some(url) = self.to {
            let (senders, reconnect, real_time) = (self.senders.into(), self.reconnect, self.real_time);
            let report = Sender { url, senders, reconnect, real_time }.send(requests).await?;
            println!("{}", serde_json::to_string(&report)?);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn scenario(&self) -> Scenario {
        let mut scenario = match self.scenario {
            Preset::Flawless => Scenario::flawless(self.seed, self.duration),
            Preset::Healthy => Scenario::healthy(self.seed, self.duration),
            Preset::Troubled => Scenario::troubled(self.seed, self.duration),
            Preset::Demo => demo::scenario(Timestamp::now()),
        };
        if !self.queues.is_empty() {
            scenario.queues.retain(|queue| self.queues.contains(&queue.name));
        }
        if let Some(rate) = self.rate {
            scenario = scenario.with_rate(rate);
        }
        if let Some(tenants) = self.tenants {
            let divide = |queue: QueueModel| {
                (0..tenants).map(move |tenant| QueueModel {
                    name: format!("{}-{tenant}", queue.name),
                    jobs_per_second: queue.jobs_per_second / f64::from(tenants),
                    ..queue.clone()
                })
            };
            scenario.queues = scenario.queues.into_iter().flat_map(divide).collect();
        }
        if let (Some(jobs), Some(queue)) = (self.batch, scenario.queues.first().cloned()) {
            scenario = scenario.with_batch(Duration::ZERO, &queue.name, jobs);
        }
        if self.stalled {
            scenario = scenario.with_incident(Scenario::ALWAYS, "*", Effect::Stall);
        }
        Scenario {
            seed: self.seed,
            start: Timestamp::now() - if self.real_time { Duration::ZERO } else { self.duration },
            duration: self.duration,
            instrumentation: self.instrumentation,
            packing: self.packing,
            prompt_bytes: self.prompt_bytes,
            ..scenario
        }
    }
}

fn write_recording(dir: &Path, requests: impl Iterator<Item = Request>) -> Result<()> {
    let arrivals = requests.zip(1..).map(|(request, number): (Request, u64)| {
        let file = format!("{number:07}.pb");
        fs::write(dir.join(&file), &request.body)?;
        Ok(json!({
            "file": file,
            "arrival_unix_nano": request.at.0,
            "path": "/v1/traces",
            "content_type": "application/x-protobuf",
            "content_encoding": null,
            "spans": request.spans,
        }))
    });
    write_lines(&dir.join("arrivals.jsonl"), arrivals)
}

fn write_lines(path: &Path, lines: impl Iterator<Item = Result<impl serde::Serialize>>) -> Result<()> {
    let mut file = BufWriter::new(File::create(path).with_context(|| format!("cannot create {}", path.display()))?);
    for line in lines {
        serde_json::to_writer(&mut file, &line?)?;
        file.write_all(b"\n")?;
    }
    Ok(file.flush()?)
}
