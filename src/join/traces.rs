//! Who is whose parent. A trace keeps its first spans together, and each further one under a key of its own, so a
//! trace that never ends costs no more per span than a small one, and its old spans are forgotten.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::evidence::Named;
use super::{AWAITED, SETTLED, UNFINISHED};
use crate::dialects::signal::Dispatch;
use crate::ids::{SpanId, TraceId};
use crate::state::{Disk, Drawer, Held, Key, Shelf, Shelved};
use crate::time::{Timestamp, Uptime};

const KEPT_TOGETHER: usize = 64;
/// The span that dispatches a batch arrives after all its jobs, whose list must not be rewritten for each of them.
const WAITERS_TOGETHER: usize = 256;

/// A trace of one application: ingest tokens keep applications apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceKey(pub(super) u64);

impl TraceKey {
    pub fn new(application: &str, trace: TraceId) -> Self {
        Self(xxh3_64_with_seed(&trace.0, xxh3_64(application.as_bytes())))
    }

    pub fn digest(self) -> u64 {
        self.0
    }

    pub(super) fn of_span(self, span: SpanId) -> Key {
        Key(xxh3_64_with_seed(&span.0, self.0))
    }

    fn of_waiters(self, span: SpanId, part: u32) -> Key {
        Key(xxh3_64_with_seed(&part.to_le_bytes(), self.of_span(span).0))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Node {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub role: Role,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Role {
    Missing(Box<Missing>),
    Plain,
    /// A service's first span, whose parent may never be sent to us.
    Entry {
        dispatches: bool,
    },
    Call,
    Producer {
        job: Key,
        anonymous: bool,
        open: bool,
    },
    Bulk(Box<Bulk>),
    Run(Key),
    /// It names a job, and so is that job's wherever it hangs.
    About(Key),
}

/// What waits for a span that others name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Missing {
    /// The job whose attempt it is, by the notes under it.
    pub adopter: Option<Key>,
    /// Where the evidence under it is, the newest last.
    pub holders: SmallVec<[Key; 1]>,
    pub waiters: Waiters,
    /// How many earlier sets of waiters lie under keys of their own.
    pub parts: u32,
    pub held: Held,
}

/// The jobs that wait for a span.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waiters {
    /// Dispatched under it, and when.
    pub children: Vec<(Key, Timestamp)>,
    /// They take it for their producer span.
    pub claims: SmallVec<[Key; 1]>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bulk {
    pub dispatch: Named<Dispatch>,
    pub unclaimed: u32,
}

/// The part of a trace that is no job's, and the verdicts on the jobs that it dispatched.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub jobs: u32,
    pub undecided: u32,
    /// The least weight of its kept jobs.
    pub kept: Option<f64>,
    pub held: Held,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    pub nodes: SmallVec<[Node; 8]>,
    overflowed: bool,
    touched: Uptime,
    pub request: Request,
}

impl Shelved for Trace {
    const PAGES: Drawer = Drawer::TracePages;
    const DIRECTORIES: Drawer = Drawer::TraceDirectories;
    type Tag = ();

    fn deadline(&self) -> Uptime {
        let lifetimes = self.nodes.iter().map(|node| match &node.role {
            Role::Producer { open: true, .. } => UNFINISHED,
            Role::Bulk(bulk) if bulk.unclaimed > 0 => UNFINISHED,
            Role::Missing(_) => AWAITED,
            _ => SETTLED,
        });
        let lifetime = if self.overflowed { UNFINISHED } else { lifetimes.max().unwrap_or(SETTLED) };
        self.touched + lifetime + Duration::from_secs(30)
    }

    fn tag(&self) {}
}

pub struct Traces {
    pub shelf: Shelf<Trace>,
}

impl Traces {
    pub fn open(disk: Arc<Disk>, next_page: u32) -> Self {
        Self { shelf: Shelf::open(disk, next_page, |_, ()| {}) }
    }

