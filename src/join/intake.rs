//! A request's spans enter the join: copies are dropped, and each signal goes to the job that it names.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Join;
use super::ancestry::Relation;
use super::evidence::{Arrival, Dispatched, Item, Named, Ran};
use super::identity::Identity;
use super::jobs::OpenJob;
use super::traces::{Bulk, Node, Role, TraceKey};
use crate::config::attributes::AttributesConfig;
use crate::dialects::signal::{Dispatch, Hint, Ids, Job, Quirk, Run, Signal, Timing};
use crate::dialects::{Reader, Sender, Sighting, interpret};
use crate::ids::SpanRef;
use crate::otlp::view::{self, Kind};
use crate::otlp::wire::Fields;
use crate::state::{Context, Key, Packed, Parcel, Significance};

/// Past this many spans, as when a sender gives all its jobs one id, a job goes on as a new one.
const LARGEST_JOB: usize = 1000;
/// Dispatches of a reused id that are remembered, in case a run comes for one.
const SPARE_DISPATCHES: usize = 16;

/// Finds the attribute values for which jobs are kept, each as a number that stands for it.
pub trait Marks {
    fn on(&self, span: &Sighting<'_, '_>, found: impl FnMut(u64));
}

/// PHP sends the same resource with every job, so each is read once.
#[derive(Default)]
pub struct Senders(HashMap<u64, Arc<Sender>>);

impl Senders {
    fn get(&mut self, digest: u64, application: &str, resource: &[u8]) -> Arc<Sender> {
        if self.0.len() > 4096 {
            self.0.clear();
        }
        self.0.entry(digest).or_insert_with(|| Arc::new(Sender::read(application, resource))).clone()
    }
}

/// One span on its way in.
struct Entering<'a> {
    trace: TraceKey,
    span: &'a Sighting<'a, 'a>,
    arrival: &'a Arrival,
    /// Followed once the whole request is in, since children come before their parents.
    relations: &'a mut Vec<Relation>,
}

impl Entering<'_> {
    fn climbs(&mut self, item: Item) {
        let (trace, span, parent) = (self.trace, self.span.id, self.span.parent);
        self.relations.push(Relation::Below { trace, span, parent, arrival: self.arrival.clone(), item });
    }

    fn named<T>(&self, job: Job, what: T) -> Named<T> {
        Named { queue: job.queue, name: job.name, arrival: self.arrival.clone(), what }
    }
}

impl Join {
    /// Takes a validated request in, and gives its new spans for the sweep.
    pub fn admit(
        &mut self,
        application: &str,
        imported: bool,
        request: Bytes,
        renamed: &AttributesConfig,
        marks: &impl Marks,
    ) -> Parcel {
        let mut parcel = Parcel { bytes: request.clone(), ..Parcel::default() };
        let mut reader = Reader::new(renamed);
        let mut relations = Vec::new();
        let range = |part| Parcel::range_of(&request, part);
        for resource_spans in view::resources(&request) {
            let resource = resource_spans.resource();
            let digest = xxh3_64_with_seed(application.as_bytes(), xxh3_64(resource));
            let sender = self.senders.get(digest, application, resource);
            let arrival = Arrival { at: self.clock.wall, sender, imported };
            for scope_spans in resource_spans.scopes() {
                let scope = scope_spans.scope();
                let (context, scope_name) = (parcel.contexts.len() as u32, Fields(scope).single(1));
                parcel.contexts.push(Context {
                    application: application.into(),
                    resource: range(resource),
                    digest,
                    scope: range(scope),
                });
                for bytes in scope_spans.spans() {
                    let Some(span) = reader.read(scope_name, bytes) else { continue };
                    let trace = TraceKey::new(application, span.id.trace);
                    if self.is_copy(trace, &span) {
                        self.counts.copies += 1;
                        continue;
                    }
                    self.counts.spans += 1;
                    let mut entering = Entering { trace, span: &span, arrival: &arrival, relations: &mut relations };
                    marks.on(&span, |mark| entering.climbs(Item::Marked(mark)));
                    self.enter(entering);
                    let (id, start, observed_at) = (span.id, span.start, arrival.at);
                    parcel.spans.push(Packed { id, start, observed_at, context, bytes: range(bytes), shown: None });
                }
            }
        }
        relations.into_iter().for_each(|relation| self.relate(application, relation));
        parcel
    }

