//! A map whose values live in memory while they are in use, and otherwise in [`Pages`].

use std::collections::VecDeque;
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
    key: Key,
    changed: bool,
    /// Since the last checkpoint.
    used: bool,
    /// How many values had entered the cache when it was last used.
    used_at: usize,
    value: T,
}

pub struct Shelf<T: Shelved> {
    /// Oldest first, which is roughly the order in which they will be wanted again. So memory is walked in order.
    cache: VecDeque<Cached<T>>,
    /// Each value's place in the cache, plus `left`.
    numbers: HashMap<Key, usize>,
    /// How many values have left the cache's front.
    left: usize,
    /// The key asked for last, and its place. Most look-ups repeat the one before.
    latest: Option<(Key, usize)>,
    entered: usize,
    pages: Pages<T>,
}

impl<T: Shelved> Shelf<T> {
    /// Shows each value's tag to `visit`.
    pub fn open(disk: Arc<Disk>, next_page: u32, visit: impl FnMut(Key, T::Tag)) -> Self {
        Self {
            cache: VecDeque::new(),
            numbers: HashMap::default(),
            left: 0,
            latest: None,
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
    #[inline]
    pub fn peek(&self, key: Key) -> Option<&T> {
        Some(&self.cache[self.place(key)?].value)
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<&T> {
        let place = self.place(key).or_else(|| self.load(key))?;
        Some(self.use_at(place, false))
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let place = self.place(key).or_else(|| self.load(key))?;
        Some(self.use_at(place, true))
    }

    #[inline]
    pub fn get_or_default(&mut self, key: Key) -> &mut T
    where
        T: Default,
    {
        let place = self.place(key).or_else(|| self.load(key)).unwrap_or_else(|| self.enter(key, T::default, true));
        self.use_at(place, true)
    }

    #[inline]
    fn place(&self, key: Key) -> Option<usize> {
        match self.latest {
            Some((latest, place)) if latest == key => Some(place),
            _ => Some(self.numbers.get(&key)? - self.left),
        }
    }

    fn load(&mut self, key: Key) -> Option<usize> {
        let value = self.pages.load(key)?;
        Some(self.enter(key, || value, false))
    }

    /// Apart from its callers, whose stack frames would otherwise each hold a value.
    #[inline(never)]
    fn enter(&mut self, key: Key, value: impl FnOnce() -> T, changed: bool) -> usize {
        if self.cache.len() == self.cache.capacity() {
            // A ring passes through all its room, so doubling would halve what the processor's cache holds of it.
            self.cache.reserve_exact((self.cache.len() / 8).max(512));
        }
        self.entered += 1;
        self.numbers.insert(key, self.left + self.cache.len());
        self.cache.push_back(Cached { key, changed, used: true, used_at: 0, value: value() });
        self.cache.len() - 1
    }

    #[inline]
    fn use_at(&mut self, place: usize, changing: bool) -> &mut T {
        let cached = &mut self.cache[place];
        if changing && !std::mem::replace(&mut cached.changed, true) {
            self.pages.outdate(cached.key);
        }
        (cached.used, cached.used_at) = (true, self.entered);
        self.latest = Some((cached.key, place));
        &mut cached.value
    }

    /// Moves the oldest values out until about `most` are left. Encoded, they take a fraction of the memory.
    pub fn trim(&mut self, most: usize, now: Uptime) {
        self.latest = None;
        for _ in most..self.cache.len() {
            let Some(oldest) = self.cache.front() else { return };
            let is_busy = oldest.value.is_busy();
            // A large trace is in use all the time, and must not be encoded again and again.
            if is_busy || self.entered - oldest.used_at < most / 8 {
                self.numbers.insert(oldest.key, self.left + self.cache.len());
                self.cache.rotate_left(1);
            } else {
                if oldest.changed {
                    self.pages.append(oldest.key, &oldest.value, now);
                }
                self.numbers.remove(&oldest.key);
                self.cache.pop_front();
            }
            self.left += 1;
            if is_busy {
                return;
            }
        }
    }

    /// The values that the next [`Self::save`] will forget, of those whose tags are `wanted`.
    pub fn expiring(&mut self, now: Uptime, wanted: impl Fn(&T::Tag) -> bool) -> Vec<Key> {
        self.pages.expiring(now).filter(|(_, tag)| wanted(tag)).map(|(key, _)| key).collect()
    }

    /// Adds what has changed to `changes`, which must be committed before the shelf is used again.
    pub fn save(&mut self, now: Uptime, changes: &mut Changes) {
        self.pages.expire(now, changes).iter().for_each(|key| _ = self.numbers.remove(key));
        self.cache.retain_mut(|cached| {
            if !self.numbers.contains_key(&cached.key) {
                return false;
            }
            if std::mem::take(&mut cached.changed) {
                self.pages.append(cached.key, &cached.value, now);
            }
            std::mem::take(&mut cached.used) && cached.value.deadline() > now
        });
        self.cache.shrink_to(self.cache.len() * 3 / 2);
        self.numbers = self.cache.iter().enumerate().map(|(place, cached)| (cached.key, place)).collect();
        (self.left, self.latest) = (0, None);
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
