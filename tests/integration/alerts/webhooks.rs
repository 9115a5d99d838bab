//! From spans to webhooks, through the real binary.

use std::net::TcpListener;

use queuelens::alerts::Time;
use serde_json::{Value, json};

use super::sink::{SECRET_PATH, Sink};
use crate::join::spans::{consumer, message, request};
use crate::service::{Service, eventually};

pub const QUICK: &str = "[alerts]\ninterval = '500ms'\n";
const EMPTY: &str = "EmptyLlmResponse";
const TIMEOUTS: &str = "TimeoutFailureRatio";

/// A job that passes as a success with an empty reply.
pub fn send_empty_reply(service: &Service, span_id: u64, queue: &str) {
    let job = consumer(span_id, 0.0, 1.0, message(&format!("job-{span_id}"), queue));
    service.export(request([job.with(json!({ "llm.response.is_empty": true }))]));
}

fn get(service: &Service, path: &str) -> Value {
    service.get(&format!("/api/alerts{path}")).json().unwrap()
}

/// Waits until a rule has been evaluated on all that was sent.
fn await_evaluation(service: &Service, rule: &str) {
    let now = chrono::Utc::now();
    eventually(|| {
        let rules = get(service, "/rules");
        let rule = rules.as_array()?.iter().find(|each| each["name"] == rule)?;
        (rule["evaluated_at"].as_str()?.parse::<Time>().unwrap() > now).then_some(())
    });
}

fn await_empty_outbox(service: &Service) {
    eventually(|| (get(service, "/deliveries")["webhooks"][0]["waiting"] == 0).then_some(()));
}

#[test]
fn recordings_fire_and_resolve_both_alerts_of_the_contract() {
    let sink = Sink::start();
    let config = format!("{QUICK}[[webhooks]]\nurl = '{}'\n[queues.ai]\nsample = 0.0\n", sink.url);
    let service = Service::start(&config);

    // Each recording has two jobs on `ai` that end in a timeout, and the rule takes three.
    service.replay("laravel/with-listeners");
    assert_eq!(sink.accepted(EMPTY, "firing").body["alerts"][0]["labels"]["queue"], "ai");
    await_evaluation(&service, TIMEOUTS);
    let active = get(&service, "");
    let active = |rule| active.as_array().unwrap().iter().find(|alert| alert["rule"] == rule);
    assert_eq!(active(TIMEOUTS), None);
    let report = &active(EMPTY).unwrap()["report"];
    assert_eq!(
        report["summary"],
        "5 attempts got an empty LLM reply in the last 5m, and 2 of those jobs passed as successes."
    );
    assert!(report["top"]["model"][0]["name"].is_string());
    let example = report["examples"][0]["job_id"].as_str().unwrap();
    assert_eq!(service.count(&format!("SELECT count(*) FROM jobs WHERE llm_empty AND job_id = '{example}'")), 1);

    service.replay("laravel/horizon-listeners");
    let firing = sink.accepted(TIMEOUTS, "firing").body;
    assert_eq!((&firing["version"], &firing["commonLabels"]["queue"]), (&json!("4"), &json!("ai")));
    assert!(
        firing["alerts"][0]["generatorURL"].as_str().unwrap().starts_with(&format!("{}/jobs?queue=ai", service.web))
    );
    await_evaluation(&service, TIMEOUTS);

    let short = |rule| format!("[alerts.rules.{rule}]\nwindow = '1ms'\nhold = '0s'\n");
    service.write_config(&[config, short(EMPTY), short(TIMEOUTS)].concat());
    assert_eq!(
        sink.accepted(TIMEOUTS, "resolved").body["alerts"][0]["annotations"]["summary"],
        "4 of the 6 jobs that failed in the last 1h (66.7%) ended in a timeout: 2 job timeouts and 2 call timeouts, \
         with 0 unknown causes."
    );
    sink.accepted(EMPTY, "resolved");
    for rule in [EMPTY, TIMEOUTS] {
        assert_eq!(sink.about(rule).len(), 2);
        let history = service.sql(&format!("SELECT status, queue FROM alerts WHERE rule = '{rule}' ORDER BY time"));
        assert_eq!(history, ["firing", "resolved"].map(|status| json!({ "status": status, "queue": "ai" })));
    }
}

