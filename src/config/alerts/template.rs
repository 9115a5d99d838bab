//! The Jinja templates of summaries and webhook bodies.

use std::time::Duration;

use minijinja::{AutoEscape, Environment, Value};
use serde::Deserialize;

/// A template whose syntax has been checked.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Template(String);

impl Template {
    pub fn render(&self, context: &serde_json::Value, escape: AutoEscape) -> Result<String, minijinja::Error> {
        let mut environment = Environment::new();
        environment.set_auto_escape_callback(move |_| escape.clone());
        environment.add_filter("percent", |share: f64| format!("{}%", (share * 1e3).round() / 10.0));
        environment.add_filter("dollars", |amount: f64| format!("${amount:.2}"));
        environment.add_filter("seconds", |seconds: f64| {
            spell_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
        });
        environment
            .add_filter("of", |count: i64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        environment.render_str(&self.0, to_value(context))
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let checked = Environment::new().template_from_str(&source).map(drop);
        checked.map(|()| Self(source)).map_err(|error| format!("bad template: {error}"))
    }
}

fn to_value(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => ().into(),
        Json::Bool(value) => (*value).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(to_value).collect(),
        Json::Object(fields) => Value::from_pairs(fields.iter().map(|(name, value)| (name, to_value(value)))),
    }
}

/// The two largest units, as in `1h 5m`.
pub fn spell_duration(duration: Duration) -> String {
    let whole = if duration.as_secs() > 0 { duration.as_secs() * 1000 } else { duration.subsec_millis().into() };
    let text = humantime::format_duration(Duration::from_millis(whole)).to_string();
    text.split(' ').take(2).collect::<Vec<_>>().join(" ")
}
