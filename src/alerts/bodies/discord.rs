//! A Discord webhook. Users' text is escaped, and no mention is allowed.
//!
//! The content takes 2,000 characters, an embed's title 256, and all embeds together 6,000.

use serde_json::{Value, json};

use super::wording::paragraph;
use crate::alerts::alert::Alert;
use crate::alerts::groups::Message;
use crate::alerts::text;
use crate::config::alerts::Severity;

pub fn body(message: &Message, site: &str) -> Value {
    let embed = |alert: &Alert| {
        json!({
            "title": fit(&alert.heading(), 200),
            "description": paragraph(&alert.lines(), 1000, fit),
            // Discord merges embeds that have the same URL.
            "url": format!("{site}{}#{}", alert.link, alert.fingerprint.0),
            "color": match (alert.is_firing(), alert.severity) {
                (false, _) => 0x2e_a0_43,
                (true, Severity::Critical) => 0xd1_24_2f,
                (true, Severity::Warning) => 0xe3_9b_00,
                (true, Severity::Info) => 0x09_69_da,
            },
        })
    };
    let lines: Vec<_> = [message.title()].into_iter().chain(message.the_rest()).collect();
    json!({
        "content": paragraph(&lines, 2000, fit),
        "embeds": message.in_full().map(embed).collect::<Value>(),
        "allowed_mentions": { "parse": [] },
    })
}

fn fit(text: &str, limit: usize) -> String {
    text::fit(text, limit, |character, line| {
        if r"\*_~`|<>#-[]:@".contains(character) {
            line.push('\\');
        }
        line.push(character);
    })
}
