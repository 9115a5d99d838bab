//! The columns whose value is one of a few words.

use serde::{Deserialize, Serialize};

use super::cell::cell;

macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            pub fn parse(word: &[u8]) -> Option<Self> {
                [$(Self::$variant,)+].into_iter().find(|known| known.as_str().as_bytes() == word)
            }
        }

        cell!($name as text, |value, column| column.append_value(value.as_str()));
    };
}

words! {
    /// How an attempt ended.
    Outcome {
        Succeeded = "succeeded",
        Failed = "failed",
        /// Put back on purpose.
        Released = "released",
        /// It ran and never said how it ended.
        Lost = "lost",
    }
}

words! {
    /// Why an attempt did not succeed. When several fit, the first wins.
    Cause {
        JobTimeout = "job_timeout",
        CallTimeout = "call_timeout",
        RateLimit = "rate_limit",
        EmptyResponse = "empty_response",
        MalformedResponse = "malformed_response",
        MaxAttempts = "max_attempts",
        Exception = "exception",
    }
}

impl Cause {
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::JobTimeout | Self::CallTimeout)
    }
}

words! {
    JobState {
        Queued = "queued",
        Retrying = "retrying",
        Succeeded = "succeeded",
        Failed = "failed",
        Unknown = "unknown",
    }
}

words! {
    /// What is known of a job's producer span.
    Dispatch {
        Traced = "traced",
        /// The job ran without trace context, so no producer span is to come.
        Untraced = "untraced",
        /// The job names a producer span that has not arrived.
        Missing = "missing",
    }
}

words! {
    /// Why a job's spans were kept. When several fit, the first wins.
    KeepReason {
        TimedOut = "timed_out",
        Failed = "failed",
        Lost = "lost",
        Empty = "empty",
        OverPromise = "over_promise",
        Slow = "slow",
        Costly = "costly",
        Attribute = "attribute",
        Rare = "rare",
        Sampled = "sampled",
    }
}
