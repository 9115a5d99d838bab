//! The event loop: requests dispatch jobs, workers pick them up, and processes export their spans.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::keepsuit::{Tracer, resource};
use super::packing::{Export, Packer, Request};
use super::run::{Job, Sequel, due_after};
use super::span::Span;
use super::truth::{Ending, Fate, JobTruth};
use super::{Effect, Scenario};
use crate::ids::{SpanId, SpanRef};
use crate::time::Timestamp;

const NEVER: Timestamp = Timestamp(i64::MAX);
/// PHP has no timer: it sends its buffer when a span ends this long after the oldest one in it.
const PHP_BATCH_DELAY: Duration = Duration::from_secs(5);
const DISPATCH_TIME: Duration = Duration::from_micros(500);
const JOBS_PER_REQUEST: [usize; 8] = [1, 1, 1, 1, 1, 1, 2, 4];
const JOBS_PER_BATCH_EXPORT: u64 = 256;
const WEB_PIDS: std::ops::Range<u32> = 100..108;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Request(Request),
    /// A job has come to its end. Its last spans may still be on their way.
    Job(JobTruth),
}

impl Event {
    pub fn into_request(self) -> Option<Request> {
        match self {
            Self::Request(request) => Some(request),
            Self::Job(_) => None,
        }
    }
}

enum Step {
    WebRequest { queue: usize },
    Command { queue: usize, root: SpanRef, since: Timestamp, jobs_left: u64 },
    Due(Box<Job>),
    WorkerFree { queue: usize, pid: u32 },
    StallEnds,
    Arrives(Export),
    Finished(Box<JobTruth>),
}

struct Queue {
    ready: VecDeque<Job>,
    idle_pids: Vec<u32>,
}

/// Yields requests in order of arrival, and between them the truth of each job.
pub struct Simulator {
    scenario: Scenario,
    dice: SmallRng,
    tracer: Tracer,
    /// By time, then by order of scheduling.
    agenda: BTreeMap<(Timestamp, u64), Step>,
    scheduled: u64,
    queues: Vec<Queue>,
    last_pid: u32,
    packer: Packer,
    packed: VecDeque<Request>,
}

impl Simulator {
    pub fn new(scenario: Scenario) -> Self {
        let mut simulator = Self {
            dice: SmallRng::seed_from_u64(scenario.seed),
            tracer: Tracer::new(scenario.seed),
            agenda: BTreeMap::new(),
            scheduled: 0,
            queues: Vec::new(),
            last_pid: 1000,
            packer: Packer::default(),
            packed: VecDeque::new(),
            scenario: scenario.clone(),
        };
        for (index, queue) in scenario.queues.iter().enumerate() {
            let idle_pids = (0..queue.worker_count()).map(|_| simulator.new_pid()).collect();
            simulator.queues.push(Queue { ready: VecDeque::new(), idle_pids });
            simulator.schedule_web_request(index, scenario.start);
        }
        for batch in &scenario.batches {
            if let Some(queue) = scenario.queue_index(&batch.queue) {
                let (root, since) = (simulator.tracer.new_trace(), scenario.start + batch.at);
                simulator.schedule(since, Step::Command { queue, root, since, jobs_left: batch.jobs });
            }
        }
        for stall in scenario.incidents.iter().filter(|incident| incident.effect == Effect::Stall) {
            simulator.schedule(scenario.start + stall.during.end, Step::StallEnds);
        }
        simulator
    }

    /// The requests alone.
    pub fn requests(self) -> impl Iterator<Item = Request> {
        self.filter_map(Event::into_request)
    }

    /// Everything at once, for a scenario that fits in memory.
    pub fn run(self) -> (Vec<Request>, Vec<JobTruth>) {
        let (mut requests, mut jobs) = (Vec::new(), Vec::new());
        self.for_each(|event| match event {
            Event::Request(request) => requests.push(request),
            Event::Job(job) => jobs.push(job),
        });
        (requests, jobs)
    }

    fn schedule(&mut self, at: Timestamp, step: Step) {
        if at < NEVER {
            self.scheduled += 1;
            self.agenda.insert((at, self.scheduled), step);
        }
    }

    fn new_pid(&mut self) -> u32 {
        self.last_pid += 1;
        self.last_pid
    }

    fn schedule_web_request(&mut self, queue: usize, now: Timestamp) {
        let surge: f64 = (self.scenario.effects(queue, now))
            .map(|effect| if let Effect::Surge(factor) = effect { factor } else { 1.0 })
            .product();
        let jobs_per_request = JOBS_PER_REQUEST.iter().sum::<usize>() as f64 / JOBS_PER_REQUEST.len() as f64;
        let rate = self.scenario.queues[queue].jobs_per_second * surge / jobs_per_request;
        let gap = Duration::try_from_secs_f64(-(1.0 - self.dice.random::<f64>()).ln() / rate).unwrap_or(Duration::MAX);
        if now + gap < self.scenario.start + self.scenario.duration {
            self.schedule(now + gap, Step::WebRequest { queue });
        }
    }

