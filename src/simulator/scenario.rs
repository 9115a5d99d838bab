//! What to simulate: the queues, their traffic, and what goes wrong when.

use std::ops::Range;
use std::time::Duration;

use super::Packing;
use crate::time::Timestamp;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Times within a scenario count from `start`.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub start: Timestamp,
    /// How long jobs are dispatched. The simulation goes on until no worker has anything left to do.
    pub duration: Duration,
    pub queues: Vec<QueueModel>,
    pub incidents: Vec<Incident>,
    pub batches: Vec<Batch>,
    /// When `service.version` goes up.
    pub deploys: Vec<Duration>,
    pub instrumentation: Instrumentation,
    pub packing: Packing,
    /// The size of a prompt attribute on each LLM call; 0 for none.
    pub prompt_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Instrumentation {
    /// With our service provider: only a killed worker's attempt has no span.
    Provider,
    /// The package alone: timeouts and retried exceptions have no span either.
    Stock,
}

#[derive(Clone, Debug)]
pub struct QueueModel {
    pub name: String,
    pub jobs_per_second: f64,
    /// None gives enough workers for the usual load.
    pub workers: Option<usize>,
    pub classes: Vec<JobClass>,
    pub tries: u32,
    /// The backoff after each attempt. The last one repeats.
    pub backoff: Vec<Duration>,
    pub timeout: Duration,
    /// Whether the jobs set the timeout. A worker's own setting is never sent.
    pub sends_timeout: bool,
    /// How long after its start an attempt that never reported back is handed out again.
    pub retry_after: Duration,
    /// The share of jobs that are dispatched with a delay, of 10 to 300 s.
    pub delayed: f64,
}

#[derive(Clone, Debug)]
pub struct JobClass {
    pub name: String,
    /// How often it is dispatched, relative to the queue's other classes.
    pub weight: f64,
    pub median_run_time: Duration,
    /// The LLM that it calls.
    pub model: Option<&'static str>,
    /// The queue of the next job in its chain.
    pub then: Option<String>,
}

/// One command that dispatches many jobs in one trace.
#[derive(Clone, Debug)]
pub struct Batch {
    pub at: Duration,
    pub queue: String,
    pub jobs: u64,
}

#[derive(Clone, Debug)]
pub struct Incident {
    pub during: Range<Duration>,
    /// None for every queue.
    pub queue: Option<String>,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// This share of the attempts that start meet the fault.
    Fault(Fault, f64),
    /// This share of the jobs that start meet the fault on every attempt, also after the incident.
    Doom(Fault, f64),
    /// Run times are multiplied, up to just under the timeout.
    Slow(f64),
    /// Dispatches are multiplied.
    Surge(f64),
    /// Token counts are multiplied.
    Tokens(f64),
    /// Workers pick nothing up.
    Stall,
    /// No span is delivered.
    Silence,
    /// Spans are delivered this much later.
    Late(Duration),
}

/// What can go wrong in an attempt. The last five only befall a job that calls an LLM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Exception,
    JobTimeout,
    /// `kill -9` on the worker.
    Killed,
    /// The job puts itself back.
    Released,
    /// The job outlasts `retry_after`, and so runs twice at once.
    Overlap,
    RateLimit,
    CallTimeout,
    /// An empty reply that the job accepts.
    SilentEmpty,
    /// An empty reply that the job throws on.
    ThrownEmpty,
    Malformed,
}

impl Fault {
    pub(super) fn needs_llm(self) -> bool {
        matches!(self, Self::RateLimit | Self::CallTimeout | Self::SilentEmpty | Self::ThrownEmpty | Self::Malformed)
    }
}

impl Scenario {
    pub const ALWAYS: Range<Duration> = Duration::ZERO..Duration::MAX;

