//! Following parents and links: from a span up to its attempt, and from a run back to its producer.

use std::time::Duration;

use smallvec::SmallVec;

use super::Join;
use super::evidence::{Arrival, Below, Dispatched, Item};
use super::traces::{Missing, Request, Role, TraceKey, Waiters};
use crate::dialects::signal::{Job, Note, Quirk};
use crate::ids::{SpanId, SpanRef};
use crate::state::{Key, Ticket};
use crate::time::Timestamp;

/// Ends the climb in a trace whose parents form a circle.
const DEEPEST: usize = 512;
/// Each new call under a long-running attempt rewrites the rows of those kept with it, so they are kept in parts.
const STRAYS_TOGETHER: usize = 256;
/// Horizon marks a job as pending within this time of requeueing it.
const PENDING_LAG: Duration = Duration::from_secs(1);

pub enum Relation {
    Below { trace: TraceKey, span: SpanRef, parent: Option<SpanId>, arrival: Arrival, item: Item },
    Child { trace: TraceKey, parent: SpanId, job: Key, start: Timestamp },
    Claim { origin: SpanRef, job: Key },
    Arrived { trace: TraceKey, span: SpanRef, missing: Box<Missing> },
}

/// Where a climb ends.
enum Top {
    Attempt(Key, SpanId),
    Root(SpanId),
    Missing { span: SpanId, adopter: Option<Key>, entry: Option<SpanId> },
}

/// Whose verdict a span follows.
#[derive(Clone, Copy)]
pub enum Owner {
    /// With the attempt's span, if it is at or under one.
    Job(Key, Option<SpanId>),
    Request,
    /// Its ancestor with this id has not arrived.
    Orphan(SpanId),
}

impl Join {
    pub(super) fn relate(&mut self, application: &str, relation: Relation) {
        match relation {
            Relation::Below { trace, span, parent, arrival, item } => {
                let below = Below { anchor: span, arrival, item };
                // A mark may be on one of the job's own spans.
                match matches!(below.item, Item::Marked(_)).then(|| self.owner(trace, span.span)) {
                    Some(Owner::Job(job, _)) => self.jobs.amend(job, self.clock.now).1.evidence.add_below(below),
                    _ => self.place(trace, parent, below),
                }
            }
            Relation::Child { trace, parent, job, start } => self.find_parent(trace, parent, job, start),
            Relation::Claim { origin, job } => self.claim(application, origin, job),
            Relation::Arrived { trace, span, mut missing } => {
                for below in self.take_from(&missing.holders, span) {
                    self.place(trace, Some(span.span), below);
                }
                let Waiters { children, claims } =
                    self.traces.waiters(trace, span.span, missing.parts, missing.waiters);
                for (job, start) in children {
                    self.find_parent(trace, span.span, job, start);
                }
                for job in claims {
                    self.claim(application, span, job);
                }
                self.woken.extend(missing.held.take());
            }
        }
    }

    fn climb(&mut self, trace: TraceKey, mut span: SpanId, mut passing: impl FnMut(SpanId, &Role) -> bool) -> Top {
        let mut entry = None;
        for _ in 0..DEEPEST {
            let Some(node) = self.traces.node(trace, span) else { return Top::Missing { span, adopter: None, entry } };
            match node.role {
                Role::Missing(ref missing) => return Top::Missing { span, adopter: missing.adopter, entry },
                Role::Run(job) => return Top::Attempt(job, span),
                _ => entry = matches!(node.role, Role::Entry { .. }).then_some(span),
            }
            let goes_on = passing(span, &node.role);
            match node.parent.filter(|_| goes_on) {
                Some(parent) => span = parent,
                None => break,
            }
        }
        Top::Root(span)
    }

    pub fn owner(&mut self, trace: TraceKey, span: SpanId) -> Owner {
        let (mut named, mut dispatches) = (None, false);
        let top = self.climb(trace, span, |_, role| {
            dispatches = matches!(role, Role::Entry { dispatches: true });
            if let Role::Producer { job, .. } | Role::About(job) = role {
                named = Some(*job);
            }
            named.is_none()
        });
        match (named, top) {
            (Some(job), _) => Owner::Job(job, None),
            (_, Top::Attempt(job, span) | Top::Missing { span, adopter: Some(job), .. }) => Owner::Job(job, Some(span)),
            (_, Top::Root(_)) => Owner::Request,
            // A service's caller is often traced elsewhere. It may be an attempt only if the trace has a job.
            (_, Top::Missing { entry: Some(_), .. })
                if dispatches || self.request(trace).is_none_or(|request| request.jobs == 0) =>
            {
                Owner::Request
            }
            (_, Top::Missing { span: missing, .. }) if missing == span => Owner::Request,
            (_, Top::Missing { span, .. }) => Owner::Orphan(span),
        }
    }