    fn web_request(&mut self, queue: usize, now: Timestamp) {
        let root = self.tracer.new_trace();
        let booted = now + Duration::from_micros(self.dice.random_range(8_000..30_000));
        let count = JOBS_PER_REQUEST[self.dice.random_range(0..JOBS_PER_REQUEST.len())];
        let mut spans = vec![self.tracer.bootstrap(root, now, booted)];
        let request_spans = [root.span, spans[0].id];
        let (jobs, end) = self.dispatch_many(queue, root, booted, count as u64, &mut spans);
        spans.push(self.tracer.request(root, now, end + Duration::from_millis(2)));
        let pid = self.dice.random_range(WEB_PIDS);
        let sent = self.export(queue, pid, spans, true);
        jobs.into_iter().for_each(|job| self.enqueue(job, &request_spans, &sent));
        self.schedule_web_request(queue, now);
    }

    fn command(&mut self, queue: usize, root: SpanRef, since: Timestamp, jobs_left: u64, now: Timestamp) {
        let count = jobs_left.min(JOBS_PER_BATCH_EXPORT);
        let mut spans = Vec::new();
        let (jobs, end) = self.dispatch_many(queue, root, now, count, &mut spans);
        if count == jobs_left {
            spans.push(Tracer::command(root, since, end));
        } else {
            self.schedule(end, Step::Command { queue, root, since, jobs_left: jobs_left - count });
        }
        let mut sent = self.export(queue, WEB_PIDS.end, spans, true);
        sent.push(root.span);
        jobs.into_iter().for_each(|job| self.enqueue(job, &[root.span], &sent));
    }

    fn dispatch_many(
        &mut self,
        queue: usize,
        parent: SpanRef,
        start: Timestamp,
        count: u64,
        spans: &mut Vec<Span>,
    ) -> (Vec<Job>, Timestamp) {
        let time = |index: u64| start + DISPATCH_TIME * index as u32;
        let dispatch = |index| {
            let dice = SmallRng::from_rng(&mut self.dice);
            self.dispatch(queue, parent, time(index), dice, spans)
        };
        ((0..count).map(dispatch).collect(), time(count))
    }

    fn dispatch(
        &mut self,
        queue: usize,
        parent: SpanRef,
        now: Timestamp,
        mut dice: SmallRng,
        spans: &mut Vec<Span>,
    ) -> Job {
        let model = &self.scenario.queues[queue];
        let mut pick = dice.random::<f64>() * model.classes.iter().map(|class| class.weight).sum::<f64>();
        let class = model.classes.iter().position(|class| {
            pick -= class.weight;
            pick < 0.0
        });
        let class = class.unwrap_or_default();
        let delay_s = if dice.random::<f64>() < model.delayed { dice.random_range(10..=300) } else { 0 };
        let queued_at = now + DISPATCH_TIME.mul_f64(0.9);
        let id = hex::encode(dice.random::<[u8; 16]>());
        let producer = self.tracer.new_span(parent.trace).span;
        let truth = JobTruth {
            id: format!("{}-{}-4{}-a{}-{}", &id[..8], &id[8..12], &id[13..16], &id[17..20], &id[20..]),
            class: model.classes[class].name.clone(),
            queue: model.name.clone(),
            parent_job: None,
            created_at: now,
            queued_at,
            delay_s,
            fate: Fate::NeverStarted,
            attempts: Vec::new(),
            trace_id: parent.trace,
            spans: vec![producer],
            push_spans: Vec::new(),
            request_spans: Vec::new(),
        };
        let due = due_after(now, Duration::from_secs(delay_s)).max(queued_at);
        let mut job = Job { truth, queue, class, producer, due, doom: None, dice };
        let [push, producer] = self.tracer.dispatch(parent, &job, model);
        job.truth.push_spans.push(push.id);
        spans.extend([push, producer]);
        job
    }

    fn enqueue(&mut self, mut job: Job, request_spans: &[SpanId], sent: &[SpanId]) {
        job.truth.request_spans.extend(request_spans);
        for ids in [&mut job.truth.spans, &mut job.truth.push_spans, &mut job.truth.request_spans] {
            ids.retain(|id| sent.contains(id));
        }
        self.schedule(job.due, Step::Due(Box::new(job)));
    }

    fn hand_out(&mut self, queue: usize, now: Timestamp) {
        if self.scenario.effects(queue, now).any(|effect| effect == Effect::Stall) {
            return;
        }
        while let Some(&pid) = self.queues[queue].idle_pids.last()
            && let Some(mut job) = self.queues[queue].ready.pop_front()
        {
            self.queues[queue].idle_pids.pop();
            let start = now + Duration::from_micros(job.dice.random_range(1_000..25_000));
            self.attempt(job, pid, start);
        }
    }

