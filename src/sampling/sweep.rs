//! Follows the join by a few seconds, in which a job's spans have mostly met, and keeps, drops or holds each span.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::draw::{Draw, wins};
use super::writer::{Keep, SpanWriter};
use super::{Facts, Policy};
use crate::config::prices::PricesConfig;
use crate::forward::AttemptFacts;
use crate::ids::SpanId;
use crate::join::{Fate, Join, Output, Owner, Timeline, TraceKey};
use crate::state::{Changes, Disk, Drawer, Hold, Key, Limit, Packed, Parcel, Shown, Ticket};
use crate::tables::{Dispatch, JobState, KeepReason};
use crate::time::Uptime;

const LAG: Duration = Duration::from_secs(5);
/// Under heavy load the sweep follows closer than [`LAG`], since what it has not reached is in memory.
const LAG_BYTES: usize = 2 << 20;
const LAG_SPANS: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub kept: u64,
    pub dropped: u64,
    pub held: u64,
    pub at_time_limit: u64,
    pub at_size_limit: u64,
}

/// A request's spans, and the held ones that its arrival may decide.
struct Unswept {
    arrived: Uptime,
    woken: Vec<Ticket>,
    parcel: Parcel,
}

/// The sampler's state.
pub struct Sweeper {
    unswept: VecDeque<Unswept>,
    unswept_bytes: usize,
    unswept_spans: usize,
    /// How many requests the last checkpoint stored.
    saved: u64,
    hold: Hold,
    draw: Draw,
    /// Held spans whose verdict has come.
    released: Vec<Ticket>,
    pub counts: Counts,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    next_chunk: u64,
    draw: Draw,
}

/// How many requests share a blob in a checkpoint.
const SAVED_TOGETHER_BYTES: usize = 900_000;

impl Sweeper {
    pub fn open(disk: &Arc<Disk>, saved: Saved) -> Self {
        let mut sweeper = Self {
            unswept: VecDeque::new(),
            unswept_bytes: 0,
            unswept_spans: 0,
            saved: 0,
            hold: Hold::open(disk.clone(), saved.next_chunk),
            draw: saved.draw,
            released: Vec::new(),
            counts: Counts::default(),
        };
        disk.scan_all(Drawer::Unswept, |(number, _), mut blob| {
            sweeper.saved = number + 1;
            while !blob.is_empty() {
                let ((arrived, woken), rest) = postcard::take_from_bytes(blob).ok()?;
                let (parcel, rest) = Parcel::decode(rest)?;
                sweeper.push(arrived, woken, parcel);
                blob = rest;
            }
            Some(())
        });
        sweeper
    }

    pub fn held_bytes(&self) -> u64 {
        self.hold.size()
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.hold.unsaved_bytes()
    }

    pub fn push(&mut self, arrived: Uptime, woken: Vec<Ticket>, parcel: Parcel) {
        if !(parcel.spans.is_empty() && woken.is_empty()) {
            self.unswept_bytes += parcel.bytes.len();
            self.unswept_spans += parcel.spans.len();
            self.unswept.push_back(Unswept { arrived, woken, parcel });
        }
    }

    pub fn save(&mut self, changes: &mut Changes) -> Saved {
        (0..std::mem::take(&mut self.saved)).for_each(|number| changes.delete(Drawer::Unswept, (number, 0)));
        let mut blob = Vec::new();
        for (place, unswept) in self.unswept.iter().enumerate() {
            blob = unswept.parcel.encode(crate::state::encode(&(unswept.arrived, &unswept.woken), blob));
            if blob.len() >= SAVED_TOGETHER_BYTES || place + 1 == self.unswept.len() {
                changes.put(Drawer::Unswept, (self.saved, 0), std::mem::take(&mut blob));
                self.saved += 1;
            }
        }
        self.hold.save(changes);
        Saved { next_chunk: self.hold.next_chunk(), draw: self.draw.clone() }
    }
}

/// All that a sweep works on.
pub struct Sweep<'a> {
    pub sweeper: &'a mut Sweeper,
    pub join: &'a mut Join,
    pub policy: &'a Policy,
    pub prices: &'a PricesConfig,
    pub writer: &'a mut SpanWriter,
    pub output: &'a mut Output,
}

enum Route {
    Keep(Keep),
    Drop,
    WaitForJob(Key),
    WaitForRequest,
    WaitForSpan(SpanId),
}

const NO_JOB: Keep = Keep { job: None, weight: 1.0, attempt: None };

