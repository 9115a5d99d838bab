//! The spans that `keepsuit/laravel-opentelemetry` makes, shaped after the recordings.

use std::time::Duration;

use bytes::Bytes;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::run::{self, Job, due_after};
use super::span::Span;
use super::truth::{AttemptTruth, Ending, LlmError};
use super::{Instrumentation, QueueModel, Scenario};
use crate::ids::{SpanId, SpanRef, TraceId};
use crate::otlp::build::attribute;
use crate::otlp::view::{Kind, Status, Value};
use crate::time::Timestamp;

/// An encoded `InstrumentationScope`.
pub(super) const SCOPE: &[u8] = b"\x0a\x15laravel-opentelemetry";

const REDIS_TEXT_LIMIT: usize = 500;
const PUSH: &str = "eval -- Push the job onto the queue...\nredis.call('rpush', KEYS[1], ARGV[1])\n\
    -- Push a notification onto the \"notify\" queue...\nredis.call('rpush', KEYS[2], 1)";
const PUSH_DELAYED: &str =
    "eval -- Push the job onto the delayed queue...\nredis.call('zadd', KEYS[1], ARGV[1], ARGV[2])";
const RELEASE: &str = "eval -- Remove the job from the current queue...\nredis.call('zrem', KEYS[2], ARGV[1])\n\n\
    -- Add the job onto the \"delayed\" queue...\nredis.call('zadd', KEYS[1], ARGV[2], ARGV[1])\n\nreturn true";

/// How long each step of a job without an LLM takes at most.
const STEP: Duration = Duration::from_secs(60);

const fn micros(count: u64) -> Duration {
    Duration::from_micros(count)
}

fn unix_seconds(time: Timestamp) -> i64 {
    time.0.div_euclid(1_000_000_000)
}

/// An encoded `Resource`.
pub(super) fn resource(service: &str, version: usize, pid: u32) -> Bytes {
    let (host, version) = (format!("app-{:02}", pid % 4 + 1), format!("1.{version}.0"));
    let mut resource = Vec::new();
    for (key, text) in [
        ("service.name", service),
        ("service.version", &version),
        ("deployment.environment.name", "production"),
        ("host.name", &host),
        ("host.arch", "x86_64"),
        ("os.type", "linux"),
        ("os.name", "Linux"),
        ("process.runtime.name", "cli"),
        ("process.runtime.version", "8.2.37"),
        ("process.executable.path", "/usr/bin/php8.2"),
        ("process.owner", "www-data"),
        ("telemetry.sdk.name", "opentelemetry"),
        ("telemetry.sdk.language", "php"),
        ("telemetry.sdk.version", "1.15.0"),
    ] {
        attribute(&mut resource, 1, key, Value::Text(text.as_bytes()));
    }
    attribute(&mut resource, 1, "process.pid", Value::Int(pid.into()));
    resource.into()
}

/// Has dice of its own, so that the choice of instrumentation does not change what happens.
pub(super) struct Tracer {
    dice: SmallRng,
    words: Vec<String>,
}

impl Tracer {
    pub fn new(seed: u64) -> Self {
        let mut dice = SmallRng::seed_from_u64(!seed);
        let mut word = || (0..dice.random_range(2..10)).map(|_| dice.random_range('a'..='z')).chain([' ']).collect();
        let words = (0..2000).map(|_| word()).collect();
        Self { dice, words }
    }

    pub fn new_trace(&mut self) -> SpanRef {
        let trace = TraceId(self.dice.random());
        self.new_span(trace)
    }

    pub fn new_span(&mut self, trace: TraceId) -> SpanRef {
        SpanRef { trace, span: SpanId(self.dice.random()) }
    }

    fn child(&mut self, parent: SpanRef, name: &str, kind: Kind, start: Timestamp, end: Timestamp) -> Span {
        Span::new(self.new_span(parent.trace), Some(parent.span), name, kind, start, end)
    }

    pub fn bootstrap(&mut self, request: SpanRef, start: Timestamp, end: Timestamp) -> Span {
        self.child(request, "app bootstrap", Kind::Internal, start, end)
    }

    pub fn request(&mut self, id: SpanRef, start: Timestamp, end: Timestamp) -> Span {
        let routes = ["/api/orders", "/api/conversations", "/api/webhooks", "/api/contacts"];
        let route = routes[self.dice.random_range(0..routes.len())];
        Span::new(id, None, &format!("POST {route}"), Kind::Server, start, end)
            .text("url.scheme", "https")
            .text("http.request.method", "POST")
            .int("http.response.status_code", 202)
            .text("http.route", route)
            .text("error.type", "202")
            .text("network.protocol.name", "http")
            .text("network.protocol.version", "1.1")
            .text("server.address", "shop.example")
            .int("server.port", 443)
            .text("url.full", &format!("https://shop.example{route}"))
            .text("url.path", route)
            .text("user_agent.original", "shop-frontend/1.0")
            .text("http.request.body.size", &self.dice.random_range(100..2000).to_string())
            .text("client.address", &format!("192.0.2.{}", self.dice.random::<u8>()))
            .int("http.response.body.size", 11)
            .status(Status::Ok)
    }