    /// Ten jobs a second on `high`, `default`, `ai` and `bulk`, with delays and chains. Nothing goes wrong.
    pub fn flawless(seed: u64, duration: Duration) -> Self {
        Self {
            seed,
            start: Timestamp::from_millis(1_790_000_000_000),
            duration,
            queues: vec![QueueModel::high(), QueueModel::default_queue(), QueueModel::ai(), QueueModel::bulk()],
            incidents: Vec::new(),
            batches: Vec::new(),
            deploys: Vec::new(),
            instrumentation: Instrumentation::Provider,
            packing: Packing::PerJob,
            prompt_bytes: 0,
        }
    }

    /// Adds the retries, releases and rare failures that nobody wants to be woken for.
    pub fn healthy(seed: u64, duration: Duration) -> Self {
        Self::flawless(seed, duration)
            .with_incident(Self::ALWAYS, "high", Effect::Fault(Fault::Exception, 0.002))
            .with_incident(Self::ALWAYS, "default", Effect::Fault(Fault::Exception, 0.01))
            .with_incident(Self::ALWAYS, "default", Effect::Fault(Fault::Released, 0.01))
            .with_incident(Self::ALWAYS, "default", Effect::Doom(Fault::Exception, 0.0005))
            .with_incident(Self::ALWAYS, "ai", Effect::Fault(Fault::RateLimit, 0.002))
    }

    /// Adds a little of every fault but overlaps, and jobs that fail through all their backoffs.
    pub fn troubled(seed: u64, duration: Duration) -> Self {
        [
            ("high", Effect::Doom(Fault::Exception, 0.002)),
            ("default", Effect::Doom(Fault::Exception, 0.003)),
            ("default", Effect::Fault(Fault::JobTimeout, 0.002)),
            ("default", Effect::Fault(Fault::Killed, 0.0005)),
            ("ai", Effect::Fault(Fault::RateLimit, 0.02)),
            ("ai", Effect::Fault(Fault::CallTimeout, 0.01)),
            ("ai", Effect::Fault(Fault::SilentEmpty, 0.005)),
            ("ai", Effect::Fault(Fault::ThrownEmpty, 0.005)),
            ("ai", Effect::Fault(Fault::Malformed, 0.005)),
            ("ai", Effect::Doom(Fault::CallTimeout, 0.003)),
            ("ai", Effect::Doom(Fault::JobTimeout, 0.001)),
            ("bulk", Effect::Fault(Fault::Exception, 0.03)),
            ("bulk", Effect::Fault(Fault::JobTimeout, 0.01)),
        ]
        .into_iter()
        .fold(Self::healthy(seed, duration), |scenario, (queue, effect)| {
            scenario.with_incident(Self::ALWAYS, queue, effect)
        })
    }

    /// `queue` may be `"*"` for every queue.
    pub fn with_incident(mut self, during: Range<Duration>, queue: &str, effect: Effect) -> Self {
        self.incidents.push(Incident { during, queue: (queue != "*").then(|| queue.to_owned()), effect });
        self
    }

    pub fn with_batch(mut self, at: Duration, queue: &str, jobs: u64) -> Self {
        self.batches.push(Batch { at, queue: queue.to_owned(), jobs });
        self
    }

    /// Scales every queue, so that together they get this many jobs a second.
    pub fn with_rate(mut self, jobs_per_second: f64) -> Self {
        let total: f64 = self.queues.iter().map(|queue| queue.jobs_per_second).sum();
        self.queues.iter_mut().for_each(|queue| queue.jobs_per_second *= jobs_per_second / total);
        self
    }

    /// Changes the queue of that name.
    pub fn with_queue(mut self, name: &str, change: impl Fn(&mut QueueModel)) -> Self {
        self.queues.iter_mut().filter(|queue| queue.name == name).for_each(change);
        self
    }

    /// Removes the other queues, and so the chains that lead to them.
    pub fn only(mut self, names: &[&str]) -> Self {
        self.queues.retain(|queue| names.contains(&queue.name.as_str()));
        self
    }

