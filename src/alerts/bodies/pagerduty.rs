//! A PagerDuty Events API v2 event. A group is one incident, which resolves with its last alert.

use serde_json::{Value, json};

use crate::alerts::alert::{Alert, Fingerprint};
use crate::alerts::groups::Message;
use crate::alerts::text::one_line;
use crate::config::Secret;

/// Far below the 512 KB that an event may take.
const DETAILED_ALERTS: usize = 50;

pub fn event(message: &Message, routing_key: &Secret, site: &str) -> Value {
    let dedup_key = format!("queuelens-{}", Fingerprint::of("", &message.group).0);
    let mut event = json!({ "routing_key": routing_key.expose(), "dedup_key": dedup_key, "event_action": "resolve" });
    let Some(latest) = message.firing().next() else { return event };

    let detail = |alert: &Alert| {
        let report: Vec<_> = alert.lines().iter().take(5).map(|line| one_line(line, 1000)).collect();
        json!({ "alert": alert.heading(), "report": report, "link": format!("{site}{}", alert.link) })
    };
    event["event_action"] = "trigger".into();
    event["client"] = "queuelens".into();
    event["client_url"] = format!("{site}/alerts").into();
    event["links"] = json!([{ "href": format!("{site}{}", latest.link), "text": "Open in queuelens" }]);
    event["payload"] = json!({
        "summary": one_line(&format!("{}. {}", message.title(), latest.story()), 1024),
        "source": site,
        "severity": message.firing().map(|alert| alert.severity).max(),
        "timestamp": message.created_at,
        "class": latest.rule,
        "custom_details": {
            "firing": message.firing().count(),
            "alerts": message.firing().take(DETAILED_ALERTS).map(detail).collect::<Value>(),
        },
    });
    event
}
