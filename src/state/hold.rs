//! Where undecided spans wait: chunks on disk, of which memory keeps only a bit per span.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::disk::{Changes, Disk, Drawer};
use super::parcel::{Context, Packed, Parcel};
use crate::time::Uptime;

const CHUNK_SPANS: usize = u128::BITS as usize;
const CHUNK_BYTES: usize = 56_000;

/// Some of the spans in one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    chunk: u64,
    spans: u128,
}

/// The spans that wait for one verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Held(SmallVec<[Ticket; 1]>);

impl Held {
    pub fn add(&mut self, ticket: Ticket) {
        match self.0.last_mut() {
            Some(last) if last.chunk == ticket.chunk => last.spans |= ticket.spans,
            _ => self.0.push(ticket),
        }
    }

    pub fn take(&mut self) -> impl Iterator<Item = Ticket> + use<> {
        std::mem::take(&mut self.0).into_iter()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Time,
    Size,
}

#[derive(Serialize, Deserialize)]
struct Chunk {
    since: Uptime,
    size: u64,
    waiting: u128,
}

pub struct Hold {
    disk: Arc<Disk>,
    chunks: BTreeMap<u64, Chunk>,
    size: u64,
    /// The chunk being filled, whose number is `next`.
    filling: (Vec<u8>, Parcel),
    next: u64,
    unsaved: HashMap<u64, Arc<Parcel>>,
    changed: BTreeSet<u64>,
    last_read: Option<(u64, Arc<Parcel>)>,
}

impl Hold {
    pub fn open(disk: Arc<Disk>, next: u64) -> Self {
        let mut chunks = BTreeMap::new();
        disk.scan_all(Drawer::HeldIndex, |(number, _), blob| {
            chunks.insert(number, postcard::from_bytes::<Chunk>(blob).ok()?);
            Some(())
        });
        Self {
            size: chunks.values().map(|chunk| chunk.size).sum(),
            disk,
            chunks,
            filling: Default::default(),
            next,
            unsaved: HashMap::default(),
            changed: BTreeSet::new(),
            last_read: None,
        }
    }

    pub fn next_chunk(&self) -> u64 {
        self.next
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The part of [`Self::size`] that is in memory until the next checkpoint.
    pub fn unsaved_bytes(&self) -> usize {
        self.unsaved.values().map(|parcel| parcel.bytes.len()).sum()
    }

    /// Copies a span of `from` in.
    pub fn put(&mut self, from: &Parcel, span: &Packed, now: Uptime) -> Ticket {
        let (bytes, filling) = &mut self.filling;
        let before = bytes.len();
        let theirs = from.context(span);
        let (resource, scope) = (from.slice(&theirs.resource), from.slice(&theirs.scope));
        let holds = |range: &Range<u32>, part: &[u8]| bytes[range.start as usize..range.end as usize] == *part;
        let known = filling.contexts.iter().rposition(|ours| ours.digest == theirs.digest && holds(&ours.scope, scope));
        let mut append = |part: &[u8]| {
            bytes.extend_from_slice(part);
            (bytes.len() - part.len()) as u32..bytes.len() as u32
        };
        let context = known.unwrap_or_else(|| {
            filling.contexts.push(Context { resource: append(resource), scope: append(scope), ..theirs.clone() });
            filling.contexts.len() - 1
        });
        let ticket = Ticket { chunk: self.next, spans: 1 << filling.spans.len() };
        filling.spans.push(Packed { context: context as u32, bytes: append(from.slice(&span.bytes)), ..span.clone() });

        let added = (bytes.len() - before) as u64;
        let chunk = self.chunks.entry(self.next).or_insert(Chunk { since: now, size: 0, waiting: 0 });
        chunk.size += added;
        chunk.waiting |= ticket.spans;
        self.size += added;
        if filling.spans.len() == CHUNK_SPANS || bytes.len() >= CHUNK_BYTES {
            self.seal();
        }
        ticket
    }

    fn seal(&mut self) {
        let (bytes, parcel) = std::mem::take(&mut self.filling);
        if self.chunks.contains_key(&self.next) {
            self.unsaved.insert(self.next, Arc::new(Parcel { bytes: bytes.into(), ..parcel }));
            self.changed.insert(self.next);
        }
        self.next += 1;
    }

    /// The chunk of a ticket, and the place and own ticket of each of its spans that still waits.
    pub fn read(&mut self, ticket: Ticket) -> Option<(Arc<Parcel>, impl Iterator<Item = (usize, Ticket)> + use<>)> {
        let Ticket { chunk, spans } = ticket;
        let spans = Some(spans & self.chunks.get(&chunk)?.waiting).filter(|spans| *spans != 0)?;
        if chunk == self.next {
            self.seal();
        }
        let parcel = match (self.unsaved.get(&chunk), &self.last_read) {
            (Some(parcel), _) => parcel.clone(),
            (_, Some((last, parcel))) if *last == chunk => parcel.clone(),
            _ => {
                let Some(parcel) = self.disk.read(Drawer::HeldSpans, (chunk, 0), |blob| Some(Parcel::decode(blob)?.0))
                else {
                    self.release(ticket);
                    return None;
                };
                self.last_read.insert((chunk, Arc::new(parcel))).1.clone()
            }
        };
        let places = (0..CHUNK_SPANS).filter(move |place| spans >> place & 1 == 1);
        Some((parcel, places.map(move |place| (place, Ticket { chunk, spans: 1 << place }))))
    }

    pub fn waits(&self, ticket: Ticket) -> bool {
        self.chunks.get(&ticket.chunk).is_some_and(|chunk| chunk.waiting & ticket.spans != 0)
    }

    /// Ends the wait of a ticket's spans, and says how many were still waiting.
    pub fn release(&mut self, ticket: Ticket) -> u32 {
        let Some(chunk) = self.chunks.get_mut(&ticket.chunk) else { return 0 };
        let released = (chunk.waiting & ticket.spans).count_ones();
        chunk.waiting &= !ticket.spans;
        self.changed.insert(ticket.chunk);
        if chunk.waiting == 0 {
            self.size -= chunk.size;
            self.chunks.remove(&ticket.chunk);
            self.unsaved.remove(&ticket.chunk);
        }
        released
    }

    /// The oldest spans, if they are past a limit.
    pub fn overdue(&self, now: Uptime, longest: Duration, largest: u64) -> Option<(Ticket, Limit)> {
        let (&number, chunk) = self.chunks.first_key_value()?;
        let ticket = Ticket { chunk: number, spans: chunk.waiting };
        if chunk.since + longest <= now {
            Some((ticket, Limit::Time))
        } else {
            (self.size > largest).then_some((ticket, Limit::Size))
        }
    }

    pub fn save(&mut self, changes: &mut Changes) {
        if !self.filling.1.spans.is_empty() {
            self.seal();
        }
        for number in std::mem::take(&mut self.changed) {
            match self.chunks.get(&number) {
                Some(chunk) => changes.put_value(Drawer::HeldIndex, (number, 0), chunk),
                None => [Drawer::HeldIndex, Drawer::HeldSpans]
                    .into_iter()
                    .for_each(|drawer| changes.delete(drawer, (number, 0))),
            }
        }
        for (number, parcel) in self.unsaved.drain() {
            changes.put(Drawer::HeldSpans, (number, 0), parcel.encode(Vec::new()));
        }
    }
}
