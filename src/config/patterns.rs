//! Tables whose keys are names or globs.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

/// Settings by name. The exact name wins, then the longest glob.
#[derive(Clone, Debug)]
pub struct ByPattern<T> {
    all: BTreeMap<String, T>,
    /// Longest first.
    globs: Vec<(WildMatch, String)>,
}

impl<T> ByPattern<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.all.get(name).or_else(|| self.all.get(&self.globs.iter().find(|(glob, _)| glob.matches(name))?.1))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.all.iter().map(|(pattern, value)| (pattern.as_str(), value))
    }
}

impl<T> Default for ByPattern<T> {
    fn default() -> Self {
        BTreeMap::new().into()
    }
}

impl<T> From<BTreeMap<String, T>> for ByPattern<T> {
    fn from(all: BTreeMap<String, T>) -> Self {
        let mut globs: Vec<_> =
            all.keys().filter(|key| key.contains(['*', '?'])).map(|key| (WildMatch::new(key), key.clone())).collect();
        globs.sort_by_key(|(_, key)| std::cmp::Reverse(key.len()));
        Self { all, globs }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByPattern<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from)
    }
}
