//! A message as each kind of receiver wants it.

mod alertmanager;
mod discord;
mod pagerduty;
mod slack;
mod wording;

use anyhow::{Context, anyhow};
use minijinja::AutoEscape;

use super::alert::Time;
use super::groups::Message;
use crate::config::alerts::{Format, Template, WebhookConfig};

/// `site` is the dashboard's URL without a closing slash.
pub fn render(message: &Message, webhook: &WebhookConfig, site: &str, now: Time) -> anyhow::Result<String> {
    let json = match &webhook.format {
        Format::Alertmanager => alertmanager::notification(message, &webhook.name, site),
        Format::AlertmanagerApi => alertmanager::push(message, site, now),
        Format::Slack => slack::body(message, site),
        Format::Discord => discord::body(message, site),
        Format::PagerDuty { routing_key } => pagerduty::event(message, routing_key, site),
        Format::Template { template, content_type } => {
            let mut context = alertmanager::notification(message, &webhook.name, site);
            context["title"] = message.title().into();
            return from_template(template, &context, content_type);
        }
    };
    Ok(json.to_string())
}

fn from_template(template: &Template, context: &serde_json::Value, content_type: &str) -> anyhow::Result<String> {
    let is_json = content_type.contains("json");
    let is_markup = content_type.contains("html") || content_type.contains("xml");
    let escape = match (is_json, is_markup) {
        (true, _) => AutoEscape::Json,
        (_, true) => AutoEscape::Html,
        _ => AutoEscape::None,
    };
    let body = template.render(context, escape).map_err(|error| anyhow!("the template failed: {error}"))?;
    if is_json {
        serde_json::from_str::<serde::de::IgnoredAny>(&body)
            .context("the template gave no valid JSON (values bring their own quotes)")?;
    }
    Ok(body)
}