    pub fn request(&mut self, trace: TraceKey) -> Option<&Request> {
        self.traces.request(trace)
    }

    pub fn request_mut(&mut self, trace: TraceKey) -> &mut Request {
        self.traces.request_mut(trace, self.clock.now)
    }

    /// Has held spans woken when the span that they hang under arrives.
    pub fn wake_on_arrival(&mut self, trace: TraceKey, span: SpanId, ticket: Ticket) {
        if let Some(missing) = self.traces.missing(trace, span, self.clock.now) {
            missing.held.add(ticket);
        }
    }

    /// Takes `below` up from the span `from` to the nearest attempt, or as far as the trace is known.
    fn place(&mut self, trace: TraceKey, from: Option<SpanId>, mut below: Below) {
        let now = self.clock.now;
        let top = from.map_or(Top::Root(below.anchor.span), |from| {
            self.climb(trace, from, |span, role| {
                if let (Role::Call, Item::Call(_, wrappers)) = (role, &mut below.item) {
                    wrappers.push(span);
                }
                true
            })
        });
        let (Top::Attempt(_, span) | Top::Root(span) | Top::Missing { span, .. }) = top;
        below.anchor.span = span;
        let under_root = matches!(top, Top::Root(_));
        let holder = match (top, &below.item) {
            // These only name an attempt whose span is lost.
            (Top::Attempt(..), Item::Note(Note::Deleted { .. } | Note::Pending { .. })) => return,
            (Top::Attempt(job, _), _) => job,
            (Top::Root(_), Item::Call(..)) => trace.of_span(span),
            (Top::Root(_), _) => return,
            (Top::Missing { .. }, Item::Note(_)) => return self.identify(trace, below),
            (Top::Missing { .. }, _) => self.holder(trace, span),
        };
        let evidence = &mut self.jobs.amend(holder, now).1.evidence;
        evidence.under_root = under_root;
        evidence.add_below(below);
    }

    /// Where more evidence under a missing span goes.
    fn holder(&mut self, trace: TraceKey, span: SpanId) -> Key {
        let clock = self.clock;
        let Some(missing) = self.traces.missing(trace, span, clock.now) else { return trace.of_span(span) };
        if let Some(adopter) = missing.adopter {
            return adopter;
        }
        let has_room = |below: &[Below]| {
            below.len() < STRAYS_TOGETHER || below.last().is_some_and(|last| last.arrival.at == clock.wall)
        };
        match missing.holders.last() {
            Some(&last)
                if self.jobs.get(last, clock.now).is_none_or(|(_, strays)| has_room(&strays.evidence.below)) =>
            {
                last
            }
            _ => {
                let key = Key(trace.of_span(span).0.wrapping_add(1 + missing.holders.len() as u64));
                missing.holders.push(key);
                key
            }
        }
    }

    fn take_from(&mut self, holders: &[Key], anchor: SpanRef) -> Vec<Below> {
        let mut taken = Vec::new();
        for &holder in holders {
            taken.extend(
                self.jobs
                    .amend_open(holder, self.clock.now)
                    .into_iter()
                    .flat_map(|job| job.evidence.take_under(anchor)),
            );
        }
        taken
    }

