//! Encoded values, appended to pages, each of values that expire at about the same time.
//!
//! A page's directory lists the values that are still current in it. Memory keeps only each key's place, so asking for
//! a key that is not there, the usual case, reads nothing.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::disk::{Changes, Disk, Slot, encode};
use super::shelf::{Key, Shelved};
use crate::time::Uptime;

/// With one more value, just under a size that the store allocates.
const PAGE_BYTES: usize = 30_000;
/// Values share a page when their deadlines fall in the same period of this length.
const DEADLINE_GRAIN_MS: u64 = 30_000;
/// Each part of the index grows on its own, so growing never needs twice the memory.
const INDEX_PARTS: usize = 64;
/// A backlog is worked off in the order in which it was written, so a page is asked for many times in a row.
const PAGES_AT_HAND: usize = 16;
/// A page that is mostly outdated has the rest moved out, unless it expires sooner than this.
const WORTH_MOVING: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    page: u32,
    offset: u32,
}

#[derive(Serialize, Deserialize)]
struct Directory<Tag> {
    expires: Uptime,
    written: u32,
    current: Vec<(Key, u32, Tag)>,
}

struct Index(Vec<HashMap<Key, Place>>);

impl Index {
    fn part(&mut self, key: Key) -> &mut HashMap<Key, Place> {
        &mut self.0[key.0 as usize % INDEX_PARTS]
    }

    fn drop_outdated<Tag>(&mut self, page: u32, directory: &mut Directory<Tag>) {
        directory.current.retain(|&(key, offset, _)| self.part(key).get(&key) == Some(&Place { page, offset }));
    }
}

pub struct Pages<T: Shelved> {
    disk: Arc<Disk>,
    index: Index,
    by_expiry: BTreeSet<(Uptime, u32)>,
    /// Pages whose directories list values that have changed since.
    outdated: HashSet<u32>,
    unsaved: HashMap<u32, (Vec<u8>, Directory<T::Tag>)>,
    /// The unsaved pages that have room, by when they expire.
    filling: HashMap<Uptime, u32>,
    /// The saved pages read last, the latest first.
    at_hand: VecDeque<(u32, Vec<u8>)>,
    pub next: u32,
}

fn slot(page: u32) -> Slot {
    (page.into(), 0)
}

impl<T: Shelved> Pages<T> {
    pub fn open(disk: Arc<Disk>, next: u32, mut visit: impl FnMut(Key, T::Tag)) -> Self {
        let (mut index, mut by_expiry) = (Index(vec![HashMap::default(); INDEX_PARTS]), BTreeSet::new());
        disk.scan_all(T::DIRECTORIES, |(page, _), blob| {
            let page = u32::try_from(page).ok()?;
            let directory: Directory<T::Tag> = postcard::from_bytes(blob).ok()?;
            by_expiry.insert((directory.expires, page));
            for (key, offset, tag) in directory.current {
                index.part(key).insert(key, Place { page, offset });
                visit(key, tag);
            }
            Some(())
        });
        let (outdated, unsaved, filling, at_hand) = Default::default();
        Self { disk, index, by_expiry, outdated, unsaved, filling, at_hand, next }
    }

    pub fn count(&self) -> usize {
        self.index.0.iter().map(HashMap::len).sum()
    }

    pub fn load(&mut self, key: Key) -> Option<T> {
        let place = *self.index.part(key).get(&key)?;
        let decode = |page: &[u8]| postcard::from_bytes::<T>(page.get(place.offset as usize..)?).ok();
        if let Some((page, _)) = self.unsaved.get(&place.page) {
            return decode(page);
        }
        if let Some((_, page)) = self.at_hand.iter().find(|(number, _)| *number == place.page) {
            return decode(page);
        }
        let (value, page) = self.disk.read(T::PAGES, slot(place.page), |page| Some((decode(page)?, page.to_vec())))?;
        self.at_hand.truncate(PAGES_AT_HAND - 1);
        self.at_hand.push_front((place.page, page));
        Some(value)
    }

    pub fn outdate(&mut self, key: Key) {
        if let Some(place) = self.index.part(key).remove(&key) {
            self.outdated.insert(place.page);
        }
    }

