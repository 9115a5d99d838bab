//! A map whose values live in memory while they are in use, and otherwise in pages on disk.
//!
//! A checkpoint appends the changed values as new pages, each of values that expire at about the same time. A page's
//! directory lists the values that are still current in it. Memory keeps only each key's place, so asking for a key
//! that is not there, the usual case, reads nothing.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk::{Changes, Disk, Drawer, Slot, encode};
use crate::time::Uptime;

/// Just under a size that the store allocates.
const PAGE_BYTES: usize = 31_000;
/// Values share a page when their deadlines fall in the same period of this length.
const DEADLINE_GRAIN_MS: u64 = 30_000;
/// Each part of the index grows on its own, so growing never needs twice the memory.
const INDEX_PARTS: usize = 64;

/// A digest of what names a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "postcard::fixint::le")] pub u64);

pub trait Shelved: Serialize + DeserializeOwned {
    const PAGES: Drawer;
    const DIRECTORIES: Drawer;
    /// What must be known of a value without reading it.
    type Tag: Serialize + DeserializeOwned;

    /// It may be forgotten from then on.
    fn deadline(&self) -> Uptime;
    fn tag(&self) -> Self::Tag;
}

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

struct Cached<T> {
    value: Box<T>,
    changed: bool,
    used: bool,
}

pub struct Shelf<T> {
    cache: HashMap<Key, Cached<T>>,
    /// In the order of their first change, which is roughly the order in which they will be wanted again.
    changed: Vec<Key>,
    pages: Pages,
}

struct Pages {
    disk: Arc<Disk>,
    index: Vec<HashMap<Key, Place>>,
    by_expiry: BTreeSet<(Uptime, u32)>,
    /// Pages whose directories list values that have changed since.
    outdated: HashSet<u32>,
    next: u32,
}

fn slot(page: u32) -> Slot {
    (page.into(), 0)
}

impl Pages {
    fn part(&mut self, key: Key) -> &mut HashMap<Key, Place> {
        &mut self.index[key.0 as usize % INDEX_PARTS]
    }

    fn load<T: Shelved>(&mut self, key: Key) -> Option<Cached<T>> {
        let place = *self.part(key).get(&key)?;
        let decode = |page: &[u8]| postcard::from_bytes(page.get(place.offset as usize..)?).ok();
        Some(Cached { value: self.disk.read(T::PAGES, slot(place.page), decode)?, changed: false, used: true })
    }

    fn outdate(&mut self, key: Key) {
        if let Some(place) = self.part(key).remove(&key) {
            self.outdated.insert(place.page);
        }
    }

    /// The page's directory, without the values that have changed since.
    fn directory<T: Shelved>(&mut self, page: u32) -> Option<Directory<T::Tag>> {
        let mut directory: Directory<T::Tag> = self.disk.value(T::DIRECTORIES, slot(page))?;
        directory.current.retain(|&(key, offset, _)| self.part(key).get(&key) == Some(&Place { page, offset }));
        Some(directory)
    }

    fn due(&self, now: Uptime) -> Vec<(Uptime, u32)> {
        self.by_expiry.range(..=(now, u32::MAX)).copied().collect()
    }

    fn delete<T: Shelved>(&mut self, page: u32, expires: Uptime, changes: &mut Changes) {
        self.by_expiry.remove(&(expires, page));
        changes.delete(T::PAGES, slot(page));
        changes.delete(T::DIRECTORIES, slot(page));
    }
}

impl<T: Shelved> Shelf<T> {
    /// Reads the directories, showing each value's tag to `visit`.
    pub fn open(disk: Arc<Disk>, next_page: u32, mut visit: impl FnMut(Key, T::Tag)) -> Self {
        let index = vec![HashMap::default(); INDEX_PARTS];
        let mut pages = Pages {
            disk: disk.clone(),
            index,
            by_expiry: BTreeSet::new(),
            outdated: HashSet::default(),
            next: next_page,
        };
        disk.scan_all(T::DIRECTORIES, |(page, _), blob| {
            let page = u32::try_from(page).ok()?;
            let directory: Directory<T::Tag> = postcard::from_bytes(blob).ok()?;
            pages.by_expiry.insert((directory.expires, page));
            for (key, offset, tag) in directory.current {
                pages.part(key).insert(key, Place { page, offset });
                visit(key, tag);
            }
            Some(())
        });
        Self { cache: HashMap::default(), changed: Vec::new(), pages }
    }

    pub fn next_page(&self) -> u32 {
        self.pages.next
    }

    pub fn count(&self) -> usize {
        self.changed.len() + self.pages.index.iter().map(HashMap::len).sum::<usize>()
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<&T> {
        let cached = match self.cache.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(self.pages.load(key)?),
        };
        cached.used = true;
        Some(&cached.value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.change(key, || None)
    }

    #[inline]
    pub fn get_or_default(&mut self, key: Key) -> &mut T
    where
        T: Default,
    {
        self.change(key, || Some(Box::default())).expect("a missing value is made")
    }

    #[inline]
    fn change(&mut self, key: Key, make: impl FnOnce() -> Option<Box<T>>) -> Option<&mut T> {
        let cached = match self.cache.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry
                .insert(self.pages.load(key).or_else(|| Some(Cached { value: make()?, changed: false, used: true }))?),
        };
        if !cached.changed {
            cached.changed = true;
            self.changed.push(key);
            self.pages.outdate(key);
        }
        cached.used = true;
        Some(&mut cached.value)
    }

