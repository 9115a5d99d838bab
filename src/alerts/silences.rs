//! Silences hold back notifications for a time. The alerts themselves go on, and are recorded.

use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::alert::{Labels, Time};
use crate::config::Period;
use crate::config::alerts::Rules;

const LONGEST_SILENCE: Duration = Duration::from_hours(90 * 24);
const MOST_SILENCES: usize = 1000;
const MOST_TEXT: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: String,
    /// A glob for each label. All must match.
    pub matchers: Labels,
    pub comment: String,
    pub created_at: Time,
    pub expires_at: Time,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
    pub matchers: Labels,
    pub duration: Period,
    #[serde(default)]
    pub comment: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Silences(Vec<Silence>);

impl Silences {
    pub fn add(&mut self, new: NewSilence, rules: &Rules, now: Time) -> anyhow::Result<Silence> {
        let NewSilence { matchers, duration: Period(duration), comment } = new;
        let text: usize = matchers.iter().map(|(name, glob)| name.len() + glob.len()).sum();
        ensure!(!matchers.is_empty(), "a silence needs a matcher; alertname = * silences all");
        ensure!(text + comment.len() <= MOST_TEXT, "a silence's matchers and comment take at most {MOST_TEXT} bytes");
        ensure!(
            !duration.is_zero() && duration <= LONGEST_SILENCE,
            "a silence lasts more than zero and at most 90 days"
        );
        ensure!(self.0.len() < MOST_SILENCES, "there are {MOST_SILENCES} silences already");
        if let Some(rule) = matchers.get("alertname").filter(|rule| !rule.contains(['*', '?'])) {
            rules.named(rule)?;
        }
        let id = format!("{:012x}", rand::random::<u64>() >> 16);
        let silence = Silence { id, matchers, comment, created_at: now, expires_at: now + duration };
        self.0.push(silence.clone());
        Ok(silence)
    }

    pub fn remove(&mut self, id: &str) -> Option<Silence> {
        self.0.extract_if(.., |silence| silence.id == id).next()
    }

    pub fn expire(&mut self, now: Time) {
        self.0.retain(|silence| silence.expires_at > now);
    }

    pub fn all(&self) -> &[Silence] {
        &self.0
    }

    pub fn cover(&self, labels: &Labels) -> bool {
        let fits = |(name, glob): (&String, &String)| {
            labels.get(name).is_some_and(|value| WildMatch::new(glob).matches(value))
        };
        self.0.iter().any(|silence| silence.matchers.iter().all(fits))
    }
}
