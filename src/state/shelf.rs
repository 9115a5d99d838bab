//! A map whose values live in memory while they are in use, and otherwise in [`Pages`].

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::disk::{Changes, Disk, Drawer};
use super::pages::Pages;
use crate::time::Uptime;

/// A digest of what names a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub u64);

pub trait Shelved: Serialize + DeserializeOwned {
    const PAGES: Drawer;
    const DIRECTORIES: Drawer;
    /// What must be known of a value without reading it.
    type Tag: Serialize + DeserializeOwned;

    /// It may be forgotten from then on.
    fn deadline(&self) -> Uptime;
    fn tag(&self) -> Self::Tag;

    /// It is in the middle of a change, and must stay in memory.
    fn is_busy(&self) -> bool {
        false
    }
}

struct Cached<T> {
    value: Box<T>,
    changed: bool,
    /// Since the last checkpoint.
    used: bool,
    /// How many values had entered the cache when it was last used.
    used_at: usize,
}

pub struct Shelf<T: Shelved> {
    cache: HashMap<Key, Cached<T>>,
    /// The cache's keys, oldest first, which is roughly the order in which they will be wanted again.
    queue: VecDeque<Key>,
    entered: usize,
    pages: Pages<T>,
}

impl<T: Shelved> Shelf<T> {
    /// Shows each value's tag to `visit`.
    pub fn open(disk: Arc<Disk>, next_page: u32, visit: impl FnMut(Key, T::Tag)) -> Self {
        Self {
            cache: HashMap::default(),
            queue: VecDeque::new(),
            entered: 0,
            pages: Pages::open(disk, next_page, visit),
        }
    }

    pub fn next_page(&self) -> u32 {
        self.pages.next
    }

    /// Exact right after [`Self::save`].
    pub fn count(&self) -> usize {
        self.pages.count()
    }

    /// A value that is in memory, as every busy one is.
    pub fn peek(&self, key: Key) -> Option<&T> {
        Some(&self.cache.get(&key)?.value)
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<&T> {
        Some(&self.cached(key, false, || None)?.value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        Some(&mut self.cached(key, true, || None)?.value)
    }

    #[inline]
    pub fn get_or_default(&mut self, key: Key) -> &mut T
    where
        T: Default,
    {
        &mut self.cached(key, true, || Some(Box::default())).expect("a missing value is made").value
    }

    #[inline]
    fn cached(&mut self, key: Key, changing: bool, make: impl FnOnce() -> Option<Box<T>>) -> Option<&mut Cached<T>> {
        let cached = match self.cache.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let loaded = self.pages.load(key);
                let is_new = loaded.is_none();
                let cached =
                    entry.insert(Cached { value: loaded.or_else(make)?, changed: is_new, used: true, used_at: 0 });
                self.queue.push_back(key);
                self.entered += 1;
                cached
            }
        };
        if changing && !std::mem::replace(&mut cached.changed, true) {
            self.pages.outdate(key);
        }
        (cached.used, cached.used_at) = (true, self.entered);
        Some(cached)
    }

    /// Moves the oldest values out until about `most` are left. Encoded, they take a fraction of the memory, and what
    /// they free is used again while the processor still has it in its cache.
    pub fn trim(&mut self, most: usize, now: Uptime) {
        for _ in most..self.queue.len() {
            let Some(key) = self.queue.pop_front() else { return };
            let Entry::Occupied(entry) = self.cache.entry(key) else { continue };
            if entry.get().value.is_busy() {
                return self.queue.push_back(key);
            }
            // A large trace is in use all the time, and must not be encoded again and again.
            if self.entered - entry.get().used_at < most / 8 {
                self.queue.push_back(key);
                continue;
            }
            let cached = entry.remove();
            if cached.changed {
                self.pages.append(key, &cached.value, now);
            }
        }
    }

    /// The values that the next [`Self::save`] will forget, of those whose tags are `wanted`.
    pub fn expiring(&mut self, now: Uptime, wanted: impl Fn(&T::Tag) -> bool) -> Vec<Key> {
        self.pages.expiring(now).filter(|(_, tag)| wanted(tag)).map(|(key, _)| key).collect()
    }

    /// Adds what has changed to `changes`, which must be committed before the shelf is used again.
    pub fn save(&mut self, now: Uptime, changes: &mut Changes) {
        self.pages.expire(now, changes).iter().for_each(|key| drop(self.cache.remove(key)));
        self.queue.retain(|key| {
            let Entry::Occupied(mut entry) = self.cache.entry(*key) else { return false };
            let cached = entry.get_mut();
            if std::mem::take(&mut cached.changed) {
                self.pages.append(*key, &cached.value, now);
            }
            let stays = std::mem::take(&mut cached.used) && cached.value.deadline() > now;
            if !stays {
                entry.remove();
            }
            stays
        });
        self.cache.shrink_to(self.cache.len() * 2);
        self.pages.save(now, changes);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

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
                shelf.trim(20, now);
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
