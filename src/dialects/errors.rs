//! From an error's class and message to its cause.

use serde::{Deserialize, Serialize};

use super::Sighting;
use super::reader::{clipped, name};
use super::signal::Name;
use crate::otlp::view::{self, Status};
use crate::tables::Cause;

const MESSAGE_BYTES: usize = 1000;

/// Holds the cause when the text that told it has been redacted.
pub const CAUSE_DIGEST: &str = "queuelens.error.cause";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub class: Option<Name>,
    pub message: Option<Name>,
    pub cause: Option<Cause>,
}

impl Error {
    pub fn new(class: Option<Name>, message: &str) -> Self {
        let message = clipped(message, MESSAGE_BYTES);
        let cause = cause(class.as_deref().unwrap_or_default(), message.as_deref().unwrap_or_default());
        Self { class, message, cause }
    }

    /// From the span's last `exception` event, else its status.
    pub fn of(span: &Sighting<'_, '_>) -> Self {
        let event = span.event("exception");
        let class = event.and_then(|event| name(event.get("exception.type")?)).or_else(|| span.text("error.type"));
        let message = event.and_then(|event| event.get("exception.message")?.text());
        Self::new(class, &message.unwrap_or_else(|| view::text(span.status_message))).with_digest(span)
    }

    /// None unless the span's status is an error.
    pub fn if_failed(span: &Sighting<'_, '_>) -> Option<Box<Self>> {
        (span.status == Status::Error).then(|| Box::new(Self::of(span)))
    }

    pub fn with_digest(self, span: &Sighting<'_, '_>) -> Self {
        Self { cause: Cause::parse(span.bytes(CAUSE_DIGEST)).or(self.cause), ..self }
    }

    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Whether the class itself says that a reply was empty or malformed. Words such as "invalid JSON" say so only in
    /// an attempt that called a model.
    pub fn class_blames_reply(&self) -> bool {
        self.class.as_deref().map(squeezed).is_some_and(|class| any(&class, &["empty", "malformed", "outputparser"]))
    }
}

fn cause(class: &str, message: &str) -> Option<Cause> {
    if class.is_empty() && message.is_empty() {
        return None;
    }
    // A namespace says nothing: `requests.timeouts.Cancelled` is no timeout.
    let whole_class = squeezed(class);
    let class = squeezed(class.rsplit(['\\', '.', ':']).next().unwrap_or(class));
    let message = message.to_lowercase();
    let of_a_reply = any(&class, &["response", "reply", "completion", "llm", "output", "answer"]);
    let out_of_time = any(&class, &["timeout", "timedout", "deadlineexceeded"])
        || any(&message, &["timed out", "curl error 28", "due to timeout", "etimedout", "deadline exceeded"])
        || any(&message, &["timeout exceeded", "timeout expired", "timeout reached", "timeout after"])
        || (message.contains("timeout of") && message.contains("exceeded"))
        || exceeds_a_duration(&message);
    Some(
        if any(&class, &["timeoutexceededexception", "timelimitexceeded", "jobtimeout", "tasktimeout"])
            || whole_class == "obantimeouterror"
            || (out_of_time && (message.starts_with("job ") || message.starts_with("task ")))
        {
            Cause::JobTimeout
        } else if any(&class, &["maxattemptsexceeded", "maxretriesexceeded"]) {
            // Before the call's timeout: Laravel 9 and older add "the job may have previously timed out".
            Cause::MaxAttempts
        } else if out_of_time {
            Cause::CallTimeout
        } else if class == "429"
            || any(&class, &["ratelimit", "toomanyrequests"])
            || message.starts_with("429 ")
            || any(&message, &["code 429", "code: 429", "status 429", "http 429", "too many requests"])
            || any(&message, &["rate limit", "rate_limit"])
        {
            Cause::RateLimit
        } else if (class.contains("empty") && of_a_reply)
            || (any(&message, &["empty response", "empty reply", "empty completion", "empty llm"])
                && !message.contains("from server"))
        {
            Cause::EmptyResponse
        } else if (any(&class, &["malformed", "invalid"]) && of_a_reply)
            || any(&class, &["jsonexception", "jsondecode", "outputparser"])
            || (message.contains("json") && any(&message, &["malformed", "invalid", "not valid", "unexpected"]))
        {
            Cause::MalformedResponse
        } else {
            Cause::Exception
        },
    )
}

/// "exceeded 600 ms", but not "exceeded 600 requests".
fn exceeds_a_duration(message: &str) -> bool {
    message.split("exceeded ").skip(1).any(|rest| {
        let after_number = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let unit = after_number.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        after_number.len() < rest.len() && ["ms", "milliseconds", "s", "seconds", "minutes"].contains(&unit)
    })
}

fn squeezed(class: &str) -> String {
    class.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn any(text: &str, needles: &[&str]) -> bool {
    needles.iter().any(|needle| text.contains(needle))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_come_from_what_an_error_says_happened_not_from_words_it_mentions() {
        for (class, message, expected) in [
            ("Illuminate\\Queue\\TimeoutExceededException", "App\\Jobs\\A has timed out.", Cause::JobTimeout),
            ("billiard.exceptions.SoftTimeLimitExceeded", "", Cause::JobTimeout),
            ("", "job exceeded 600 ms", Cause::JobTimeout),
            ("ConnectionException", "cURL error 28: Operation timed out", Cause::CallTimeout),
            ("AxiosError", "timeout of 5000ms exceeded", Cause::CallTimeout),
            ("client_timeout_error", "", Cause::CallTimeout),
            ("openai.OpenAIError", "Error code: 429 - slow down", Cause::RateLimit),
            ("App\\Exceptions\\EmptyLLMResponseException", "resposta vazia", Cause::EmptyResponse),
            ("JsonException", "Syntax error", Cause::MalformedResponse),
            ("MaxAttemptsExceededException", "The job may have previously timed out.", Cause::MaxAttempts),
            ("ValueError", "invalid value for option 'timeout'", Cause::Exception),
            ("QuotaError", "exceeded 600 requests", Cause::Exception),
            ("RuntimeException", "order 429 not found", Cause::Exception),
            ("ConnectionException", "cURL error 52: Empty reply from server", Cause::Exception),
            ("EmptyCartException", "", Cause::Exception),
        ] {
            assert_eq!(cause(class, message), Some(expected), "{class}: {message}");
        }
        assert_eq!(cause("", ""), None);
    }
}