    /// The values that the next [`Self::save`] will forget, of those whose tags are `wanted`.
    pub fn expiring(&mut self, now: Uptime, wanted: impl Fn(&T::Tag) -> bool) -> Vec<Key> {
        let directories = self.pages.due(now).into_iter().filter_map(|(_, page)| self.pages.directory::<T>(page));
        directories
            .flat_map(|directory| directory.current)
            .filter(|(.., tag)| wanted(tag))
            .map(|(key, ..)| key)
            .collect()
    }

    /// Adds what has changed to `changes`, which must be committed before the shelf is used again.
    pub fn save(&mut self, now: Uptime, changes: &mut Changes) {
        for (expires, page) in self.pages.due(now) {
            for (key, ..) in self.pages.directory::<T>(page).map(|directory| directory.current).unwrap_or_default() {
                self.pages.part(key).remove(&key);
                self.cache.remove(&key);
            }
            self.pages.outdated.remove(&page);
            self.pages.delete::<T>(page, expires, changes);
        }
        self.save_directories(now, changes);
        self.save_values(now, changes);
        self.cache.retain(|_, cached| std::mem::take(&mut cached.used));
        self.cache.shrink_to(self.cache.len() * 2);
        self.pages.index.iter_mut().filter(|part| part.len() < part.capacity() / 8).for_each(HashMap::shrink_to_fit);
    }

    fn save_directories(&mut self, now: Uptime, changes: &mut Changes) {
        for page in self.pages.outdated.clone() {
            let Some(directory) = self.pages.directory::<T>(page) else { continue };
            // One failed job must not keep a page of finished ones on disk for days.
            let sparse = directory.current.len() * 8 <= directory.written as usize;
            if directory.current.is_empty() || (sparse && directory.expires > now + Duration::from_secs(3600)) {
                for (key, ..) in &directory.current {
                    self.get_mut(*key);
                }
                self.pages.delete::<T>(page, directory.expires, changes);
            } else {
                changes.put_value(T::DIRECTORIES, slot(page), &directory);
            }
        }
        self.pages.outdated.clear();
    }

    fn save_values(&mut self, now: Uptime, changes: &mut Changes) {
        let mut filling: HashMap<u64, Filling<T::Tag>> = HashMap::default();
        for key in std::mem::take(&mut self.changed) {
            let Some(cached) = self.cache.get_mut(&key) else { continue };
            cached.changed = false;
            let deadline = cached.value.deadline();
            if deadline <= now {
                self.cache.remove(&key);
                continue;
            }
            let grain = deadline.0.div_ceil(DEADLINE_GRAIN_MS);
            let page = filling.entry(grain).or_insert_with(|| Filling { bytes: Vec::new(), listed: Vec::new() });
            page.listed.push((key, page.bytes.len() as u32, cached.value.tag()));
            page.bytes = encode(&cached.value, std::mem::take(&mut page.bytes));
            if page.bytes.len() >= PAGE_BYTES {
                let full = Filling { bytes: Vec::with_capacity(PAGE_BYTES + 2000), listed: Vec::new() };
                std::mem::replace(page, full).write::<T>(grain, &mut self.pages, changes);
            }
        }
        for (grain, page) in filling.into_iter().filter(|(_, page)| !page.listed.is_empty()) {
            page.write::<T>(grain, &mut self.pages, changes);
        }
    }
}

struct Filling<Tag> {
    bytes: Vec<u8>,
    listed: Vec<(Key, u32, Tag)>,
}

impl<Tag: Serialize> Filling<Tag> {
    fn write<T: Shelved>(self, grain: u64, pages: &mut Pages, changes: &mut Changes) {
        // No page lives long enough for its number to come round again.
        let page = pages.next;
        pages.next = page.wrapping_add(1);
        let expires = Uptime(grain.saturating_mul(DEADLINE_GRAIN_MS));
        pages.by_expiry.insert((expires, page));
        for &(key, offset, _) in &self.listed {
            pages.part(key).insert(key, Place { page, offset });
        }
        let directory = Directory { expires, written: self.listed.len() as u32, current: self.listed };
        changes.put_value(T::DIRECTORIES, slot(page), &directory);
        changes.put(T::PAGES, slot(page), self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::health::Health;

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Item(Uptime, String);

    impl Shelved for Item {
        const PAGES: Drawer = Drawer::JobPages;
        const DIRECTORIES: Drawer = Drawer::JobDirectories;
        type Tag = ();

        fn deadline(&self) -> Uptime {
            self.0
        }

        fn tag(&self) {}
    }

    #[test]
    fn the_latest_value_is_there_until_its_deadline_and_no_older_one_comes_back() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Arc::new(Disk::open(&folder.path().join("state"), Health::default()).unwrap());
        let mut shelf = Shelf::<Item>::open(disk.clone(), 0, |_, ()| {});
        let (mut model, mut dice) = (BTreeMap::new(), SmallRng::seed_from_u64(1));
        for round in 1..60 {
            let now = Uptime(round * 300_000);
            for _ in 0..100 {
                let lifetime = Duration::from_secs([600, 7200, 200_000][dice.random_range(0..3)]);
                let (key, item) = (dice.random_range(0..600), Item(now + lifetime, round.to_string().repeat(400)));
                *shelf.get_or_default(Key(key)) = item.clone();
                model.insert(key, item);
            }
            let mut changes = Changes::default();
            shelf.save(now, &mut changes);
            disk.commit(changes).unwrap();
            model.retain(|_, item| item.0 > now);
            if round % 7 == 0 {
                shelf = Shelf::open(disk.clone(), shelf.next_page(), |_, ()| {});
            }
            assert_eq!(shelf.count(), model.len());
            for key in (0..600).filter(|key| key % 5 == round % 5) {
                assert_eq!(shelf.get(Key(key)), model.get(&key));
            }
        }
    }
}