    pub fn command(id: SpanRef, start: Timestamp, end: Timestamp) -> Span {
        Span::new(id, None, "jobs:backfill", Kind::Internal, start, end).status(Status::Ok)
    }

    /// The Redis command that pushes a job, and the producer span beside it.
    pub fn dispatch(&mut self, parent: SpanRef, job: &Job, queue: &QueueModel) -> [Span; 2] {
        let (truth, name) = (&job.truth, &queue.name);
        let command = match truth.delay_s {
            0 => format!("{PUSH} queues:{name} queues:{name}:notify"),
            _ => format!("{PUSH_DELAYED} queues:{name}:delayed {}", unix_seconds(job.due)),
        };
        let push = self.redis(parent, "EVAL", command, job, queue, truth.queued_at - micros(40));
        let id = SpanRef { trace: parent.trace, span: job.producer };
        let producer = Span::new(
            id,
            Some(parent.span),
            &format!("send {name}"),
            Kind::Producer,
            truth.created_at,
            truth.queued_at,
        );
        [push, self.message(producer, "send", job, queue, 0)]
    }

    /// The spans of an attempt that come to an end, and whether the worker lives to flush them.
    pub fn attempt(
        &mut self,
        id: SpanRef,
        job: &Job,
        attempt: &AttemptTruth,
        scenario: &Scenario,
    ) -> (Vec<Span>, bool) {
        let queue = &scenario.queues[job.queue];
        let name = &queue.name;
        let mut spans = self.work(id, job, attempt, scenario.prompt_bytes);
        let has_provider = scenario.instrumentation == Instrumentation::Provider;
        if attempt.ending == Ending::Killed || (attempt.ending == Ending::Timeout && !has_provider) {
            return (spans, false);
        }
        let just_before_end = attempt.ended_at - micros(100);
        if attempt.retry_delay_s.is_some() {
            let command = format!("{RELEASE} queues:{name}:delayed queues:{name}:reserved");
            spans.push(self.redis(id, "EVAL", command, job, queue, just_before_end));
        } else if attempt.ending == Ending::Succeeded || attempt.job_failed {
            spans.push(self.redis(id, "ZREM", format!("zrem queues:{name}:reserved"), job, queue, just_before_end));
        }
        if has_provider || attempt.ending != Ending::Exception || attempt.job_failed {
            let consumer = self.consumer(id, job, attempt, queue);
            spans.push(if has_provider { with_provider_attributes(consumer, job, attempt) } else { consumer });
        }
        (spans, true)
    }

    fn consumer(&mut self, id: SpanRef, job: &Job, attempt: &AttemptTruth, queue: &QueueModel) -> Span {
        let name = format!("process {}", queue.name);
        let span = Span::new(id, Some(job.producer), &name, Kind::Consumer, attempt.started_at, attempt.ended_at);
        let mut span = self.message(span, "process", job, queue, attempt.number);
        if let (Some(is_empty), Some(input), Some(output)) =
            (attempt.llm_empty, attempt.llm_input_tokens, attempt.llm_output_tokens)
        {
            span = span
                .int("llm.input_tokens", input)
                .int("llm.output_tokens", output)
                .with("llm.response.is_empty", Value::Bool(is_empty))
                .int("llm.response.length", output * 4);
        }
        match attempt.exception {
            None => span,
            Some(_) if attempt.ending == Ending::Timeout && !attempt.job_failed => span.status(Status::Error),
            Some(class) => span.exception(class, &exception_message(class, job)).status(Status::Error),
        }
    }

    /// The spans that the job's own code makes.
    fn work(&mut self, parent: SpanRef, job: &Job, attempt: &AttemptTruth, prompt_bytes: usize) -> Vec<Span> {
        let (start, end) = (attempt.started_at + micros(900), attempt.ended_at - micros(3000));
        if !attempt.handler_ran || attempt.ending == Ending::Released {
            return Vec::new();
        }
        let Some(model) = attempt.llm_model else {
            let steps = std::iter::successors(Some(start), |step| Some(*step + STEP)).take_while(|step| *step < end);
            let query = |step: Timestamp| {
                self.child(parent, "SELECT", Kind::Client, step, step + micros(1500))
                    .text("db.system.name", "mysql")
                    .text("db.namespace", "shop")
                    .text("db.operation.name", "SELECT")
                    .text("db.query.text", "select * from `orders` where `id` > ? order by `id` asc limit 500")
            };
            return steps.map(query).collect();
        };
        let id = self.new_span(parent.trace);
        let mut call = Span::new(id, Some(parent.span), "llm.anthropic.messages.create", Kind::Internal, start, end)
            .text("llm.model", model)
            .int("llm.input_tokens_estimated", attempt.llm_input_tokens.unwrap_or(1800) * 9 / 10)
            .text("idempotency_key", &job.truth.id.chars().rev().collect::<String>());
        if prompt_bytes > 0 {
            call = call.text("llm.prompt", &self.prompt(prompt_bytes));
        }
        if let Some(class) = attempt.exception.filter(|_| attempt.llm_error.is_some()) {
            call = call.exception(class, &exception_message(class, job));
        }
        if attempt.llm_error == Some(LlmError::Timeout) {
            return vec![call];
        }
        let post = self
            .child(id, "POST", Kind::Client, start + micros(400), end - micros(400))
            .text("url.scheme", "https")
            .text("http.request.method", "POST")
            .text("server.address", "llm.example")
            .text("url.full", "https://llm.example/v1/messages")
            .text("url.path", "/v1/messages")
            .int("http.response.body.size", 90 + attempt.llm_output_tokens.unwrap_or(0) * 4);
        match attempt.llm_error {
            Some(_) => vec![post.int("http.response.status_code", 429).text("error.type", "429"), call],
            None => vec![post.int("http.response.status_code", 200), call],
        }
    }