    /// With one more note under a missing span, works out anew whose attempt that span is.
    fn identify(&mut self, trace: TraceKey, note: Below) {
        let (anchor, sender, now) = (note.anchor, note.arrival.sender.clone(), self.clock.now);
        let Some(missing) = self.traces.missing(trace, anchor.span, now) else { return };
        let (adopter, holders) = (missing.adopter, missing.holders.clone());
        // A leaked span, or a command that dispatches a batch, has no end of these. They matter only after a requeue,
        // which has then come with or before them unless requests overtook each other.
        if let Item::Note(Note::Pending { at, .. }) = note.item {
            let kept = holders
                .last()
                .and_then(|holder| self.jobs.get(*holder, now))
                .map_or(&[][..], |(_, job)| job.evidence.under(anchor));
            let too_late = requeue(kept).is_some_and(|requeued| at > requeued + PENDING_LAG);
            let too_many = requeue(kept).is_none()
                && kept.iter().filter(|below| matches!(below.item, Item::Note(_))).count() >= 16;
            if too_late || too_many {
                return;
            }
        }
        let holder = self.holder(trace, anchor.span);
        let evidence = &mut self.jobs.amend(holder, now).1.evidence;
        evidence.add_below(note);
        let Some(job) = named_by(evidence.under(anchor)).cloned() else { return };
        let Some((key, _)) = self.open_named(&job, &sender).filter(|(key, _)| Some(*key) != adopter) else { return };

        let all = self.take_from(&[&holders[..], &[holder]].concat(), anchor);
        let requeued = requeue(&all);
        let evidence = &mut self.jobs.amend(key, now).1.evidence;
        all.into_iter().for_each(|below| evidence.add_below(below));
        let Some(missing) = self.traces.missing(trace, anchor.span, now) else { return };
        (missing.adopter, missing.holders) = (Some(key), SmallVec::from_elem(key, 1));
        self.woken.extend(missing.held.take());
        let (parts, latest) = (missing.parts, missing.waiters.clone());
        let Waiters { children, claims } = self.traces.waiters(trace, anchor.span, parts, latest);
        for (child, start) in children {
            self.set_parent(child, key, anchor.span, start);
        }
        claims.into_iter().filter(|_| requeued.is_some()).for_each(|claim| self.found_no_producer(claim, true));
    }

    fn find_parent(&mut self, trace: TraceKey, from: SpanId, child: Key, start: Timestamp) {
        let now = self.clock.now;
        match self.climb(trace, from, |_, _| true) {
            Top::Attempt(parent, span) => self.set_parent(child, parent, span, start),
            Top::Root(_) => {}
            Top::Missing { span, adopter, entry } => {
                if let Some(role) = entry.and_then(|entry| self.traces.role_mut(trace, entry, now)) {
                    *role = Role::Entry { dispatches: true };
                }
                if let Some(missing) = self.traces.missing_for_waiter(trace, span, now) {
                    missing.waiters.children.push((child, start));
                }
                if let Some(parent) = adopter {
                    self.set_parent(child, parent, span, start);
                }
            }
        }
    }

    fn set_parent(&mut self, child: Key, parent: Key, attempt: SpanId, dispatched: Timestamp) {
        let Some((child, _)) = self.job(child) else { return };
        // A retry is dispatched by the job itself.
        let Some((_, parent)) = self.job(parent).filter(|(parent, _)| *parent != child) else { return };
        let evidence = &parent.evidence;
        let under = evidence.below.iter().filter(|below| below.anchor.span == attempt);
        if requeue(under).is_some_and(|requeued| dispatched > requeued) {
            return;
        }
        let named = evidence.identity.as_ref().map(|identity| identity.id.clone()).zip(evidence.key());
        self.jobs.amend(child, self.clock.now).1.evidence.parent = named.map(Box::new);
    }

    /// A run of `job` takes `origin` for its producer span.
    fn claim(&mut self, application: &str, origin: SpanRef, job: Key) {
        let (trace, now) = (TraceKey::new(application, origin.trace), self.clock.now);
        let Some((job, _)) = self.job(job) else { return };
        match self.traces.node(trace, origin.span).map(|node| (&node.role, node.parent)) {
            Some((&Role::Producer { job: producer, anonymous, .. }, _)) => {
                self.meet(application, origin, producer, anonymous, job)
            }
            Some((Role::Bulk(_), parent)) => {
                let Some(Role::Bulk(bulk)) = self.traces.role_mut(trace, origin.span, now) else { return };
                let evidence = &mut self.jobs.amend(job, now).1.evidence;
                if evidence.dispatches.iter().all(|dispatch| dispatch.span.span != origin) {
                    bulk.unclaimed = bulk.unclaimed.saturating_sub(1);
                    evidence.add_dispatch(Dispatched { span: bulk.dispatch.clone(), borrowed: true, told: None });
                }
                let start = bulk.dispatch.start;
                parent.into_iter().for_each(|parent| self.find_parent(trace, parent, job, start));
            }
            None | Some((Role::Missing(_), _)) => {
                let Some(missing) = self.traces.missing_for_waiter(trace, origin.span, now) else { return };
                if missing.waiters.claims.last() != Some(&job) {
                    missing.waiters.claims.push(job);
                }
                let adopter = missing.adopter.and_then(|adopter| self.jobs.get(adopter, now));
                if adopter.is_some_and(|(_, adopter)| requeue(adopter.evidence.under(origin)).is_some()) {
                    self.found_no_producer(job, true);
                }
            }
            Some((role, _)) => {
                let under_an_attempt = matches!(role, Role::Run(_));
                self.found_no_producer(job, under_an_attempt);
            }
        }
    }