    fn is_copy(&mut self, trace: TraceKey, span: &Sighting<'_, '_>) -> bool {
        self.traces.node(trace, span.id.span).is_some_and(|node| !matches!(node.role, Role::Missing(_)))
            || self.seen.contains(trace.of_span(span.id.span).0, span.end, self.clock.now)
    }

    fn enter(&mut self, mut entering: Entering<'_>) {
        let (trace, span) = (entering.trace, entering.span);
        let signal = interpret(span);
        let significance = if matches!(signal, Signal::Noise) { Significance::SpanOnly } else { Significance::Fact };
        self.seen.insert(trace.of_span(span.id.span).0, span.end, significance);
        let role = match signal {
            Signal::Noise if span.kind == Kind::Server => Role::Entry { dispatches: false },
            Signal::Noise => Role::Plain,
            Signal::Dispatched(job, dispatch) => self.dispatched(&mut entering, job, dispatch),
            Signal::DispatchedMany(job, dispatch, count) => {
                self.count_dispatches(trace, count);
                Role::Bulk(Box::new(Bulk { dispatch: entering.named(job, dispatch), unclaimed: count }))
            }
            Signal::Ran(job, run) => Role::Run(self.ran(&mut entering, job, run)),
            Signal::RanMany(runs) => {
                let keys: Vec<_> = runs.into_iter().map(|(job, run)| self.ran(&mut entering, job, run)).collect();
                keys.first().copied().map_or(Role::Plain, Role::Run)
            }
            Signal::Call(call) => {
                entering.climbs(Item::Call(call, Default::default()));
                Role::Call
            }
            Signal::Note(note) => {
                entering.climbs(Item::Note(note));
                Role::Plain
            }
            Signal::Hint(jobs, hint) => {
                let last = jobs.iter().filter_map(|job| self.hinted(entering.arrival, job, &hint)).last();
                last.filter(|_| jobs.len() == 1).map_or(Role::Plain, Role::About)
            }
        };
        let node = Node { id: span.id.span, parent: span.parent, role };
        if let Some(missing) = self.traces.insert(trace, node, self.clock.now) {
            entering.relations.push(Relation::Arrived { trace, span: span.id, missing });
        }
    }

    fn count_dispatches(&mut self, trace: TraceKey, count: u32) {
        let request = self.traces.request_mut(trace, self.clock.now);
        request.jobs = request.jobs.saturating_add(count);
        request.undecided = request.undecided.saturating_add(count);
    }

    fn dispatched(&mut self, entering: &mut Entering<'_>, job: Job, dispatch: Dispatch) -> Role {
        let sender = &entering.arrival.sender;
        let identity =
            Identity::named(&job, sender).unwrap_or_else(|| Identity::anonymous(&job, sender, dispatch.span, None));
        let (anonymous, reused, start) = (identity.anonymous, identity.ids == Ids::Reused, dispatch.start);
        let key = self.key_for(&identity, dispatch.span, Piece::Dispatch);
        let (key, open) = self.open_job(key, identity);
        open.evidence.add_dispatch(Dispatched { span: entering.named(job, dispatch), borrowed: false, told: None });
        open.closed = false;
        if reused && open.evidence.dispatches.len() > SPARE_DISPATCHES {
            let first = open.evidence.first_dispatch().map(|first| first.span);
            let spare = usize::from(first == Some(open.evidence.dispatches[0].span.span));
            open.evidence.dispatches.remove(spare);
        }
        self.count_dispatches(entering.trace, 1);
        if let Some(parent) = entering.span.parent {
            entering.relations.push(Relation::Child { trace: entering.trace, parent, job: key, start });
        }
        Role::Producer { job: key, anonymous, open: true }
    }

    fn ran(&mut self, entering: &mut Entering<'_>, job: Job, mut run: Run) -> Key {
        let sender = &entering.arrival.sender;
        let batched = run.origin.filter(|_| run.timing == Timing::Shared);
        let identity =
            Identity::named(&job, sender).unwrap_or_else(|| Identity::anonymous(&job, sender, run.span, batched));
        if run.timing == Timing::FromReceive && self.shares_a_receive(entering) {
            run.timing = Timing::Shared;
        }
        let carrier = if let Quirk::CarriedBy(carrier) = &run.quirk { Identity::named(carrier, sender) } else { None };
        let origin = run.origin;
        let key = self.key_for(&identity, run.span, if origin.is_some() { Piece::TracedRun } else { Piece::Other });
        let (key, open) = self.open_job(key, identity);
        open.evidence.add_run(Ran { span: entering.named(job, run), tallied: Default::default() });
        let has_origin =
            |origin: &SpanRef| open.evidence.dispatches.iter().any(|dispatch| dispatch.span.span == *origin);
        if let Some(origin) = origin.filter(|origin| !has_origin(origin)) {
            entering.relations.push(Relation::Claim { origin, job: key });
        }
        if let Some(carrier) = carrier {
            self.merge(&sender.application, carrier.digest.key(), key);
        }
        key
    }

