//! A set of row versions.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

const WORDS: usize = 4;
const PAGE: u64 = WORDS as u64 * 64;

/// A sparse bitmap. Versions come from a counter, so a million of them take about 150 kB.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VersionSet(BTreeMap<u64, [u64; WORDS]>);

fn bit(version: u64) -> (usize, u64) {
    ((version % PAGE / 64) as usize, 1 << (version % 64))
}

impl VersionSet {
    pub fn insert(&mut self, version: u64) {
        let (word, mask) = bit(version);
        self.0.entry(version / PAGE).or_default()[word] |= mask;
    }

    /// A membership test that is quick on runs of nearby versions, which is how files hold them.
    pub fn tester(&self) -> impl FnMut(u64) -> bool + '_ {
        let mut last = (u64::MAX, None);
        move |version| {
            if last.0 != version / PAGE {
                last = (version / PAGE, self.0.get(&(version / PAGE)));
            }
            let (word, mask) = bit(version);
            last.1.is_some_and(|page| page[word] & mask != 0)
        }
    }

    /// False only if no member is in the range.
    pub fn may_overlap(&self, versions: &RangeInclusive<u64>) -> bool {
        self.0.range(versions.start() / PAGE..=versions.end() / PAGE).next().is_some()
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.retain(|number, page| {
            for (word, removed) in page.iter_mut().zip(other.0.get(number).into_iter().flatten()) {
                *word &= !removed;
            }
            *page != [0; WORDS]
        });
    }

    pub fn count(&self) -> u64 {
        self.0.values().flatten().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn set_of(versions: &BTreeSet<u64>) -> VersionSet {
        let mut set = VersionSet::default();
        versions.iter().for_each(|version| set.insert(*version));
        set
    }

    proptest! {
        #[test]
        fn it_agrees_with_a_plain_set(
            added in prop::collection::btree_set(0..1500u64, 0..200),
            removed in prop::collection::btree_set(0..1500u64, 0..200),
        ) {
            let mut set = set_of(&added);
            set.remove_all(&set_of(&removed));
            let mut contains = set.tester();
            let members: BTreeSet<_> = (0..1500).filter(|version| contains(*version)).collect();
            prop_assert_eq!(&members, &(&added - &removed));
            prop_assert_eq!(set.count(), members.len() as u64);
            prop_assert!(members.iter().all(|version| set.may_overlap(&(*version..=*version))));
        }
    }
}