    fn found_no_producer(&mut self, job: Key, under_an_attempt: bool) {
        if let Some(job) = self.jobs.amend_open(job, self.clock.now) {
            job.evidence.untraced = true;
            job.evidence.under_leak |=
                under_an_attempt && job.evidence.runs.iter().any(|run| run.span.quirk == Quirk::EndsSilently);
        }
    }

    fn meet(&mut self, application: &str, origin: SpanRef, producer: Key, had_no_id: bool, consumer: Key) {
        let now = self.clock.now;
        let Some((producer, theirs)) = self.job(producer).filter(|(producer, _)| *producer != consumer) else { return };
        let dispatch = theirs.evidence.dispatches.iter().find(|dispatch| dispatch.span.span == origin).cloned();
        let (Some(dispatch), Some(theirs)) = (dispatch, theirs.evidence.identity.clone()) else { return };
        let evidence = &mut self.jobs.amend(consumer, now).1.evidence;
        let Some(ours) = &evidence.identity else { return };
        if ours.anonymous || (ours.id == theirs.id && ours.ids == theirs.ids) {
            self.merge(application, consumer, producer);
        } else if theirs.anonymous {
            evidence.first_digest.get_or_insert(theirs.digest);
            self.merge(application, producer, consumer);
        } else if !had_no_id && evidence.runs.iter().any(|run| run.span.retried_by_copy) {
            (evidence.retry_of, evidence.untraced) = (Some(theirs.id), true);
        } else {
            evidence.add_dispatch(Dispatched { borrowed: true, told: Some(false), ..dispatch });
        }
    }

    pub(super) fn merge(&mut self, application: &str, from: Key, into: Key) {
        let now = self.clock.now;
        let (into, _) = self.jobs.amend(into, now);
        let (from, source) = self.jobs.amend(from, now);
        if from == into {
            return;
        }
        source.moved_to = Some(into);
        self.woken.extend(source.held.take());
        let evidence = std::mem::take(&mut source.evidence);
        // The trace outlives the pointer that the merged job leaves behind.
        for dispatch in &evidence.dispatches {
            let span = dispatch.span.span;
            if let Some(Role::Producer { job, .. }) =
                self.traces.role_mut(TraceKey::new(application, span.trace), span.span, now)
            {
                *job = into;
            }
        }
        let target = self.jobs.amend(into, now).1;
        target.closed = false;
        target.evidence.absorb(evidence);
    }
}

/// When the attempt was first put back.
pub(super) fn requeue<'a>(under: impl IntoIterator<Item = &'a Below>) -> Option<Timestamp> {
    under
        .into_iter()
        .filter_map(|below| if let Item::Note(Note::Requeued { at, .. }) = below.item { Some(at) } else { None })
        .min()
}

/// The job that the first note of an ending names, itself or by the note that follows it.
fn named_by(under: &[Below]) -> Option<&Job> {
    let notes = || under.iter().filter_map(|below| if let Item::Note(note) = &below.item { Some(note) } else { None });
    let endings = notes().filter_map(|note| match note {
        Note::Requeued { at, job } | Note::Deleted { at, job } => Some((*at, job.as_deref())),
        _ => None,
    });
    let (ended, job) = endings.min_by_key(|(at, _)| *at)?;
    let pending = notes().filter_map(|note| match note {
        Note::Pending { at, job } if requeue(under) == Some(ended) && (ended..=ended + PENDING_LAG).contains(at) => {
            Some((*at, &**job))
        }
        _ => None,
    });
    job.or_else(|| pending.min_by_key(|(at, _)| *at).map(|(_, job)| job))
}