    /// Where a span's node is: the key of its group and its place there.
    #[inline]
    fn find(&mut self, trace: TraceKey, span: SpanId) -> Option<(Key, usize)> {
        let first = self.shelf.get(Key(trace.0))?;
        match first.nodes.iter().position(|node| node.id == span) {
            Some(place) => Some((Key(trace.0), place)),
            None if first.overflowed => {
                Some(trace.of_span(span)).filter(|key| self.shelf.get(*key).is_some()).map(|key| (key, 0))
            }
            None => None,
        }
    }

    #[inline]
    pub fn node(&mut self, trace: TraceKey, span: SpanId) -> Option<&Node> {
        let (key, place) = self.find(trace, span)?;
        self.shelf.peek(key)?.nodes.get(place)
    }

    pub fn role_mut(&mut self, trace: TraceKey, span: SpanId, now: Uptime) -> Option<&mut Role> {
        self.find(trace, span)?;
        Some(&mut self.node_or_missing(trace, span, now, || Role::Plain).role)
    }

    /// Puts a span's node in, and gives what waited for it.
    #[inline]
    pub fn insert(&mut self, trace: TraceKey, node: Node, now: Uptime) -> Option<Box<Missing>> {
        match std::mem::replace(self.node_or_missing(trace, node.id, now, || Role::Plain), node).role {
            Role::Missing(missing) => Some(missing),
            _ => None,
        }
    }

    /// What waits for a span. None if the span is there.
    pub fn missing(&mut self, trace: TraceKey, span: SpanId, now: Uptime) -> Option<&mut Missing> {
        match &mut self.node_or_missing(trace, span, now, || Role::Missing(Box::default())).role {
            Role::Missing(missing) => Some(missing),
            _ => None,
        }
    }

    /// As [`Self::missing`], with room for one more waiter.
    pub fn missing_for_waiter(&mut self, trace: TraceKey, span: SpanId, now: Uptime) -> Option<&mut Missing> {
        let missing = self.missing(trace, span, now)?;
        if missing.waiters.children.len() + missing.waiters.claims.len() >= WAITERS_TOGETHER {
            let full = Missing { waiters: std::mem::take(&mut missing.waiters), ..Missing::default() };
            let key = trace.of_waiters(span, missing.parts);
            missing.parts += 1;
            let nodes = smallvec![Node { id: span, parent: None, role: Role::Missing(Box::new(full)) }];
            *self.shelf.get_or_default(key) = Trace { nodes, touched: now, ..Trace::default() };
        }
        self.missing(trace, span, now)
    }

    /// All the jobs that wait for a span: its earlier `parts`, and then the `latest`.
    pub fn waiters(&mut self, trace: TraceKey, span: SpanId, parts: u32, latest: Waiters) -> Waiters {
        let earlier = (0..parts).filter_map(|part| match &self.shelf.get(trace.of_waiters(span, part))?.nodes[..] {
            [Node { role: Role::Missing(full), .. }] => Some(full.waiters.clone()),
            _ => None,
        });
        earlier.chain([latest]).fold(Waiters::default(), |mut all, part| {
            all.children.extend(part.children);
            all.claims.extend(part.claims);
            all
        })
    }

    #[inline]
    fn node_or_missing(
        &mut self,
        trace: TraceKey,
        span: SpanId,
        now: Uptime,
        role: impl FnOnce() -> Role,
    ) -> &mut Node {
        let first = self.shelf.get_or_default(Key(trace.0));
        first.touched = now;
        let apart = first.nodes.len() >= KEPT_TOGETHER && first.nodes.iter().all(|node| node.id != span);
        first.overflowed |= apart;
        let group = self.shelf.get_or_default(if apart { trace.of_span(span) } else { Key(trace.0) });
        group.touched = now;
        let place = group.nodes.iter().position(|node| node.id == span).unwrap_or_else(|| {
            group.nodes.push(Node { id: span, parent: None, role: role() });
            group.nodes.len() - 1
        });
        &mut group.nodes[place]
    }

    pub fn request(&mut self, trace: TraceKey) -> Option<&Request> {
        Some(&self.shelf.get(Key(trace.0))?.request)
    }

    pub fn request_mut(&mut self, trace: TraceKey, now: Uptime) -> &mut Request {
        let first = self.shelf.get_or_default(Key(trace.0));
        first.touched = now;
        &mut first.request
    }
}