    pub(super) fn queue_index(&self, name: &str) -> Option<usize> {
        self.queues.iter().position(|queue| queue.name == name)
    }

    /// The effects in force on a queue.
    pub(super) fn effects(&self, queue: usize, now: Timestamp) -> impl Iterator<Item = Effect> {
        let (name, elapsed) = (&self.queues[queue].name, now.since(self.start));
        self.incidents
            .iter()
            .filter(move |incident| incident.during.contains(&elapsed))
            .filter(move |incident| incident.queue.as_ref().is_none_or(|only| only == name))
            .map(|incident| incident.effect)
    }
}

impl JobClass {
    pub fn new(name: &str, weight: f64, median_millis: u64) -> Self {
        let median_run_time = Duration::from_millis(median_millis);
        Self { name: format!(r"App\Jobs\{name}"), weight, median_run_time, model: None, then: None }
    }

    fn calling(self, model: &'static str) -> Self {
        Self { model: Some(model), ..self }
    }

    fn then(self, queue: &str) -> Self {
        Self { then: Some(queue.to_owned()), ..self }
    }
}

impl QueueModel {
    pub fn high() -> Self {
        Self {
            name: "high".into(),
            jobs_per_second: 5.0,
            workers: None,
            classes: vec![
                JobClass::new("SendInvoiceEmail", 5.0, 180),
                JobClass::new("CapturePayment", 3.0, 420),
                JobClass::new("SendPushNotification", 6.0, 60),
                JobClass::new("ResetPassword", 0.02, 150),
            ],
            tries: 3,
            backoff: [10, 30, 120, 300, 600].map(seconds).into(),
            timeout: seconds(60),
            sends_timeout: false,
            retry_after: seconds(90),
            delayed: 0.01,
        }
    }

    pub fn default_queue() -> Self {
        Self {
            name: "default".into(),
            jobs_per_second: 3.5,
            classes: vec![
                JobClass::new("SyncCrmContact", 5.0, 700),
                JobClass::new("DeliverWebhook", 4.0, 350),
                JobClass::new("RenderInvoicePdf", 1.0, 1800).then("high"),
            ],
            tries: 6,
            sends_timeout: true,
            delayed: 0.05,
            ..Self::high()
        }
    }

    pub fn ai() -> Self {
        Self {
            name: "ai".into(),
            jobs_per_second: 1.48,
            classes: vec![
                JobClass::new("ClassifyTicket", 5.0, 1500).calling("claude-haiku-4-5"),
                JobClass::new("SummarizeConversation", 3.0, 7000).calling("claude-sonnet-4-5"),
                JobClass::new("DraftReply", 1.0, 18_000).calling("claude-opus-4-7").then("high"),
            ],
            tries: 6,
            timeout: seconds(180),
            sends_timeout: true,
            retry_after: seconds(210),
            delayed: 0.0,
            ..Self::high()
        }
    }

    pub fn bulk() -> Self {
        Self {
            name: "bulk".into(),
            jobs_per_second: 0.02,
            classes: vec![JobClass::new("ExportOrders", 3.0, 90_000), JobClass::new("ReindexProducts", 1.0, 600_000)],
            tries: 1,
            timeout: seconds(3600),
            sends_timeout: true,
            retry_after: seconds(3660),
            delayed: 0.0,
            ..Self::high()
        }
    }

    pub(super) fn worker_count(&self) -> usize {
        self.workers.unwrap_or_else(|| {
            let weights: f64 = self.classes.iter().map(|class| class.weight).sum();
            let work: f64 = self.classes.iter().map(|class| class.weight * class.median_run_time.as_secs_f64()).sum();
            let busy = self.jobs_per_second * work / weights;
            (1.5 * busy + 3.0 * busy.sqrt()).ceil() as usize + 2
        })
    }

    pub(super) fn backoff_after(&self, attempt: u32) -> Duration {
        self.backoff.get(attempt as usize - 1).or(self.backoff.last()).copied().unwrap_or_default()
    }
}
