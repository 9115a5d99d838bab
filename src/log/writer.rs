//! Group commit: whatever arrives during one sync is written and synced by the next.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use super::damage::Damage;
use super::segments::{MAGIC, Segments};
use super::{AppendError, COMPONENT, Entry, Position, frame};
use crate::health::{Health, REFUSING_SPANS};
use crate::time::Timestamp;

const SEGMENT_BYTES: u64 = 32 << 20;
/// Only whole segments are removed, and thin traffic must not keep its spans on disk past their retention.
const SEGMENT_AGE: Duration = Duration::from_secs(300);
const GROUP_RECORDS: usize = 512;
/// While senders overlap, syncs start at least this far apart. On a fast disk each would otherwise carry two or three
/// requests, and cost more than all else that is done with them. A lone sender never waits.
const SHARED_SYNC_EVERY: Duration = Duration::from_millis(1);

pub struct Pending {
    pub entry: Entry,
    pub done: oneshot::Sender<Result<Position, AppendError>>,
    pub _queued: Queued,
}

/// Counts an entry for as long as it waits, which on a disk that hangs is longer than its sender does.
pub struct Queued {
    bytes: u64,
    total: Arc<AtomicU64>,
}

impl Queued {
    pub fn count(entry: &Entry, total: &Arc<AtomicU64>) -> Self {
        let bytes = if let Entry::Spans { request, .. } = entry { request.len() as u64 } else { 0 };
        total.fetch_add(bytes, Ordering::Relaxed);
        Self { bytes, total: total.clone() }
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

struct Active {
    file: File,
    base: u64,
    length: u64,
    opened: Instant,
}

pub struct Writer {
    segments: Arc<Segments>,
    damage: Damage,
    health: Health,
    active: Option<Active>,
}

impl Writer {
    pub fn new(segments: Arc<Segments>, damage: Damage, health: Health) -> Self {
        Self { segments, damage, health, active: None }
    }

    pub fn run(mut self, mut queue: mpsc::UnboundedReceiver<Pending>) {
        let mut group = Vec::new();
        while queue.blocking_recv_many(&mut group, GROUP_RECORDS) > 0 {
            let (started, is_shared) = (Instant::now(), group.len() > 1);
            let result = self.commit(&group).map_err(|error| AppendError(error.to_string().into()));
            match &result {
                Ok(_) => self.health.clear(COMPONENT),
                Err(error) => self.health.report(COMPONENT, format!("{error}; {REFUSING_SPANS}")),
            }
            for (index, pending) in group.drain(..).enumerate() {
                // A sender that has hung up will send again.
                let _ = pending.done.send(result.as_ref().map(|ends| ends[index]).map_err(Clone::clone));
            }
            if is_shared {
                std::thread::sleep(SHARED_SYNC_EVERY.saturating_sub(started.elapsed()));
            }
        }
    }

    /// The position after each record.
    fn commit(&mut self, group: &[Pending]) -> io::Result<Vec<Position>> {
        let mut active = match self.active.take() {
            Some(active) if active.length < SEGMENT_BYTES && active.opened.elapsed() < SEGMENT_AGE => active,
            _ => self.next_segment()?,
        };
        let (at, mut end) = (Timestamp::now(), Position(active.base + active.length));
        let (frames, ends): (Vec<_>, Vec<_>) = group
            .iter()
            .map(|pending| {
                let (head, body) = frame::encode(end, at, &pending.entry);
                end.0 += (head.len() + body.len()) as u64;
                ((head, body), end)
            })
            .unzip();
        let mut slices: Vec<_> =
            frames.iter().flat_map(|(head, body)| [IoSlice::new(head), IoSlice::new(body)]).collect();

        if let Err(error) = write_all(&mut active.file, &mut slices).and_then(|()| active.file.sync_data()) {
            // After a failed sync the cache may hold pages that the disk does not. Either they are cut off, or the
            // next segment starts where they do, so they are never read.
            let repaired = active.file.set_len(active.length).and_then(|()| active.file.sync_data());
            self.active = repaired.is_ok().then_some(active);
            return Err(error);
        }
        self.active = Some(Active { length: end.0 - active.base, ..active });
        self.segments.set_end(end);
        Ok(ends)
    }

    fn next_segment(&self) -> io::Result<Active> {
        // In this order, since the reader never passes the end of a log that is whole.
        let (consumed, end) = (self.segments.consumed(), self.segments.end());
        if consumed > end {
            self.damage.set_aside(end.0..consumed.0, &[])?;
        }
        let base = end.max(consumed).0;
        Ok(Active { file: self.segments.create(base)?, base, length: MAGIC.len() as u64, opened: Instant::now() })
    }
}

fn write_all(file: &mut File, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    while !slices.is_empty() {
        match file.write_vectored(slices) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut slices, written),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