    /// Whether another run has the same parent. If so, that one's span is not its own either.
    fn shares_a_receive(&mut self, entering: &Entering<'_>) -> bool {
        let nodes = self.traces.shelf.get(Key(entering.trace.0)).map_or(&[][..], |trace| &trace.nodes[..]);
        let siblings = nodes.iter().filter(|node| node.parent.is_some() && node.parent == entering.span.parent);
        let siblings: Vec<_> = siblings
            .filter_map(|node| if let Role::Run(job) = node.role { Some((job, node.id)) } else { None })
            .collect();
        for &(job, span) in &siblings {
            let runs = self.jobs.amend_open(job, self.clock.now).into_iter().flat_map(|job| &mut job.evidence.runs);
            runs.filter(|run| run.span.span.span == span).for_each(|run| run.span.what.timing = Timing::Shared);
        }
        !siblings.is_empty()
    }

    fn hinted(&mut self, arrival: &Arrival, job: &Job, hint: &Hint) -> Option<Key> {
        let (key, open) = self.open_named(job, &arrival.sender)?;
        if open.evidence.hints.len() < LARGEST_JOB {
            open.evidence.hints.push((hint.clone(), arrival.at));
        }
        Some(key)
    }

    /// The latest job of the id that `job` gives.
    pub(super) fn open_named(&mut self, job: &Job, sender: &Sender) -> Option<(Key, &mut OpenJob)> {
        let identity = Identity::named(job, sender)?;
        let first = identity.digest.key();
        let key = self.job(first).and_then(|(_, job)| job.successor).unwrap_or(first);
        Some(self.open_job(key, identity))
    }

    fn open_job(&mut self, key: Key, identity: Identity) -> (Key, &mut OpenJob) {
        let (key, job) = self.jobs.amend(key, self.clock.now);
        job.evidence.identity.get_or_insert(identity);
        (key, job)
    }

    /// Which of the jobs with this id a span is of.
    ///
    /// The first to run keeps the id's own key, and with it every dispatch that no run has claimed: one that adds
    /// nothing, because the id is taken, cannot be told from one that uses the id again until a run follows it.
    fn key_for(&mut self, identity: &Identity, span: SpanRef, piece: Piece) -> Key {
        let now = self.clock.now;
        let Some((first_key, first)) = self.jobs.get(identity.digest.key(), now) else { return identity.digest.key() };
        let latest = first.successor.unwrap_or(first_key);
        if identity.ids != Ids::Reused {
            let has_room = |job: &OpenJob| job.evidence.runs.len() + job.evidence.dispatches.len() < LARGEST_JOB;
            if (latest == first_key && has_room(first)) || self.job(latest).is_some_and(|(_, job)| has_room(job)) {
                return latest;
            }
            let digest = identity.digest.with(&span.span.0);
            self.open_job(digest.key(), Identity { digest, ..identity.clone() }).1.evidence.continues = true;
            self.jobs.amend(first_key, now).1.successor = Some(digest.key());
            return digest.key();
        }
        let traced_run =
            first.evidence.runs.iter().find(|run| run.span.origin.is_some()).map(|run| run.span.span.trace);
        let of_trace = identity.digest.with(&span.trace.0).key();
        match piece {
            Piece::Other => latest,
            _ if traced_run.is_none_or(|trace| trace == span.trace) => first_key,
            _ if self.job(of_trace).is_some() => of_trace,
            Piece::Dispatch => first_key,
            Piece::TracedRun => {
                let first = self.jobs.amend(first_key, now).1;
                first.successor = Some(of_trace);
                let (own, others) =
                    first.evidence.dispatches.drain(..).partition(|dispatch| dispatch.span.span.trace == span.trace);
                first.evidence.dispatches = others;
                self.jobs.amend(of_trace, now).1.evidence.dispatches = own;
                of_trace
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Piece {
    Dispatch,
    TracedRun,
    Other,
}
