//! `queuelens alerts`: what is firing, silences, test messages and backtests, on a running server.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::access::Client;
use crate::alerts::{Alert, Backtest, Deliveries, RuleOverview, Silence, TestResult, one_line, to_the_second};

#[derive(clap::Args)]
#[command(mut_args(|arg| arg.global(true)))]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    client: Client,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the alerts that are firing or pending (the default)
    List,
    /// List the rules with their states
    Rules,
    /// List firings and resolutions, newest first
    History(HistoryArgs),
    /// List the webhooks, and the messages that wait or were sent
    Deliveries,
    /// Hold back the notifications of matching alerts for a time
    Silence {
        /// A rule's name, or LABEL=GLOB as in queue=tenant-*. All must match
        #[arg(required = true)]
        matchers: Vec<String>,
        /// How long
        #[arg(long = "for", default_value = "1h", value_name = "DURATION")]
        duration: String,
        /// Why, for whoever looks next
        #[arg(long, default_value = "")]
        comment: String,
    },
    /// List the silences
    Silences,
    /// End a silence now
    Unsilence { id: String },
    /// Send a test alert and its resolution
    Test {
        /// A webhook's name [default: all]
        webhook: Option<String>,
    },
    /// Show when a rule would have fired, from stored history
    Backtest(Box<BacktestArgs>),
}

#[derive(clap::Args, Serialize)]
struct HistoryArgs {
    /// Only this rule's
    #[arg(long)]
    rule: Option<String>,
    /// Only this queue's
    #[arg(long)]
    queue: Option<String>,
    /// How many
    #[arg(long, default_value_t = 50)]
    limit: usize,
}

