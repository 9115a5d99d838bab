//! A Slack incoming webhook. Users' text goes only into `plain_text`, and markup holds only our own links.
//!
//! A header takes 150 characters and a section 3,000. Long block messages have failed near 13,000 in all.

use serde_json::{Value, json};

use super::wording::paragraph;
use crate::alerts::groups::Message;
use crate::alerts::{link, text};

pub fn body(message: &Message, site: &str) -> Value {
    let title = fit(&message.title(), 150);
    let mut blocks = vec![plain("header", &title)];
    for alert in message.in_full() {
        let heading = (message.alerts.len() > 1).then(|| alert.heading());
        let lines: Vec<_> = heading.into_iter().chain(alert.lines()).collect();
        blocks.push(plain("section", &paragraph(&lines, 1000, fit)));
        let example = alert.report.examples.first().map(|job| anchor(site, &link::to_job(job), "Example job"));
        blocks.push(links([anchor(site, &alert.link, "Open in queuelens")].into_iter().chain(example)));
    }
    if let Some(rest) = message.the_rest() {
        blocks.push(plain("section", &fit(&rest, 1000)));
        blocks.push(links([anchor(site, "/alerts", "All alerts")].into_iter()));
    }
    json!({ "text": title, "mrkdwn": false, "unfurl_links": false, "blocks": blocks })
}

fn plain(kind: &str, text: &str) -> Value {
    json!({ "type": kind, "text": { "type": "plain_text", "text": text, "emoji": false } })
}

fn anchor(site: &str, path: &str, label: &str) -> String {
    format!("<{}|{label}>", fit(&format!("{site}{path}"), 1000))
}

fn links(anchors: impl Iterator<Item = String>) -> Value {
    let text = anchors.collect::<Vec<_>>().join(" · ");
    json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": text, "verbatim": true }] })
}

fn fit(text: &str, limit: usize) -> String {
    text::fit(text, limit, |character, line| match character {
        '&' => line.push_str("&amp;"),
        '<' => line.push_str("&lt;"),
        '>' => line.push_str("&gt;"),
        other => line.push(other),
    })
}
