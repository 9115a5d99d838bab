//! Brings a job's rows, deadline and place in its queue in line with its evidence.

use std::num::NonZeroU32;
use std::time::Duration;

use super::evidence::Evidence;
use super::identity::Digest;
use super::jobs::{AttemptGist, Fate, GRACE, OpenJob};
use super::lanes::{Lanes, Waiting};
use super::output::{Finished, Output};
use super::timeline::Timeline;
use super::traces::{Role, TraceKey};
use super::{AWAITED, Clock, Join, SETTLED, UNFINISHED, rows};
use crate::config::prices::PricesConfig;
use crate::dialects::signal::{Due, Hint, Ids};
use crate::state::{Key, Ticket};
use crate::tables::{Dispatch, JobState};

impl Join {
    /// The jobs that may need [`Self::refresh`].
    pub fn take_stale(&mut self) -> Vec<Key> {
        let mut keys = std::mem::take(&mut self.jobs.stale);
        keys.retain(|key| self.jobs.shelf.peek(*key).is_some_and(|job| job.stale));
        keys
    }

    /// Marks the jobs that have vanished, and gives their keys.
    pub fn find_vanished(&mut self) -> Vec<Key> {
        let keys = self.lanes.vanished(self.clock.now);
        for &key in &keys {
            if let Some(job) = self.jobs.amend_open(key, self.clock.now) {
                (job.evidence.vanished_at, job.waiting) = (Some(self.clock.wall), None);
            }
        }
        keys
    }

    /// Marks the jobs that are about to be forgotten while they still wait, so that none stays `queued` for ever.
    pub fn close_abandoned(&mut self) {
        let now = self.clock.now;
        for key in self.jobs.shelf.expiring(now, |tag| tag.unfinished) {
            let Some(heard) = self.job(key).map(|(_, job)| job.heard) else { continue };
            let job = self.jobs.amend(key, now).1;
            // No evidence has come, so neither its deadline nor its `observed_at` moves.
            job.heard = heard;
            job.evidence.hints.push((Hint::Removed, self.clock.wall));
        }
    }