#[derive(clap::Args, Serialize)]
struct BacktestArgs {
    /// A rule's name; with --sql, a new one
    rule: String,
    /// How far back
    #[arg(long, default_value = "24h", value_name = "DURATION")]
    last: String,
    /// Where to end, in RFC 3339 [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The time between evaluations [default: at most the rule's window]
    #[arg(long, value_name = "DURATION")]
    step: Option<String>,
    /// The query of a rule that is not in the config yet
    #[arg(long)]
    sql: Option<String>,
    /// Try another window
    #[arg(long, value_name = "DURATION")]
    window: Option<String>,
    /// Try another threshold
    #[arg(long)]
    threshold: Option<f64>,
    /// Try another min_hits
    #[arg(long, value_name = "COUNT")]
    min_hits: Option<u64>,
    /// Try another min_samples
    #[arg(long, value_name = "COUNT")]
    min_samples: Option<u64>,
    /// Try another `for`
    #[arg(long = "for", value_name = "DURATION")]
    #[serde(rename = "for")]
    pending_for: Option<String>,
    /// Try another hold
    #[arg(long, value_name = "DURATION")]
    hold: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let to = |method, path: &str| args.client.request(method, &format!("/api/alerts{path}"));
    let get = |path| to(Method::GET, path);
    match args.action.as_ref().unwrap_or(&Action::List) {
        Action::List => drop(args.show(get("")?, |all: &Vec<_>| each(all, alert, "No alert is firing.")).await?),
        Action::Rules => drop(args.show(get("/rules")?, |all: &Vec<_>| each(all, rule, "")).await?),
        Action::History(filter) => {
            args.show(get("/history")?.query(filter), |all: &Vec<_>| each(all, alert, "No alert has fired.")).await?;
        }
        Action::Deliveries => drop(args.show(get("/deliveries")?, deliveries).await?),
        Action::Silences => {
            drop(args.show(get("/silences")?, |all: &Vec<_>| each(all, silence, "No silences.")).await?)
        }
        Action::Silence { matchers, duration, comment } => {
            let matchers: BTreeMap<_, _> =
                matchers.iter().map(|matcher| matcher.split_once('=').unwrap_or(("alertname", matcher))).collect();
            let body = json!({ "matchers": matchers, "duration": duration, "comment": comment });
            args.show(to(Method::POST, "/silences")?.json(&body), silence).await?;
        }
        Action::Unsilence { id } => drop(args.client.send(to(Method::DELETE, &format!("/silences/{id}"))?).await?),
        Action::Test { webhook } => {
            let request = to(Method::POST, "/test")?.json(&json!({ "webhook": webhook }));
            let results = args.show(request, |all: &Vec<_>| each(all, test_result, "")).await?;
            if results.iter().any(|result| result.error.is_some()) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Action::Backtest(request) => drop(args.show(get("/backtest")?.query(request), backtest).await?),
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    async fn show<T: DeserializeOwned>(&self, request: RequestBuilder, lines: impl Fn(&T) -> Vec<String>) -> Result<T> {
        let text = self.client.send(request).await?.text().await?;
        let answer = serde_json::from_str(&text)?;
        for line in if self.json { vec![text] } else { lines(&answer) } {
            writeln!(std::io::stdout(), "{}", one_line(&line, usize::MAX))?;
        }
        Ok(answer)
    }
}

fn each<T>(all: &[T], lines: fn(&T) -> Vec<String>, none: &str) -> Vec<String> {
    if all.is_empty() { vec![none.to_owned()] } else { all.iter().flat_map(lines).collect() }
}

/// A state as the API words it.
fn word(state: impl Serialize) -> String {
    json!(state).as_str().map(str::to_owned).unwrap_or_default()
}

fn alert(alert: &Alert) -> Vec<String> {
    let time = to_the_second(alert.ended_at.unwrap_or(alert.started_at));
    let silenced = if alert.silenced { "  (silenced)" } else { "" };
    let heading =
        format!("{time}  {:10}  {:8}  {}{silenced}", word(alert.state), word(alert.severity), alert.heading());
    [heading].into_iter().chain(alert.lines().iter().map(|line| format!("    {line}"))).collect()
}

fn rule(rule: &RuleOverview) -> Vec<String> {
    let threshold = rule.threshold.map(|threshold| format!("> {threshold}")).unwrap_or_default();
    let line =
        format!("{:22}  {:7}  {:>5}  {threshold:7}  {}", rule.name, word(rule.state), rule.window, rule.description);
    [line].into_iter().chain(rule.error.iter().map(|error| format!("    {error}"))).collect()
}

fn silence(silence: &Silence) -> Vec<String> {
    let matchers: Vec<_> = silence.matchers.iter().map(|(label, glob)| format!("{label}={glob}")).collect();
    let until = to_the_second(silence.expires_at);
    vec![format!("{}  until {until}  {}  {}", silence.id, matchers.join(" "), silence.comment)]
}

fn test_result(result: &TestResult) -> Vec<String> {
    vec![format!("{}: {}", result.webhook, result.error.as_deref().unwrap_or("delivered"))]
}

fn deliveries(all: &Deliveries) -> Vec<String> {
    let because = |error: &Option<String>| error.as_ref().map(|error| format!("; {error}")).unwrap_or_default();
    let webhooks = (all.webhooks.iter())
        .map(|webhook| format!("{}: {} waiting{}", webhook.name, webhook.waiting, because(&webhook.problem)));
    let messages = all.deliveries.iter().map(|one| {
        let (time, state) = (to_the_second(one.created_at), word(one.state));
        format!("{time}  {state:9}  {}  {}{}", one.webhook, one.title, because(&one.error))
    });
    each(&webhooks.chain(messages).collect::<Vec<_>>(), |line| vec![line.clone()], "The config has no [[webhooks]].")
}

fn backtest(result: &Backtest) -> Vec<String> {
    let Backtest { rule, step, evaluations, alerts, .. } = result;
    let times = if alerts.len() == 1 { "once".to_owned() } else { format!("{} times", alerts.len()) };
    let (from, to) = (to_the_second(result.from), to_the_second(result.to));
    let heading = format!("{rule} would have fired {times} from {from} to {to} ({evaluations} steps of {step}).");
    let firings = alerts.iter().flat_map(|alert| {
        let end = alert.ended_at.map_or("the end".to_owned(), to_the_second);
        [
            format!("{} to {end}  {}", to_the_second(alert.started_at), alert.subject()),
            format!("    {}", alert.report.summary),
        ]
    });
    [heading].into_iter().chain(firings).collect()
}
