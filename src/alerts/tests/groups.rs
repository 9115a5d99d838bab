use super::*;
use crate::alerts::ledger::Ledger;

fn bench() -> Bench {
    Bench::new(&format!("{RULE}{WEBHOOK}"))
}

fn silence(bench: &mut Bench, seconds: u64, new: Value) -> anyhow::Result<()> {
    bench.book.silences.add(serde_json::from_value(new)?, &bench.config.alerts.rules, at(seconds)).map(drop)
}

#[test]
fn an_outage_in_200_queues_is_one_message_and_so_is_its_end() {
    let queues: Vec<_> = (0..200).map(|number| format!("tenant-{number}")).collect();
    let mut bench = bench();
    assert_eq!(bench.titles(0, breaches(queues.iter().map(String::as_str))), ["[200 firing] Mine"]);
    assert!(bench.titles(10, breaches(queues.iter().map(String::as_str))).is_empty());
    assert_eq!(bench.titles(20, json!([])), ["[200 resolved] Mine"]);
}

#[test]
fn an_outage_that_spreads_is_gathered_after_three_messages() {
    let queues: Vec<_> = (0..10).map(|number| format!("tenant-{number}")).collect();
    let mut bench = bench();
    let mut sent = Vec::new();
    for step in 0..30 {
        let titles = bench.titles(step * 10, breaches(queues.iter().take(step as usize + 1).map(String::as_str)));
        sent.extend(titles.into_iter().map(|title| (step * 10, title)));
    }
    assert_eq!(sent.iter().map(|(seconds, _)| *seconds).collect::<Vec<_>>(), [0, 10, 20, 140]);
    assert_eq!(sent[3].1, "[10 firing] Mine");
    assert_eq!(bench.titles(1000, json!([])), ["[10 resolved] Mine"]);
}

#[test]
fn a_reminder_follows_the_repeat_interval_and_does_not_pile_up() {
    let mut bench = bench();
    bench.titles(0, breaches(["ai"]));
    assert!(bench.titles(4 * 3600 - 1, breaches(["ai"])).is_empty());
    bench.see(4 * 3600, breaches(["ai"]));
    assert_eq!(bench.titles(8 * 3600, breaches(["ai"])), ["[still firing] Mine: queue ai"]);
}

#[test]
fn each_webhook_gets_what_its_route_takes() {
    let routes = [
        ("queue", "queues = ['tenant-*']"),
        ("rule", "rules = ['Empty*']"),
        ("severity", "severities = ['critical']"),
        ("apart", "group_by = ['queue']"),
    ];
    let webhooks = routes.map(|(name, route)| format!("{}{route}\n", WEBHOOK.replace("'hook'", &format!("'{name}'"))));
    let mut bench = Bench::new(&format!("{RULE}[queues.ai.alerts.Mine]\nseverity = 'critical'\n{}", webhooks.concat()));
    bench.see(0, breaches(["ai", "tenant-1"]));
    let mut sent: Vec<_> =
        bench.mail().iter().map(|(webhook, message)| format!("{webhook} {}", message.title())).collect();
    sent.sort();
    let expected = ["apart ai", "apart tenant-1", "queue tenant-1", "severity ai"];
    assert_eq!(sent, expected.map(|pair| pair.replace(' ', " [firing] Mine: queue ")));
}

#[test]
fn a_silenced_alert_is_recorded_and_told_when_the_silence_expires() {
    let mut bench = bench();
    silence(&mut bench, 0, json!({ "matchers": { "queue": "a*" }, "duration": "1h" })).unwrap();
    assert_eq!(bench.titles(0, breaches(["ai", "audit", "bulk"])), ["[firing] Mine: queue bulk"]);
    assert_eq!(bench.book.history.values().filter(|event| event.silenced).count(), 2);
    assert_eq!(bench.titles(3599, breaches(["ai"])), ["[resolved] Mine: queue bulk"]);
    assert_eq!(bench.titles(3600, breaches(["ai"])), ["[firing] Mine: queue ai"]);
}

#[test]
fn a_silence_stops_reminders_but_not_the_end_of_what_was_told() {
    let mut bench = bench();
    bench.titles(0, breaches(["ai"]));
    silence(&mut bench, 1, json!({ "matchers": { "alertname": "Mine" }, "duration": "1day" })).unwrap();
    assert!(bench.titles(5 * 3600, breaches(["ai"])).is_empty());
    assert_eq!(bench.titles(6 * 3600, json!([])), ["[resolved] Mine: queue ai"]);
}

#[test]
fn a_silence_needs_a_known_rule_and_an_end() {
    for (matchers, duration, error) in [
        (json!({}), "1h", "needs a matcher"),
        (json!({ "alertname": "Mien" }), "1h", "there is no rule Mien"),
        (json!({ "queue": "ai" }), "100000years", "at most 90 days"),
    ] {
        let refused = silence(&mut bench(), 0, json!({ "matchers": matchers, "duration": duration }));
        assert!(refused.unwrap_err().to_string().contains(error));
    }
}

#[test]
fn a_book_read_back_has_its_messages_and_tells_nothing_twice() {
    let dir = tempfile::tempdir().unwrap();
    let (mut ledger, _) = Ledger::open(dir.path(), None).unwrap();
    let mut bench = bench();
    bench.see(0, breaches(["ai"]));
    ledger.save(&bench.book).unwrap();
    bench.book.outbox.delivered(1, Duration::ZERO, at(1));
    bench.see(10, breaches(["ai", "bulk"]));
    ledger.save(&bench.book).unwrap();
    let id = bench.book.outbox.waiting[&2].id.clone();
    drop(ledger);

    bench.book = Ledger::open(dir.path(), None).unwrap().1;
    assert_eq!(bench.book.outbox.due("hook", at(20)).unwrap().1.id, id);
    assert_eq!(bench.titles(20, breaches(["ai", "bulk"])), ["[2 firing] Mine"]);
    assert_eq!(bench.titles(30, json!([])), ["[2 resolved] Mine"]);
    assert_eq!(bench.book.history_table().num_rows(), 4);
}
