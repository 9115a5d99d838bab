//! Starts the real binary and talks to it as any client would. Everything here blocks, so use it outside a runtime.

#![allow(dead_code)]

pub mod recording;
pub mod spans;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PROTOBUF: &str = "application/x-protobuf";
pub const JSON: &str = "application/json";

/// How long a test waits for anything. It only bounds a failing test.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// The binary under test, with no arguments yet.
pub fn binary() -> Command {
    Command::new(std::env::var_os("QUEUELENS_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_queuelens").into()))
}

/// A number from the environment, by which a seeded test can be made longer.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "it did not happen within {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A server with a home of its own, which holds `queuelens.toml`, `data/` and its log. Its ports change at each start.
pub struct Service {
    pub home: TempDir,
    /// Base URLs, such as `http://127.0.0.1:40001`.
    pub web: String,
    pub otlp_http: String,
    pub otlp_grpc: String,
    /// `host:port`, if the config has `[postgres]`.
    pub postgres: Option<String>,
    /// Sent with every request and command, once set.
    pub token: Option<String>,
    /// For `serve`, from its next start on.
    pub env: Vec<(String, String)>,
    pub client: Client,
    process: Option<Child>,
}

impl Service {
    pub fn start(config: &str) -> Self {
        let mut service = Self::stopped(config);
        service.restart();
        service
    }

    /// A home with its config, for [`Service::restart`] to start.
    pub fn stopped(config: &str) -> Self {
        let service = Self {
            home: TempDir::new().unwrap(),
            web: String::new(),
            otlp_http: String::new(),
            otlp_grpc: String::new(),
            postgres: None,
            token: None,
            env: Vec::new(),
            client: Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(),
            process: None,
        };
        service.write_config(config);
        service
    }

    /// Replaces the config file in one step, so that a reload never sees half of it.
    pub fn write_config(&self, config: &str) {
        let draft = self.home.path().join("draft.toml");
        std::fs::write(&draft, config).unwrap();
        std::fs::rename(draft, self.home.path().join("queuelens.toml")).unwrap();
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home.path().join("data")
    }

    /// `queuelens serve` in this home, on ports that the system picks.
    pub fn serve_command(&self) -> Command {
        let mut command = binary();
        command.current_dir(&self.home).envs(self.env.iter().cloned());
        command.args(["serve", "--config", "queuelens.toml", "--data-dir", "data"]);
        command.args(["--otlp-grpc=127.0.0.1:0", "--otlp-http=127.0.0.1:0", "--web=127.0.0.1:0"]);
        command
    }

    /// Kills the process if it runs, and returns once a new one is ready.
    pub fn restart(&mut self) {
        self.launch(self.serve_command());
    }

    /// Like [`Service::restart`], with a command of the caller's.
    pub fn launch(&mut self, mut command: Command) {
        self.kill();
        let log = File::options().create(true).append(true).open(self.home.path().join("log.txt")).unwrap();
        let process = self.process.insert(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        for line in BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["OTLP/gRPC", url] => self.otlp_grpc = url.to_owned(),
                ["OTLP/HTTP", url] => self.otlp_http = url.to_owned(),
                ["Postgres", address] => self.postgres = Some(address.to_owned()),
                ["Dashboard", url] => {
                    self.web = url.to_owned();
                    return;
                }
                _ => {}
            }
        }
        panic!("the server ended before it was ready");
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Sends SIGTERM and waits for the end.
    pub fn stop(&mut self) -> ExitStatus {
        self.signal("TERM");
        let status = eventually(|| self.exit_status());
        self.process = None;
        status
    }

    /// None while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().try_wait().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    /// Sends a signal by its name, such as `HUP`.
    pub fn signal(&self, name: &str) {
        let status = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.pid())).status().unwrap();
        assert!(status.success());
    }

    /// What the server has logged, over all its starts.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.home.path().join("log.txt")).unwrap_or_default()
    }

    /// A POST to the OTLP/HTTP port.
    pub fn otlp(&self, path: &str, content_type: &str) -> RequestBuilder {
        self.authorized(self.client.post(format!("{}{path}", self.otlp_http)).header("content-type", content_type))
    }

    /// A request to the web port.
    pub fn request(&self, method: reqwest::Method, path: &str) -> RequestBuilder {
        self.authorized(self.client.request(method, format!("{}{path}", self.web)))
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub fn get(&self, path: &str) -> Response {
        self.request(reqwest::Method::GET, path).send().unwrap()
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.request(reqwest::Method::POST, path).json(body).send().unwrap()
    }

    /// Sends an encoded `ExportTraceServiceRequest`, all of which must be accepted.
    #[track_caller]
    pub fn export(&self, request: impl Into<bytes::Bytes>) {
        let response = self.otlp("/v1/traces", PROTOBUF).body(request.into()).send().unwrap();
        assert_eq!((response.status().as_u16(), response.text().unwrap().as_str()), (200, ""));
    }

    /// Sends a recording such as `laravel/horizon`, as it was sent.
    pub fn replay(&self, name: &str) {
        for request in recording::requests(name) {
            let response = self.otlp(&request.path, &request.content_type).body(request.body).send().unwrap();
            assert_eq!(response.status(), 200, "{}: {:?}", request.file, response.text());
        }
    }

    /// The rows of a query that must succeed.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Value> {
        let response = self.post("/api/sql", &json!({ "sql": sql }));
        assert_eq!(response.status(), 200, "{sql}: {:?}", response.text());
        response.json().unwrap()
    }

    /// The first value of a query that gives one whole number.
    #[track_caller]
    pub fn count(&self, sql: &str) -> u64 {
        self.sql(sql)[0].as_object().unwrap().values().next().unwrap().as_u64().unwrap()
    }

    /// The value of one series on `/metrics`, named as it is there, with its labels.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let text = self.get("/metrics").text().unwrap();
        text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// A command in this home, pointed at this server.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = binary();
        command.current_dir(&self.home).args(args);
        command.envs(Some(("QUEUELENS_URL", &self.web)).filter(|(_, url)| !url.is_empty()));
        command.envs(self.token.iter().map(|token| ("QUEUELENS_TOKEN", token)));
        command
    }

    pub fn cli(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The server logged:\n{}", self.log());
        }
    }
}