    /// `judge` may change the job's fate, and gives the one that its row is to show. With `sweeping`, the metrics
    /// hear of its attempts: by then the spans that were sent together have all arrived.
    pub fn refresh(
        &mut self,
        key: Key,
        prices: &PricesConfig,
        output: &mut Output,
        sweeping: bool,
        judge: impl FnOnce(&Timeline<'_>, &mut Fate) -> Fate,
    ) {
        let clock = self.clock;
        let Some(job) = self.jobs.shelf.get_mut(key) else { return };
        let OpenJob { evidence, fate, .. } = job;
        let timeline = Timeline::of(evidence, prices);
        let shown = timeline.as_ref().map_or(*fate, |timeline| judge(timeline, fate));

        if std::mem::take(&mut job.stale) || job.published.is_some_and(|(_, before)| before != shown) {
            let lifetime = lifetime(evidence, timeline.as_ref(), job.moved_to.is_some());
            job.deadline = job.heard + lifetime;
            if let Some((version, _)) = job.published.take() {
                output.replace(version);
            }
            if timeline.is_some() || !evidence.below.is_empty() {
                let settles_at = job.deadline + GRACE;
                let version = output.write_facts(settles_at, lifetime > SETTLED || !sweeping, |facts| {
                    rows::write(evidence, timeline.as_ref(), shown, prices, facts)
                });
                job.published = Some((version, shown));
            }
        }

        let waiting = timeline.as_ref().and_then(|timeline| follow_lane(timeline, &mut self.lanes, clock));
        if waiting != job.waiting {
            job.waiting.into_iter().for_each(|before| self.lanes.leave(key, before));
            waiting.into_iter().for_each(|waiting| self.lanes.enter(key, waiting));
            job.waiting = waiting;
        }
        job.judged |= sweeping;
        job.key = timeline.as_ref().map(|timeline| timeline.key);
        job.unfinished =
            timeline.as_ref().is_some_and(|timeline| matches!(timeline.state, JobState::Queued | JobState::Retrying));
        let Some(timeline) = timeline else { return };
        if sweeping {
            tally(&timeline, &mut job.inferred_tallied, &mut output.finished);
        }
        job.attempts = gists(&timeline).collect();
        if timeline.state == JobState::Succeeded && !std::mem::replace(&mut job.closed, true) {
            for dispatch in timeline.evidence.dispatches.iter().filter(|dispatch| !dispatch.borrowed) {
                let trace = TraceKey::new(&dispatch.span.arrival.sender.application, dispatch.span.span.trace);
                if let Some(Role::Producer { open, .. }) =
                    self.traces.role_mut(trace, dispatch.span.span.span, clock.now)
                {
                    *open = false;
                }
            }
        }
    }

    /// Tells the requests that dispatched a job of its verdict. Gives the spans that waited for that, each with
    /// whether it may yet be kept.
    pub fn tell_requests(&mut self, key: Key, mut released: impl FnMut(Ticket, bool)) {
        let Some(OpenJob { evidence, fate, .. }) = self.jobs.shelf.get_mut(key) else { return };
        // A job that another job dispatched has no claim on the request at the top of their trace.
        let nested = evidence.parent.is_some();
        let weight = match *fate {
            Fate::Kept(_, weight) if !nested => Some(weight),
            Fate::Undecided if !nested => return,
            _ => None,
        };
        for dispatch in evidence.dispatches.iter_mut().filter(|dispatch| dispatch.told < Some(weight.is_some())) {
            let trace = TraceKey::new(&dispatch.span.arrival.sender.application, dispatch.span.span.trace);
            let request = self.traces.request_mut(trace, self.clock.now);
            if dispatch.told.replace(weight.is_some()).is_none() {
                request.undecided = request.undecided.saturating_sub(1);
                request.jobs -= u32::from(nested && request.jobs > 1);
            }
            request.kept = request.kept.into_iter().chain(weight).reduce(f64::min);
            if request.kept.is_some() || request.undecided == 0 {
                request.held.take().for_each(|ticket| released(ticket, request.kept.is_some()));
            }
        }
    }
}

fn lifetime(evidence: &Evidence, timeline: Option<&Timeline<'_>>, moved: bool) -> Duration {
    let Some(timeline) = timeline else {
        return match (&evidence.identity, evidence.below.is_empty()) {
            _ if moved => SETTLED,
            (None, true) => Duration::ZERO,
            (None, false) if evidence.under_root => SETTLED,
            _ => AWAITED,
        };
    };
    let may_be_reused = timeline.identity.ids == Ids::Reused && evidence.dispatches.len() > 1;
    // An attempt that was taken for lost may still be running.
    let incomplete = timeline.dispatch_trace() == Dispatch::Missing
        || timeline.attempts.iter().any(|attempt| attempt.step.ended.is_none());
    match timeline.state {
        JobState::Succeeded if incomplete || may_be_reused => AWAITED,
        JobState::Succeeded => SETTLED,
        _ => UNFINISHED,
    }
}

/// Moves the front of the job's queue if it has run, and gives its place there if it waits.
fn follow_lane(timeline: &Timeline<'_>, lanes: &mut Lanes, clock: Clock) -> Option<Waiting> {
    let lane = Digest::of_place(&timeline.arrival.sender, &timeline.identity.framework, timeline.queue?, "").key();
    if let Some(first) = timeline.attempts.first()
        && let Some(run) = first.step.run()
        && let Some(due) = first.due_at
        // A sync job passes no queue, and one whose push was not seen may be on another connection's of the same name.
        && run.queue.is_some()
        && (!timeline.evidence.hints.is_empty() || first.dispatch.is_some_and(|dispatch| dispatch.due != Due::Unknown))
    {
        lanes.advance(lane, due.min(clock.wall), first.step.time.since(run.start), clock.now);
    }
    let due = timeline.due_at.filter(|_| matches!(timeline.state, JobState::Queued | JobState::Retrying))?;
    Some(Waiting {
        lane,
        due,
        timeout_seconds: timeline.timeout_ms.and_then(|millis| NonZeroU32::new((millis / 1e3).ceil() as u32)),
    })
}

fn gists(timeline: &Timeline<'_>) -> impl Iterator<Item = AttemptGist> {
    timeline.attempts.iter().zip(1..).filter_map(|(attempt, number)| {
        let step = &attempt.step;
        let leaks_from = step.ended.filter(|_| step.left_open);
        Some(AttemptGist { span: step.span?.span, number, wait_ms: attempt.wait_ms, outcome: step.outcome, leaks_from })
    })
}

fn tally(timeline: &Timeline<'_>, inferred_tallied: &mut u32, finished: &mut Vec<Finished>) {
    let mut inferred = 0;
    for attempt in timeline.attempts.iter().filter(|_| !timeline.arrival.imported) {
        let (outcome_told, wait_told) = match attempt.step.ran {
            Some(ran) => ran.tallied.replace((true, ran.tallied.get().1 || attempt.wait_ms.is_some())),
            None => {
                inferred += 1;
                (inferred <= *inferred_tallied, true)
            }
        };
        let wait_ms = attempt.wait_ms.filter(|_| !wait_told && attempt.handler_ran());
        let news = (!outcome_told).then_some(attempt);
        let totals = news.map(|attempt| attempt.totals).unwrap_or_default();
        if news.is_some() || wait_ms.is_some() {
            finished.push(Finished {
                queue: rows::queue(timeline, attempt).map(Into::into),
                wait_ms,
                outcome: news.map(|attempt| attempt.step.outcome),
                exec_ms: news.filter(|attempt| attempt.handler_ran()).and_then(|attempt| attempt.exec_ms),
                skewed: wait_ms.is_some() && attempt.skew_ms().is_some(),
                empty: totals.empty == Some(true),
                input_tokens: totals.input.unwrap_or(0),
                output_tokens: totals.output.unwrap_or(0),
                cost_usd: totals.cost.unwrap_or(0.0),
            });
        }
    }
    *inferred_tallied = inferred.max(*inferred_tallied);
}