    fn attempt(&mut self, mut job: Job, pid: u32, now: Timestamp) {
        let queue = job.queue;
        let (mut attempt, sequel) = job.run(&self.scenario, pid, now);
        let id = self.tracer.new_span(job.truth.trace_id);
        let (mut spans, flushes) = self.tracer.attempt(id, &job, &attempt, &self.scenario);
        let own: Vec<SpanId> = spans.iter().map(|span| span.id).collect();
        let then = self.scenario.queues[queue].classes[job.class].then.as_ref();
        let next = (then.and_then(|name| self.scenario.queue_index(name)))
            .filter(|_| matches!(sequel, Sequel::Done(Fate::Succeeded)))
            .map(|next| {
                self.dispatch(
                    next,
                    id,
                    attempt.ended_at - DISPATCH_TIME * 2,
                    SmallRng::from_rng(&mut job.dice),
                    &mut spans,
                )
            });

        let sent = self.export(queue, pid, spans, flushes);
        if let Some(mut next) = next {
            next.truth.parent_job = Some(job.truth.id.clone());
            self.enqueue(next, &[], &sent);
        }
        attempt.reported = sent.contains(&id.span);
        job.truth.spans.extend(own.into_iter().filter(|id| sent.contains(id)));

        let ended_at = attempt.ended_at;
        let (free_at, pid) = match attempt.ending {
            Ending::Timeout | Ending::Killed => (ended_at + Duration::from_secs(1), self.new_pid()),
            _ => (ended_at, pid),
        };
        self.schedule(free_at, Step::WorkerFree { queue, pid });
        job.truth.attempts.push(attempt);
        match sequel {
            Sequel::Done(fate) => self.schedule(ended_at, Step::Finished(Box::new(JobTruth { fate, ..job.truth }))),
            Sequel::Retry { due } => {
                job.truth.fate = Fate::Unfinished;
                self.schedule(due.max(now), Step::Due(Box::new(Job { due, ..job })));
            }
        }
    }

    /// Sends spans as the PHP process `pid` would, and returns the ids of those that will arrive.
    fn export(&mut self, queue: usize, pid: u32, mut spans: Vec<Span>, flushes: bool) -> Vec<SpanId> {
        spans.sort_by_key(|span| span.end);
        let mut sent = Vec::new();
        let mut buffer: Vec<Span> = Vec::new();
        let mut spans = spans.into_iter().peekable();
        while let Some(span) = spans.next() {
            let now = span.end;
            buffer.push(span);
            if now < buffer[0].end + PHP_BATCH_DELAY && !(flushes && spans.peek().is_none()) {
                continue;
            }
            let buffer = std::mem::take(&mut buffer);
            let arrival =
                self.scenario.effects(queue, now).try_fold(now + Duration::from_millis(1), |at, effect| match effect {
                    Effect::Silence => None,
                    Effect::Late(delay) => Some(at + delay),
                    _ => Some(at),
                });
            if let Some(arrival) = arrival {
                sent.extend(buffer.iter().map(|span| span.id));
                let version = self.scenario.deploys.iter().filter(|at| self.scenario.start + **at <= now).count();
                let service = if pid <= WEB_PIDS.end { "shop-api" } else { "shop-worker" };
                let spans = buffer.into_iter().map(|span| span.bytes).collect();
                self.schedule(arrival, Step::Arrives(Export { resource: resource(service, version, pid), spans }));
            }
        }
        sent
    }
}

impl Iterator for Simulator {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            let now = self.agenda.first_key_value().map_or(NEVER, |((at, _), _)| *at);
            if let Some(request) = self.packed.pop_front().or_else(|| self.packer.take_overdue(now)) {
                return Some(Event::Request(request));
            }
            let Some((_, step)) = self.agenda.pop_first() else {
                return self
                    .queues
                    .iter_mut()
                    .find_map(|queue| queue.ready.pop_front())
                    .map(|job| Event::Job(job.truth));
            };
            match step {
                Step::WebRequest { queue } => self.web_request(queue, now),
                Step::Command { queue, root, since, jobs_left } => self.command(queue, root, since, jobs_left, now),
                Step::Due(job) => {
                    let queue = job.queue;
                    self.queues[queue].ready.push_back(*job);
                    self.hand_out(queue, now);
                }
                Step::WorkerFree { queue, pid } => {
                    self.queues[queue].idle_pids.push(pid);
                    self.hand_out(queue, now);
                }
                Step::StallEnds => (0..self.queues.len()).for_each(|queue| self.hand_out(queue, now)),
                Step::Arrives(export) => self.packed.extend(self.packer.add(export, self.scenario.packing, now)),
                Step::Finished(truth) => return Some(Event::Job(*truth)),
            }
        }
    }
}