#[test]
fn a_kill_neither_loses_nor_refires_an_alert() {
    let sink = Sink::start();
    sink.answer(503, &[("retry-after", "3000")]);
    let mut service = Service::start(&format!("{QUICK}{}", sink.section("hook")));
    send_empty_reply(&service, 1, "ai");
    let next_try: Time =
        eventually(|| get(&service, "/deliveries")["deliveries"][0]["next_try_at"].as_str()?.parse().ok());
    assert!((next_try - chrono::Utc::now()).num_seconds() > 2000);

    service.kill();
    sink.answer(200, &[]);
    service.restart();
    sink.accepted(EMPTY, "firing");
    await_empty_outbox(&service);
    service.restart();
    await_evaluation(&service, EMPTY);
    await_empty_outbox(&service);

    let messages = sink.about(EMPTY);
    assert_eq!(messages.iter().map(|message| message.answered).collect::<Vec<_>>(), [503, 200]);
    assert_eq!(messages[0].id, messages[1].id);
    assert_eq!(service.count("SELECT count(*) FROM alerts"), 1);
}

#[test]
fn receivers_that_hang_or_redirect_hold_no_other_up_and_their_urls_stay_secret() {
    let (live, redirecting, elsewhere) = (Sink::start(), Sink::start(), Sink::start());
    redirecting.answer(307, &[("location", &elsewhere.url)]);
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging_url = format!("http://{}{SECRET_PATH}", hanging.local_addr().unwrap());
    let sections =
        [format!("[[webhooks]]\nurl = '{hanging_url}'\n"), redirecting.section("moved"), live.section("live")];
    let service = Service::start(&format!("{QUICK}{}", sections.concat()));
    send_empty_reply(&service, 1, "ai");

    live.accepted(EMPTY, "firing");
    let problem = |index: usize| get(&service, "/deliveries")["webhooks"][index]["problem"].as_str().map(str::to_owned);
    assert_eq!(problem(0), None, "the first try is still under way");
    assert!(eventually(|| problem(1)).contains("redirects are not followed"));
    assert!(elsewhere.about(EMPTY).is_empty());
    drop(hanging);
    assert!(eventually(|| problem(0)).starts_with("it cannot be reached"));

    let stored = String::from_utf8_lossy(&std::fs::read(service.data_dir().join("alerts.redb")).unwrap()).into_owned();
    let metrics = service.get("/metrics").text().unwrap();
    for text in [get(&service, "/deliveries").to_string(), service.log(), metrics, stored] {
        assert!(!text.contains(SECRET_PATH));
    }
}

#[test]
fn a_users_rule_gives_an_alert_for_each_row_and_a_broken_query_resolves_none() {
    let sink = Sink::start();
    let config = |table: &str| {
        let sql = format!("SELECT job_id, count(*) AS value FROM {table} WHERE observed_at > $from GROUP BY job_id");
        let own = "[alerts.rules.QueuelensUnhealthy]\nfor = '0s'\n";
        format!("{QUICK}{own}[alerts.rules.Mine]\nsql = '{sql}'\nhold = '0s'\n{}", sink.section("hook"))
    };
    let service = Service::start(&config("attempts"));
    send_empty_reply(&service, 1, "ai");
    let labels = &sink.accepted("Mine", "firing").body["alerts"][0]["labels"];
    assert_eq!(*labels, json!({ "alertname": "Mine", "job_id": "job-1", "severity": "warning" }));

    service.write_config(&config("atempts"));
    assert_eq!(sink.accepted("QueuelensUnhealthy", "firing").body["commonLabels"]["component"], "rule Mine");
    let rules = get(&service, "/rules");
    let rule = rules.as_array().unwrap().last().unwrap();
    assert_eq!((&rule["state"], &rule["firing"]), (&json!("error"), &json!(1)));
    assert!(rule["error"].as_str().unwrap().contains("atempts"));
    assert_eq!(sink.about("Mine").len(), 1);
}