impl Sweep<'_> {
    /// Sweeps what is due, or with `all` everything that has arrived.
    pub fn run(&mut self, all: bool) {
        let now = self.join.clock.now;
        loop {
            let behind = all || self.sweeper.unswept_bytes > LAG_BYTES || self.sweeper.unswept_spans > LAG_SPANS;
            let Some(unswept) = self.sweeper.unswept.pop_front_if(|unswept| behind || unswept.arrived + LAG <= now)
            else {
                break;
            };
            self.sweeper.unswept_bytes -= unswept.parcel.bytes.len();
            self.sweeper.unswept_spans -= unswept.parcel.spans.len();
            self.sweep(&unswept.parcel);
            self.sweeper.released.extend(unswept.woken);
            self.sweep_released();
        }
        let limits = &self.policy.sampling;
        while let Some((ticket, limit)) = self.sweeper.hold.overdue(now, limits.hold.0, limits.hold_size.0) {
            self.sweep_held(ticket, Some(limit));
            self.sweep_released();
        }
    }

    /// Publishes the rows of all jobs whose evidence has changed. That decides nothing, so queries cannot sway verdicts.
    pub fn refresh_stale(&mut self) {
        for key in self.join.take_stale() {
            self.join.refresh(key, self.prices, self.output, false, |job, fate| {
                let rule = self.policy.rule(job.queue, job.name);
                certain(job, &rule).unwrap_or(*fate)
            });
        }
    }

    /// Judges a job that has changed with no new span.
    pub fn reconsider(&mut self, key: Key) {
        self.judge(key, false);
        self.sweep_released();
    }

    fn sweep(&mut self, parcel: &Parcel) {
        // A request's spans come after those of its jobs, whose verdicts they follow.
        let mut of_requests = Vec::new();
        for span in &parcel.spans {
            let trace = TraceKey::new(&parcel.context(span).application, span.id.trace);
            match self.join.owner(trace, span.id.span) {
                Owner::Request => of_requests.push((trace, span)),
                owner => self.settle(parcel, span, trace, owner, None, false),
            }
        }
        for (trace, span) in of_requests {
            self.settle(parcel, span, trace, Owner::Request, None, false);
        }
    }

    fn sweep_released(&mut self) {
        while let Some(ticket) = self.sweeper.released.pop() {
            self.sweep_held(ticket, None);
        }
    }

    fn sweep_held(&mut self, ticket: Ticket, limit: Option<Limit>) {
        let Some((parcel, places)) = self.sweeper.hold.read(ticket) else { return };
        let mut spans: Vec<_> = places
            .map(|(place, ticket)| {
                let span = &parcel.spans[place];
                let trace = TraceKey::new(&parcel.context(span).application, span.id.trace);
                (span, trace, self.join.owner(trace, span.id.span), ticket)
            })
            .collect();
        spans.sort_by_key(|(_, _, owner, _)| !matches!(owner, Owner::Job(..)));
        let undecided = spans.iter().filter(|(span, ..)| span.shown.is_none()).count() as u64;
        match limit {
            Some(Limit::Time) => self.sweeper.counts.at_time_limit += undecided,
            Some(Limit::Size) => self.sweeper.counts.at_size_limit += undecided,
            None => {}
        }
        for (span, trace, owner, ticket) in spans {
            self.settle(&parcel, span, trace, owner, Some(ticket), limit.is_some());
        }
    }

    /// Keeps, drops or holds one span. `held` is its ticket if it is held already.
    fn settle(
        &mut self,
        parcel: &Parcel,
        span: &Packed,
        trace: TraceKey,
        owner: Owner,
        held: Option<Ticket>,
        at_limit: bool,
    ) {
        let now = self.join.clock.now;
        let route = self.route(span, trace, owner, at_limit);
        // A verdict drops all the spans that waited for it at once, and this may have been one.
        if held.is_some_and(|ticket| !self.sweeper.hold.waits(ticket)) {
            return;
        }
        let wait = |sweep: &mut Self, span: &Packed| {
            held.unwrap_or_else(|| {
                sweep.sweeper.counts.held += u64::from(span.shown.is_none());
                sweep.sweeper.hold.put(parcel, span, now)
            })
        };
        match route {
            Route::Keep(keep) => {
                if span.shown.is_none_or(|shown| keep.job.is_some() && now < shown.settles_at) {
                    self.writer.write(parcel, span, keep, None, self.output);
                }
                self.sweeper.counts.kept += u64::from(span.shown.is_none());
            }
            Route::Drop => self.sweeper.counts.dropped += u64::from(span.shown.is_none()),
            Route::WaitForJob(job) => {
                let ticket = wait(self, span);
                return self.join.job_mut(job).held.add(ticket);
            }
            Route::WaitForRequest => {
                let ticket = wait(self, span);
                return self.join.request_mut(trace).held.add(ticket);
            }
            Route::WaitForSpan(ancestor) => {
                // With nothing to decide, it shows at once. Its copy waits only to give its row a job.
                let shown = (held.is_none() && !self.policy.thins()).then(|| {
                    let shown =
                        Shown { version: self.output.new_version(), settles_at: now + self.policy.sampling.hold.0 };
                    self.writer.write(parcel, span, NO_JOB, Some(shown), self.output);
                    self.sweeper.counts.kept += 1;
                    shown
                });
                let ticket = wait(self, &Packed { shown, ..span.clone() });
                return self.join.wake_on_arrival(trace, ancestor, ticket);
            }
        }
        held.into_iter().for_each(|ticket| _ = self.sweeper.hold.release(ticket));
    }

    fn route(&mut self, span: &Packed, trace: TraceKey, owner: Owner, at_limit: bool) -> Route {
        let (key, anchor) = match owner {
            Owner::Job(key, anchor) => (key, anchor),
            Owner::Orphan(ancestor) if !at_limit => return Route::WaitForSpan(ancestor),
            Owner::Orphan(_) | Owner::Request => return self.route_request(trace, at_limit),
        };
        let Some((key, job)) = self.join.job(key) else { return self.route_other(trace) };
        let job = if !job.judged || (at_limit && job.fate == Fate::Undecided) {
            self.judge(key, at_limit);
            &*self.join.job_mut(key)
        } else {
            job
        };
        let attempt = anchor.and_then(|anchor| job.attempts.iter().rfind(|attempt| attempt.span == anchor));
        // Only hints have named the job so far, or the span is a leak's and no work of the job.
        if job.key.is_none() && (at_limit || !self.policy.thins())
            || attempt.and_then(|attempt| attempt.leaks_from).is_some_and(|end| span.start > end)
        {
            return self.route_other(trace);
        }
        match job.fate {
            Fate::Undecided => Route::WaitForJob(key),
            Fate::Dropped => Route::Drop,
            Fate::Kept(_, weight) => {
                let own = attempt.filter(|attempt| attempt.span == span.id.span);
                let attempt = own.map(|own| AttemptFacts {
                    number: own.number.into(),
                    wait_ms: own.wait_ms,
                    outcome: own.outcome,
                });
                Route::Keep(Keep { job: job.key, weight, attempt })
            }
        }
    }

    fn route_request(&mut self, trace: TraceKey, at_limit: bool) -> Route {
        let Some(request) = self.join.request(trace).filter(|request| request.jobs > 0 && self.policy.thins()) else {
            return self.route_other(trace);
        };
        match request.kept {
            // Any one of its jobs would have kept it.
            Some(weight) => {
                Route::Keep(Keep { weight: 1.0 / (1.0 - (1.0 - 1.0 / weight).powf(request.jobs.into())), ..NO_JOB })
            }
            None if request.undecided > 0 && !at_limit => Route::WaitForRequest,
            None => Route::Drop,
        }
    }

    fn route_other(&self, trace: TraceKey) -> Route {
        let rate = self.policy.sampling.other.0;
        if wins(xxh3_64(&trace.digest().to_le_bytes()), rate) {
            Route::Keep(Keep { weight: 1.0 / rate, ..NO_JOB })
        } else {
            Route::Drop
        }
    }

    fn judge(&mut self, key: Key, at_limit: bool) {
        let now = self.join.clock.now;
        self.join.refresh(key, self.prices, self.output, true, |job, fate| {
            let rule = self.policy.rule(job.queue, job.name);
            // A producer span that is still to come may show that the job waited too long.
            let wait_unknown = job.dispatch_trace() == Dispatch::Missing
                && job.attempts.iter().all(|attempt| attempt.wait_ms.is_none());
            let ended = matches!(job.state, JobState::Succeeded | JobState::Failed)
                && !(wait_unknown && rule.max_wait_ms.is_some());
            if let Some(certain) = certain(job, &rule) {
                *fate = certain;
            } else if *fate == Fate::Undecided && (ended || at_limit) {
                *fate = self.sweeper.draw.decide(job.key, job.queue, job.name, &rule, now);
            }
            *fate
        });
        let Sweeper { hold, released, counts, .. } = &mut *self.sweeper;
        let mut release = |ticket, kept: bool| {
            if kept { released.push(ticket) } else { counts.dropped += u64::from(hold.release(ticket)) }
        };
        let job = self.join.job_mut(key);
        if job.fate != Fate::Undecided {
            job.held.take().for_each(|ticket| release(ticket, job.fate != Fate::Dropped));
        }
        self.join.tell_requests(key, release);
    }
}

/// The fate of a job that needs no draw.
fn certain(job: &Timeline<'_>, rule: &super::Rule<'_>) -> Option<Fate> {
    rule.reason(&Facts::of(job))
        .or(rule.keeps_all().then_some(KeepReason::Sampled))
        .map(|reason| Fate::Kept(reason, 1.0))
}
