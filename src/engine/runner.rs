//! The thread that follows the log, and starts again from the last checkpoint after a failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use prometheus_client::registry::Registry;
use tokio::sync::oneshot;

use super::figures::Figures;
use super::{Engine, Keeper, NothingLost};
use crate::config::Config;
use crate::forward::Spool;
use crate::health::Health;
use crate::log::{Entry, Source};
use crate::store::{Gauges, Store};
use crate::time::Timestamp;

/// Reading in batches spares a wake-up per request.
const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
const IDLE_CHECKPOINT_EVERY: Duration = Duration::from_secs(60);
/// These bound the replay after a crash, and the memory that open jobs, rows and held spans take.
const CHECKPOINT_LOG_BYTES: usize = 64 << 20;
const CHECKPOINT_MEMORY_BYTES: usize = 32 << 20;
const COMPONENT: &str = "engine";

enum Request {
    Sync(oneshot::Sender<Result<Arc<Store>>>),
    Shutdown(oneshot::Sender<Result<()>>),
}

/// What a runner feeds, beside its tables.
#[derive(Default)]
pub struct Attachments {
    pub spool: Option<Spool>,
    pub keeper: Option<Arc<dyn Keeper>>,
    pub figures: Figures,
}

#[derive(Clone)]
pub struct Runner {
    requests: mpsc::Sender<Request>,
    figures: Arc<Figures>,
    gauges: Gauges,
}

impl Runner {
    pub fn start(
        data_dir: &Path,
        config: &Config,
        source: Arc<dyn Source>,
        spool: Option<Spool>,
        health: Health,
    ) -> Result<Self> {
        Self::start_with(data_dir, config, source, Attachments { spool, ..Attachments::default() }, health)
    }

    pub fn start_with(
        data_dir: &Path,
        config: &Config,
        source: Arc<dyn Source>,
        attachments: Attachments,
        health: Health,
    ) -> Result<Self> {
        let Attachments { spool, keeper, figures } = attachments;
        let figures = Arc::new(figures);
        let setup = Setup {
            data_dir: data_dir.to_owned(),
            config: config.clone(),
            source,
            spool,
            keeper,
            health,
            figures: figures.clone(),
            gauges: Gauges::default(),
        };
        let running = setup.open()?;
        let (requests, inbox) = mpsc::channel();
        let gauges = setup.gauges.clone();
        thread::Builder::new().name(COMPONENT.into()).spawn(move || setup.follow(running, &inbox))?;
        Ok(Self { requests, figures, gauges })
    }

    /// Once this returns, all that was acknowledged before the call is in the store.
    pub async fn sync(&self) -> Result<Arc<Store>> {
        self.ask(Request::Sync).await
    }

    /// Finishes all deferred work, and stops.
    pub async fn shutdown(&self) -> Result<()> {
        self.ask(Request::Shutdown).await
    }

    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<Result<T>>) -> Request) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        // If the thread has ended, the answer's sender is dropped with the request.
        _ = self.requests.send(request(answer));
        answered.await.context("the service is stopping")?
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.figures.register(registry);
        registry.register_collector(Box::new(self.gauges.clone()));
    }
}

struct Setup {
    data_dir: PathBuf,
    config: Config,
    source: Arc<dyn Source>,
    spool: Option<Spool>,
    keeper: Option<Arc<dyn Keeper>>,
    health: Health,
    figures: Arc<Figures>,
    gauges: Gauges,
}

struct Running {
    engine: Engine,
    checkpointed: Instant,
    /// Of the requests since then.
    unsaved_log_bytes: usize,
    /// Spans came since the checkpoint before last, so the sweep may have had work since the last.
    busy: [bool; 2],
    maintenance: Option<JoinHandle<()>>,
}

impl Drop for Running {
    /// A store that is opened next must not meet this one's maintenance.
    fn drop(&mut self) {
        self.maintenance.take().map(JoinHandle::join);
    }
}

impl Setup {
    fn open(&self) -> Result<Running> {
        let engine = Engine::open_with(
            &self.data_dir,
            &self.config,
            self.spool.clone(),
            self.keeper.clone(),
            self.health.clone(),
        )?;
        self.source.consumed(engine.position);
        self.gauges.show(&engine.store);
        Ok(Running { checkpointed: Instant::now(), unsaved_log_bytes: 0, engine, busy: [true; 2], maintenance: None })
    }

