//! Fills a data directory with days of simulated traffic, through the engine on a virtual clock. The last request
//! arrives about now. Prints the counts as JSON.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use queuelens::config::Config;
use queuelens::engine::Engine;
use queuelens::health::Health;
use queuelens::log::{DataDir, Entry, Record};
use queuelens::simulator::{Event, Packing, Scenario, Simulator};
use queuelens::time::Timestamp;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DAY: Duration = Duration::from_secs(86_400);
const TICK: Duration = Duration::from_secs(10);

/// A server takes one every 10 s. Fewer give the same Parquet files sooner.
const CHECKPOINT: Duration = Duration::from_secs(3600);

/// Spans that retention would delete before the end are not worth storing.
const NO_SPANS: &str = "[queues.'*']\nsample = 0\n[sampling]\nother = 0";

#[derive(Parser)]
struct Args {
    data_dir: PathBuf,
    #[arg(long)]
    jobs: f64,
    #[arg(long)]
    days: u32,
    /// Ends by letting every job settle, so that all rows are in Parquet
    #[arg(long)]
    settle: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Filler {
    engine: Engine,
    now: Timestamp,
    next_checkpoint: Timestamp,
}

impl Filler {
    fn apply(&mut self, entry: Entry) -> Result<()> {
        self.engine.apply(Record { at: self.now, entry })
    }

    fn advance_to(&mut self, time: Timestamp) -> Result<()> {
        while self.now < time {
            self.now = time.min(self.now + TICK);
            self.apply(Entry::Tick)?;
            if self.now >= self.next_checkpoint {
                self.next_checkpoint = self.now + CHECKPOINT;
                self.checkpoint()?;
            }
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        loop {
            self.engine.checkpoint()?;
            self.engine.store().maintain(self.now)?;
            if !self.engine.store().has_news() {
                return Ok(());
            }
        }
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    let (duration, end) = (DAY * args.days, Timestamp::now());
    let scenario = Scenario { start: end - duration, packing: Packing::Batched, ..Scenario::troubled(1, duration) }
        .with_rate(args.jobs / duration.as_secs_f64());
    let config = Config::default();
    let mut spans_wanted_from = Some(end - config.storage.retention.spans.0);

    ensure!(!args.data_dir.exists(), "{} is already there", args.data_dir.display());
    let _held = DataDir::open(&args.data_dir)?;
    let engine = Engine::open(&args.data_dir, &config, Health::default())?;
    let mut filler = Filler { engine, now: scenario.start, next_checkpoint: scenario.start };
    filler.apply(Entry::Started)?;
    filler.apply(Entry::Configured(NO_SPANS.to_owned()))?;
    let (mut jobs, mut spans) = (0, 0);
    for event in Simulator::new(scenario) {
        match event {
            Event::Job(_) => jobs += 1,
            Event::Request(request) if request.at > end && !args.settle => break,
            Event::Request(request) => {
                filler.advance_to(request.at)?;
                if spans_wanted_from.take_if(|from| *from <= request.at).is_some() {
                    filler.apply(Entry::Configured(String::new()))?;
                }
                spans += request.spans;
                filler.apply(Entry::Spans { application: "default".into(), imported: false, request: request.body })?;
            }
        }
    }
    if args.settle {
        filler.advance_to(filler.now + 3 * DAY + CHECKPOINT)?;
        filler.engine.store().drain();
    }
    filler.checkpoint()?;
    println!("{}", serde_json::json!({ "jobs": jobs, "spans": spans, "end": end.to_string() }));
    Ok(())
}