    /// For a key that is new, or has been outdated.
    pub fn append(&mut self, key: Key, value: &T, now: Uptime) {
        let deadline = value.deadline();
        if deadline <= now {
            return;
        }
        let expires = Uptime(deadline.0.next_multiple_of(DEADLINE_GRAIN_MS));
        // No page lives long enough for its number to come round again.
        let page = *self.filling.entry(expires).or_insert_with(|| {
            self.next = self.next.wrapping_add(1);
            self.next
        });
        let empty = || (Vec::with_capacity(1 << 15), Directory { expires, written: 0, current: Vec::new() });
        let (bytes, directory) = self.unsaved.entry(page).or_insert_with(empty);
        let offset = bytes.len() as u32;
        *bytes = encode(value, std::mem::take(bytes));
        directory.current.push((key, offset, value.tag()));
        directory.written += 1;
        let unreadable = self.index.part(key).insert(key, Place { page, offset });
        self.outdated.extend(unreadable.map(|place| place.page));
        if bytes.len() >= PAGE_BYTES {
            self.filling.remove(&expires);
        }
    }

    /// A saved page's directory, without the values that have changed since.
    fn directory(&mut self, page: u32) -> Option<Directory<T::Tag>> {
        let mut directory = self.disk.value(T::DIRECTORIES, slot(page))?;
        self.index.drop_outdated(page, &mut directory);
        Some(directory)
    }

    fn due(&self, now: Uptime) -> Vec<(Uptime, u32)> {
        self.by_expiry.range(..=(now, u32::MAX)).copied().collect()
    }

    pub fn expiring(&mut self, now: Uptime) -> impl Iterator<Item = (Key, T::Tag)> {
        let directories = self.due(now).into_iter().filter_map(|(_, page)| self.directory(page));
        directories.flat_map(|directory| directory.current).map(|(key, _, tag)| (key, tag))
    }

    /// Forgets the pages whose time has come, and gives the keys that were current in them.
    pub fn expire(&mut self, now: Uptime, changes: &mut Changes) -> Vec<Key> {
        let keys: Vec<_> = self.expiring(now).map(|(key, _)| key).collect();
        keys.iter().for_each(|key| _ = self.index.part(*key).remove(key));
        for (expires, page) in self.due(now) {
            self.outdated.remove(&page);
            self.delete(page, expires, changes);
        }
        keys
    }

    fn delete(&mut self, page: u32, expires: Uptime, changes: &mut Changes) {
        self.by_expiry.remove(&(expires, page));
        changes.delete(T::PAGES, slot(page));
        changes.delete(T::DIRECTORIES, slot(page));
    }

    pub fn save(&mut self, now: Uptime, changes: &mut Changes) {
        let saved: Vec<_> = self.outdated.iter().copied().filter(|page| !self.unsaved.contains_key(page)).collect();
        for page in saved {
            let Some(directory) = self.directory(page) else { continue };
            // One failed job must not keep a page of finished ones on disk for days.
            let sparse = directory.current.len() * 8 <= directory.written as usize;
            if directory.current.is_empty() || (sparse && directory.expires > now + WORTH_MOVING) {
                for &(key, ..) in &directory.current {
                    let value = self.load(key);
                    self.outdate(key);
                    value.into_iter().for_each(|value| self.append(key, &value, now));
                }
                self.delete(page, directory.expires, changes);
            } else {
                changes.put_value(T::DIRECTORIES, slot(page), &directory);
            }
        }
        let mut unsaved: Vec<_> = self.unsaved.drain().collect();
        unsaved.sort_by_key(|(page, _)| *page);
        for (page, (bytes, mut directory)) in unsaved {
            if self.outdated.contains(&page) {
                self.index.drop_outdated(page, &mut directory);
            }
            if !directory.current.is_empty() {
                self.by_expiry.insert((directory.expires, page));
                changes.put_value(T::DIRECTORIES, slot(page), &directory);
                changes.put(T::PAGES, slot(page), bytes);
            }
        }
        self.outdated.clear();
        self.filling.clear();
        self.index.0.iter_mut().filter(|part| part.len() < part.capacity() / 8).for_each(HashMap::shrink_to_fit);
    }
}
