//! How one attempt goes.

use std::time::Duration;

use rand::Rng;
use rand::rngs::SmallRng;

use super::truth::{AttemptTruth, Ending, Fate, JobTruth, LlmError};
use super::{Effect, Fault, Scenario};
use crate::ids::SpanId;
use crate::time::Timestamp;

const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) const MAX_ATTEMPTS: &str = r"Illuminate\Queue\MaxAttemptsExceededException";
pub(super) const JOB_TIMED_OUT: &str = r"Illuminate\Queue\TimeoutExceededException";
pub(super) const CALL_TIMED_OUT: &str = r"Illuminate\Http\Client\ConnectionException";
pub(super) const CALL_REFUSED: &str = r"Illuminate\Http\Client\RequestException";
pub(super) const EMPTY_REPLY: &str = r"App\Exceptions\EmptyLLMResponseException";
pub(super) const MALFORMED_REPLY: &str = "JsonException";

/// A job that is not finished.
pub(super) struct Job {
    pub truth: JobTruth,
    pub queue: usize,
    pub class: usize,
    pub producer: SpanId,
    pub due: Timestamp,
    /// The fault that its further attempts meet.
    pub doom: Option<Fault>,
    /// Its own, so that it runs the same however long it waits and whatever runs beside it.
    pub dice: SmallRng,
}

/// What follows an attempt.
pub(super) enum Sequel {
    Done(Fate),
    Retry { due: Timestamp },
}

/// Laravel keeps due times in whole seconds.
pub(super) fn due_after(time: Timestamp, delay: Duration) -> Timestamp {
    Timestamp(time.0 - time.0.rem_euclid(1_000_000_000)) + delay
}

/// Log-normal, with 95% of the draws between 0.4 and 2.7 times the median.
fn around(median: f64, dice: &mut SmallRng) -> f64 {
    let radius = (-2.0 * (1.0 - dice.random::<f64>()).ln()).sqrt();
    median * (0.5 * radius * (std::f64::consts::TAU * dice.random::<f64>()).cos()).exp()
}

/// What the incidents do to one attempt.
struct Conditions {
    fault: Option<Fault>,
    slowdown: f64,
    tokens: f64,
}

impl Job {
    fn conditions(&mut self, scenario: &Scenario, now: Timestamp) -> Conditions {
        let calls_llm = scenario.queues[self.queue].classes[self.class].model.is_some();
        let mut strikes =
            |fault: Fault, share: f64| (calls_llm || !fault.needs_llm()) && self.dice.random::<f64>() < share;
        let mut conditions = Conditions { fault: None, slowdown: 1.0, tokens: 1.0 };
        for effect in scenario.effects(self.queue, now) {
            match effect {
                Effect::Fault(fault, share) if strikes(fault, share) => conditions.fault = Some(fault),
                Effect::Doom(fault, share) if self.truth.attempts.is_empty() && strikes(fault, share) => {
                    self.doom = Some(fault);
                }
                Effect::Slow(factor) => conditions.slowdown *= factor,
                Effect::Tokens(factor) => conditions.tokens *= factor,
                _ => {}
            }
        }
        // The run that overlaps another is left to succeed, so that the job has one fate.
        let overlaps = self.truth.attempts.last().is_some_and(|last| last.ending == Ending::Succeeded);
        conditions.fault = self.doom.or(conditions.fault).filter(|_| !overlaps);
        conditions
    }

