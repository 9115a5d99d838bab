//! Drives the engine on a virtual clock, for the benchmarks that cannot wait for days to pass.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use queuelens::config::Config;
use queuelens::engine::Engine;
use queuelens::health::Health;
use queuelens::log::{DataDir, Entry, Record};
use queuelens::simulator::{Event, Packing, Scenario, Simulator};
use queuelens::tables::Table;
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
enum Command {
    /// Fills a new data directory with simulated traffic that ends about now, and prints the counts as JSON
    Fill(Fill),
    /// Does all that a stopped server has deferred: ends each hold, and puts every row into Parquet
    Settle { data_dir: PathBuf },
}

#[derive(clap::Args)]
struct Fill {
    data_dir: PathBuf,
    #[arg(long)]
    jobs: f64,
    #[arg(long)]
    days: u32,
    /// Ends by letting every job settle
    #[arg(long)]
    settle: bool,
}

struct Clock {
    engine: Engine,
    _held: DataDir,
    now: Timestamp,
    next_checkpoint: Timestamp,
}

impl Clock {
    fn start(data_dir: &Path, now: Timestamp) -> Result<Self> {
        let _held = DataDir::open(data_dir)?;
        let engine = Engine::open(data_dir, &Config::default(), Health::default())?;
        let mut clock = Self { engine, _held, now, next_checkpoint: now + CHECKPOINT };
        clock.apply(Entry::Started)?;
        Ok(clock)
    }

    fn settle(&mut self) -> Result<()> {
        // Past each of the join's deadlines. The checkpoints between them would be idle.
        for wait in [CHECKPOINT / 4, 4 * CHECKPOINT, 3 * DAY] {
            self.next_checkpoint = self.now + wait;
            self.advance_to(self.next_checkpoint)?;
        }
        let store = self.engine.store();
        store.drain();
        self.checkpoint()?;
        ensure!(Table::ALL.iter().all(|table| store.usage(*table).open_rows == 0), "some rows are still open");
        Ok(())
    }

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
    match Command::parse() {
        Command::Fill(args) => fill(&args),
        Command::Settle { data_dir } => Clock::start(&data_dir, Timestamp::now())?.settle(),
    }
}

fn fill(args: &Fill) -> Result<()> {
    let (duration, end) = (DAY * args.days, Timestamp::now());
    let scenario = Scenario { start: end - duration, packing: Packing::Batched, ..Scenario::troubled(1, duration) }
        .with_rate(args.jobs / duration.as_secs_f64());
    let mut spans_wanted_from = Some(end - Config::default().storage.retention.spans.0);

    ensure!(!args.data_dir.exists(), "{} is already there", args.data_dir.display());
    let mut clock = Clock::start(&args.data_dir, scenario.start)?;
    clock.apply(Entry::Configured(NO_SPANS.to_owned()))?;
    let (mut jobs, mut spans) = (0, 0);
    for event in Simulator::new(scenario) {
        match event {
            Event::Job(_) => jobs += 1,
            Event::Request(request) if request.at > end && !args.settle => break,
            Event::Request(request) => {
                clock.advance_to(request.at)?;
                if spans_wanted_from.take_if(|from| *from <= request.at).is_some() {
                    clock.apply(Entry::Configured(String::new()))?;
                }
                spans += request.spans;
                clock.apply(Entry::Spans { application: "default".into(), imported: false, request: request.body })?;
            }
        }
    }
    if args.settle { clock.settle() } else { clock.checkpoint() }?;
    println!("{}", serde_json::json!({ "jobs": jobs, "spans": spans, "end": end.to_string() }));
    Ok(())
}
