//! `queuelens alerts`.

use super::sink::Sink;
use super::webhooks::{QUICK, send_empty_reply};
use crate::service::{Service, eventually};

fn run(service: &Service, args: &[&str]) -> Result<String, String> {
    let output = service.cli(&[&["alerts"], args].concat());
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

#[test]
fn a_silence_outlives_a_restart_and_holds_a_message_back_until_it_is_lifted() {
    let sink = Sink::start();
    let mut service = Service::start(&format!("{QUICK}{}", sink.section("hook")));
    assert_eq!(run(&service, &[]).unwrap(), "No alert is firing.\n");
    assert!(run(&service, &["silence", "EmptyResponse"]).unwrap_err().contains("there is no rule EmptyResponse"));
    let silence = run(&service, &["silence", "EmptyLlmResponse", "queue=a*", "--for", "2h"]).unwrap();
    service.restart();
    assert_eq!(run(&service, &["silences"]).unwrap(), silence);

    send_empty_reply(&service, 1, "ai\u{1b}[2J");
    let list = eventually(|| run(&service, &["list"]).ok().filter(|list| list.contains("(silenced)")));
    assert!(list.contains("example jobs: job-1") && !list.contains('\u{1b}'), "{list}");
    assert_eq!(run(&service, &["deliveries"]).unwrap(), "hook: 0 waiting\n");

    let id = silence.split(' ').next().unwrap();
    run(&service, &["unsilence", id]).unwrap();
    sink.accepted("EmptyLlmResponse", "firing");
    assert!(run(&service, &["unsilence", id]).unwrap_err().contains("there is no silence"));
    assert_eq!(run(&service, &["history", "--queue", "other", "--json"]).unwrap(), "[]\n");
}

#[test]
fn a_test_message_says_how_each_webhook_answered() {
    let (good, bad) = (Sink::start(), Sink::start());
    bad.answer(403, &[]);
    let service = Service::start(&[good.section("good"), bad.section("bad")].concat());
    assert_eq!(run(&service, &["test"]).unwrap_err(), "good: delivered\nbad: it answered 403 Forbidden\n");
    good.accepted("QueuelensTest", "resolved");
    assert!(run(&service, &["test", "other"]).unwrap_err().contains("the webhooks are good, bad"));
}

#[test]
fn a_backtest_tries_other_settings_and_new_sql() {
    let service = Service::start("");
    send_empty_reply(&service, 1, "ai");
    let backtest = |args: &[&str]| run(&service, &[&["backtest", "--last", "10m", "--step", "5m"], args].concat());
    assert!(backtest(&["EmptyLlmResponse"]).unwrap().contains("would have fired once"));
    assert!(backtest(&["EmptyLlmResponse", "--threshold", "1"]).unwrap().contains("would have fired 0 times"));
    let sql = "SELECT queue FROM attempts WHERE observed_at > $from AND observed_at <= $to";
    assert!(backtest(&["New", "--sql", sql]).unwrap().contains("to the end  queue ai"));
    assert!(backtest(&["LlmSpendOverBudget"]).unwrap_err().contains("has no threshold yet"));
    let too_long = run(&service, &["backtest", "FailureRatio", "--last", "300days"]);
    assert!(too_long.unwrap_err().contains("more than 2500 evaluations"));
}