    /// Decides the whole of the attempt that the worker `pid` starts `now`.
    pub fn run(&mut self, scenario: &Scenario, pid: u32, now: Timestamp) -> (AttemptTruth, Sequel) {
        let queue = &scenario.queues[self.queue];
        let class = &queue.classes[self.class];
        let number = self.truth.attempts.len() as u32 + 1;
        let mut attempt = AttemptTruth {
            number,
            pid,
            started_at: now,
            ended_at: now + Duration::from_millis(5),
            wait_ms: now.millis_since(self.due),
            ending: Ending::Exception,
            job_failed: true,
            handler_ran: false,
            reported: false,
            exception: Some(MAX_ATTEMPTS),
            retry_delay_s: None,
            llm_model: None,
            llm_empty: None,
            llm_input_tokens: None,
            llm_output_tokens: None,
            llm_error: None,
        };
        if number > queue.tries {
            return (attempt, Sequel::Done(Fate::Failed));
        }

        let Conditions { fault, slowdown, tokens } = self.conditions(scenario, now);
        let dice = &mut self.dice;
        let has_tries_left = number < queue.tries;
        let fault = fault.filter(|fault| has_tries_left || !matches!(fault, Fault::Released | Fault::Overlap));
        let usual = around(class.median_run_time.as_secs_f64() * slowdown, dice).max(0.01);
        let usual = Duration::from_secs_f64(usual).min(queue.timeout.mul_f64(0.95));
        let (ending, exception, run_time) = match fault {
            None | Some(Fault::SilentEmpty) => (Ending::Succeeded, None, usual),
            Some(Fault::Overlap) => (Ending::Succeeded, None, queue.retry_after + usual + Duration::from_secs(20)),
            Some(Fault::Released) => (Ending::Released, None, Duration::from_millis(12)),
            Some(Fault::Killed) => (Ending::Killed, None, usual),
            Some(Fault::JobTimeout) => (Ending::Timeout, Some(JOB_TIMED_OUT), queue.timeout),
            Some(Fault::Exception) => (Ending::Exception, Some("RuntimeException"), usual),
            Some(Fault::RateLimit) => (Ending::Exception, Some(CALL_REFUSED), Duration::from_millis(90)),
            Some(Fault::CallTimeout) => (Ending::Exception, Some(CALL_TIMED_OUT), CALL_TIMEOUT.min(queue.timeout / 2)),
            Some(Fault::ThrownEmpty) => (Ending::Exception, Some(EMPTY_REPLY), usual),
            Some(Fault::Malformed) => (Ending::Exception, Some(MALFORMED_REPLY), usual),
        };
        let job_failed = matches!(ending, Ending::Exception | Ending::Timeout) && !has_tries_left;
        attempt =
            AttemptTruth { ended_at: now + run_time, ending, exception, job_failed, handler_ran: true, ..attempt };

        if let Some(model) = class.model.filter(|_| matches!(ending, Ending::Succeeded | Ending::Exception)) {
            attempt.llm_model = Some(model);
            match fault {
                Some(Fault::RateLimit) => attempt.llm_error = Some(LlmError::RateLimit),
                Some(Fault::CallTimeout) => attempt.llm_error = Some(LlmError::Timeout),
                _ => {
                    let is_empty = matches!(fault, Some(Fault::SilentEmpty | Fault::ThrownEmpty));
                    let output = (usual.as_secs_f64() * 45.0 * tokens).ceil() as i64;
                    attempt.llm_empty = Some(is_empty);
                    attempt.llm_input_tokens = Some(around(1800.0 * tokens, dice).ceil() as i64);
                    attempt.llm_output_tokens = Some(if is_empty { 0 } else { output });
                }
            }
        }

        let sequel = match ending {
            _ if job_failed => Sequel::Done(Fate::Failed),
            Ending::Succeeded if fault != Some(Fault::Overlap) => Sequel::Done(Fate::Succeeded),
            Ending::Succeeded | Ending::Timeout | Ending::Killed => {
                Sequel::Retry { due: due_after(now, queue.retry_after) }
            }
            Ending::Released | Ending::Exception => {
                let backoff = queue.backoff_after(number);
                attempt.retry_delay_s = Some(backoff.as_secs());
                Sequel::Retry { due: due_after(attempt.ended_at, backoff).max(attempt.ended_at) }
            }
        };
        (attempt, sequel)
    }
}
