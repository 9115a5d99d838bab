use super::*;
use crate::alerts::bodies::render;

const SITE: &str = "http://127.0.0.1:4380";
const HOSTILE: &str = "<!channel> @everyone *bold* [x](http://127.0.0.1/x) \"q\" & \n";

fn empty_replies(queue: &str, job_name: &str) -> Value {
    json!({
        "application": "default", "environment": "production", "queue": queue, "job_name": job_name, "model": "m",
        "hits": 3, "passed": 2, "examples": ["ab:job-1"],
    })
}

/// The bodies of the firing and of the resolution.
fn bodies(webhook_keys: &str, rows: Value) -> [Value; 2] {
    let mut bench = Bench::of_builtin("EmptyLlmResponse", &format!("{WEBHOOK}{webhook_keys}"));
    [(0, rows), (400, json!([]))].map(|(seconds, rows)| {
        bench.see(seconds, rows);
        let (_, message) = bench.mail().remove(0);
        serde_json::from_str(&render(&message, &bench.config.webhooks[0], SITE, at(seconds)).unwrap()).unwrap()
    })
}

/// Three hundred queues whose names are long and full of markup.
fn outage() -> Value {
    let long = HOSTILE.repeat(100);
    let classes =
        |number| ["a", "b", "c"].map(|class| empty_replies(&format!("{number}{long}"), &format!("{class}{long}")));
    (0..300).flat_map(classes).collect()
}

fn length(text: &Value) -> usize {
    text.as_str().unwrap().encode_utf16().count()
}

#[test]
fn the_default_body_is_alertmanagers() {
    let [firing, resolved] = bodies("", json!([empty_replies("ai/eu west", "Summarize")]));
    assert_eq!((&firing["version"], &firing["status"]), (&json!("4"), &json!("firing")));
    assert_eq!(firing["groupKey"], r#"{}:{alertname="EmptyLlmResponse"}"#);
    assert_eq!(firing["commonLabels"]["queue"], "ai/eu west");
    let alert = &firing["alerts"][0];
    assert_eq!(
        (&alert["startsAt"], &alert["endsAt"]),
        (&json!("2027-01-15T08:00:00Z"), &json!("0001-01-01T00:00:00Z"))
    );
    assert_eq!(
        alert["annotations"]["description"],
        "3 attempts got an empty LLM reply in the last 5m, and 2 of those jobs passed as successes.\n\
         top job name: Summarize (3)\ntop model: m (3)\nexample jobs: job-1"
    );
    assert_eq!(
        alert["generatorURL"],
        "http://127.0.0.1:4380/jobs?queue=ai%2Feu+west&empty=true&application=default&environment=production\
         &from=2027-01-15T07%3A50%3A00Z&to=2027-01-15T08%3A05%3A00Z"
    );
    assert_eq!(
        (&resolved["status"], &resolved["alerts"][0]["endsAt"]),
        (&json!("resolved"), &json!("2027-01-15T08:06:40Z"))
    );
    assert_eq!(resolved["alerts"][0]["fingerprint"], alert["fingerprint"]);
}

#[test]
fn slack_gets_users_text_as_plain_text_within_its_limits() {
    for body in bodies("format = 'slack'", outage()) {
        let (text, blocks) = (body.to_string(), body["blocks"].as_array().unwrap());
        assert!(blocks.len() <= 50 && text.len() < 13_000 && text.contains("And 295 more"));
        assert!(!text.contains("<!channel>") && text.contains("&lt;!channel&gt;"));
        for block in blocks {
            match block["type"].as_str().unwrap() {
                "context" => assert!(!block.to_string().contains("everyone")),
                kind => {
                    assert_eq!(block["text"]["type"], "plain_text");
                    assert!(length(&block["text"]["text"]) <= if kind == "header" { 150 } else { 3000 });
                }
            }
        }
    }
}

#[test]
fn discord_gets_no_mention_and_no_markup_within_its_limits() {
    for body in bodies("format = 'discord'", outage()) {
        assert_eq!(body["allowed_mentions"], json!({ "parse": [] }));
        let embeds = body["embeds"].as_array().unwrap();
        assert!(length(&body["content"]) <= 2000 && embeds.len() <= 10);
        assert!(embeds.iter().all(|embed| length(&embed["title"]) <= 256));
        assert!(
            embeds.iter().map(|embed| length(&embed["title"]) + length(&embed["description"])).sum::<usize>() <= 6000
        );
        assert!(body["content"].as_str().unwrap().contains(r"\<!channel\> \@everyone \*bold\* \[x\](http\://"));
    }
}

#[test]
fn pagerduty_gets_one_incident_within_its_limits() {
    let [trigger, resolve] = bodies("format = 'pagerduty'\nrouting_key = 'key'", outage());
    assert_eq!((&trigger["event_action"], &trigger["payload"]["severity"]), (&json!("trigger"), &json!("warning")));
    assert!(length(&trigger["payload"]["summary"]) <= 1024 && trigger.to_string().len() < 512_000);
    assert_eq!(resolve, json!({ "routing_key": "key", "dedup_key": trigger["dedup_key"], "event_action": "resolve" }));
}

#[test]
fn a_template_cannot_be_broken_out_of() {
    let template = r#"template = '{"queue": {{ alerts[0].labels.queue }}, "text": {{ "! " ~ status }}}'"#;
    let [firing, _] = bodies(template, json!([empty_replies(HOSTILE, "Summarize")]));
    assert_eq!(firing, json!({ "queue": HOSTILE, "text": "! firing" }));
}