    fn follow(self, running: Running, inbox: &mpsc::Receiver<Request>) {
        let mut running = Some(running);
        let mut pause = Duration::ZERO;
        loop {
            let first = match inbox.recv_timeout(pause) {
                Err(RecvTimeoutError::Disconnected) => return,
                request => request.ok(),
            };
            let (mut readers, mut stop) = (Vec::new(), None);
            for request in first.into_iter().chain(inbox.try_iter()) {
                match request {
                    Request::Sync(reader) => readers.push(reader),
                    Request::Shutdown(answer) => stop = Some(answer),
                }
            }
            let turn = AssertUnwindSafe(|| {
                let running = match &mut running {
                    Some(running) => running,
                    empty => empty.insert(self.open()?),
                };
                self.turn(running, &mut readers)?;
                if stop.is_some() { self.finish(running) } else { Ok(()) }
            });
            let outcome = catch_unwind(turn).unwrap_or_else(|_| Err(anyhow!("a fault in queuelens stopped the join")));
            pause = POLL;
            if let Err(error) = &outcome {
                // Whoever asked for the stop gets the error, and knows whether it was to be expected.
                if stop.is_none() {
                    self.health.report(COMPONENT, error);
                }
                readers
                    .into_iter()
                    .for_each(|reader| _ = reader.send(Err(anyhow!("the tables are behind: {error:#}"))));
                running.take_if(|_| !error.is::<NothingLost>());
                pause = RETRY;
            }
            if let Some(answer) = stop {
                drop(running);
                _ = answer.send(outcome);
                return;
            }
        }
    }

    fn turn(&self, running: &mut Running, readers: &mut Vec<oneshot::Sender<Result<Arc<Store>>>>) -> Result<()> {
        let end = self.source.end();
        while running.engine.position < end {
            if running.is_full() {
                self.checkpoint(running)?;
            }
            let records = self.source.read(running.engine.position)?;
            if records.is_empty() {
                break;
            }
            for (record, after) in records {
                running.busy[0] |= !matches!(record.entry, Entry::Tick);
                if let Entry::Spans { request, .. } = &record.entry {
                    running.unsaved_log_bytes += request.len();
                }
                running.engine.apply(record)?;
                running.engine.position = after;
            }
            self.source.consumed(running.engine.position);
            let lag_bytes = self.source.bytes_between(running.engine.position, end);
            self.figures.update(&mut running.engine, lag_bytes);
        }
        if !readers.is_empty() {
            running.engine.publish()?;
            readers.drain(..).for_each(|reader| _ = reader.send(Ok(running.engine.store())));
        }
        let busy = running.busy != [false; 2] || running.engine.store.has_news();
        if running.checkpointed.elapsed() >= if busy { CHECKPOINT_EVERY } else { IDLE_CHECKPOINT_EVERY } {
            self.checkpoint(running)?;
        }
        Ok(())
    }

    fn checkpoint(&self, running: &mut Running) -> Result<()> {
        let started = Instant::now();
        running.engine.checkpoint()?;
        self.figures.checkpointed(started.elapsed(), &running.engine);
        (running.checkpointed, running.unsaved_log_bytes) = (Instant::now(), 0);
        running.busy = [false, running.busy[0]];
        self.source.release(running.engine.position).map_err(NothingLost)?;
        self.health.clear(COMPONENT);
        if running.maintenance.as_ref().is_none_or(JoinHandle::is_finished) {
            let store = running.engine.store();
            // It reports its own errors.
            let maintain = move || drop(store.maintain(Timestamp::now()));
            running.maintenance = Some(thread::Builder::new().name("maintenance".into()).spawn(maintain)?);
        }
        Ok(())
    }

    fn finish(&self, running: &mut Running) -> Result<()> {
        running.maintenance.take().map(JoinHandle::join);
        let engine = &mut running.engine;
        engine.flush()?;
        engine.store.drain();
        engine.checkpoint()?;
        loop {
            let failed = engine.store.maintain(Timestamp::now()).is_err();
            let has_news = engine.store.has_news();
            if has_news {
                engine.checkpoint()?;
            }
            if failed || !has_news {
                return self.source.release(engine.position);
            }
        }
    }
}

impl Running {
    fn is_full(&self) -> bool {
        let Engine { output, store, sweeper, .. } = &self.engine;
        self.unsaved_log_bytes >= CHECKPOINT_LOG_BYTES
            || output.bytes() + store.unsaved_bytes() + sweeper.unsaved_bytes() >= CHECKPOINT_MEMORY_BYTES
    }
}