    fn prompt(&mut self, bytes: usize) -> String {
        let mut prompt = String::with_capacity(bytes + 16);
        while prompt.len() < bytes {
            prompt.extend(self.words.choose(&mut self.dice).map(String::as_str));
        }
        prompt.truncate(bytes);
        prompt
    }

    fn message(&mut self, span: Span, operation: &str, job: &Job, queue: &QueueModel, attempts: u32) -> Span {
        let span = span
            .text("messaging.system", "redis")
            .text("messaging.operation.type", operation)
            .text("messaging.message.id", &job.truth.id)
            .text("messaging.destination.name", &queue.name)
            .int("messaging.message.envelope.size", self.dice.random_range(800..1600))
            .text("messaging.message.job_name", &job.truth.class)
            .int("messaging.message.attempts", attempts.into())
            .int("messaging.message.max_tries", queue.tries.into());
        if queue.sends_timeout { span.int("messaging.message.timeout", queue.timeout.as_secs() as i64) } else { span }
    }

    /// A Redis command whose last argument is the job's payload.
    fn redis(
        &mut self,
        parent: SpanRef,
        operation: &str,
        command: String,
        job: &Job,
        queue: &QueueModel,
        end: Timestamp,
    ) -> Span {
        let class = job.truth.class.replace('\\', r"\\");
        let mut text = format!(
            concat!(
                r#"{command} {{"uuid":"{id}","displayName":"{class}","job":"Illuminate\\Queue\\CallQueuedHandler@call","#,
                r#""maxTries":{tries},"maxExceptions":null,"failOnTimeout":false,"backoff":null,"timeout":{timeout},"#,
                r#""retryUntil":null,"data":{{"commandName":"{class}","command":"O:{length}:\"{class}\":4:{{s:5:"#,
                r#"\"model\";O:45:\"Illuminate\\Contracts\\Database\\ModelIdentifier\":5:{{s:2:\"id\";i:{row};"#,
                r#"s:9:\"relations\";a:0:{{}}s:10:\"connection\";s:5:\"mysql\";}}}}"}}}}"#,
            ),
            command = command,
            id = job.truth.id,
            class = class,
            tries = queue.tries,
            timeout = if queue.sends_timeout { queue.timeout.as_secs().to_string() } else { "null".into() },
            length = job.truth.class.len(),
            row = self.dice.random_range(1..9_000_000),
        );
        text.truncate(text.floor_char_boundary(REDIS_TEXT_LIMIT));
        self.child(parent, operation, Kind::Client, end - micros(250), end)
            .text("db.system.name", "redis")
            .text("db.operation.name", operation)
            .text("db.namespace", "0")
            .text("db.query.text", &(text + "..."))
            .text("server.address", "redis")
    }
}

fn with_provider_attributes(consumer: Span, job: &Job, attempt: &AttemptTruth) -> Span {
    let outcome = match attempt.ending {
        Ending::Succeeded => "succeeded",
        Ending::Released => "released",
        Ending::Exception => "exception",
        Ending::Timeout | Ending::Killed => "timeout",
    };
    let span = consumer
        .with("job.queued_at", Value::Double(job.truth.created_at.0 as f64 / 1e9))
        .int("job.delay", job.truth.delay_s as i64)
        .text("job.outcome", outcome)
        .with("job.failed", Value::Bool(attempt.job_failed));
    match attempt.retry_delay_s {
        Some(delay) => span.int("job.retry_at", unix_seconds(due_after(attempt.ended_at, Duration::from_secs(delay)))),
        None => span,
    }
}

fn exception_message(class: &str, job: &Job) -> String {
    match class {
        run::MAX_ATTEMPTS => format!("{} has been attempted too many times.", job.truth.class),
        run::JOB_TIMED_OUT => format!("{} has timed out.", job.truth.class),
        run::CALL_TIMED_OUT => "cURL error 28: Operation timed out after 60001 milliseconds with 0 bytes received \
            for https://llm.example/v1/messages"
            .into(),
        run::CALL_REFUSED => "HTTP request returned status code 429:\n\
            {\"type\": \"error\", \"error\": {\"type\": \"rate_limit_error\", \"message\": \"Rate limit exceeded\"}}\n"
            .into(),
        run::EMPTY_REPLY => "The model returned an empty response.".into(),
        run::MALFORMED_REPLY => "Syntax error".into(),
        _ => "Upstream rejected the request".into(),
    }
}
