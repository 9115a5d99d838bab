use super::*;
use crate::alerts::evaluate::sql_of;
use crate::config::alerts::Source;

#[test]
fn every_built_in_rule_has_its_query_and_every_query_its_rule() {
    let config = Config::default();
    let rules: Vec<_> = config.alerts.rules.iter().filter(|rule| rule.source != Source::Problems).collect();
    assert!(rules.iter().all(|rule| sql_of(rule).is_some()));
    assert_eq!(rules.len(), crate::query::named::all().filter(|query| query.name.starts_with("alerts/")).count());
}

#[test]
fn a_mistake_is_named_and_shows_no_secret() {
    for (text, cause) in [
        ("[alerts]\ninterval = '0s'", "from 100ms to 1h"),
        ("[alerts.rules.FailureRate]\nthreshold = 0.5", "it has no `sql`, and is none of EmptyLlmResponse"),
        ("[alerts.rules.FailureRatio]\nsql = 'SELECT 1'", "give yours another name"),
        ("[alerts.rules.FailureRatio]\nwindow = '9999years'", "over a year"),
        ("[alerts.rules.FailureRatio]\nsummary = '{{ hits'", "bad template"),
        ("[queues.ai.alerts.FailureRate]\nenabled = false", "there is no rule FailureRate"),
        ("[queues.ai.alerts.FailureRatio]\nevery = '1m'", "belong in [alerts.rules]"),
        ("[[webhooks]]\nurl = 'hooks/secret-path'", "`url` is not valid"),
        ("[[webhooks]]\nurl = 'file:///secret-path'", "must start with http"),
        (&format!("{WEBHOOK}format = 'pagerduty'"), "needs a `routing_key`"),
        (&format!("{WEBHOOK}secret = 'secret-path'"), "must be whsec_"),
        (&format!("{WEBHOOK}headers = {{ a = \"secret-path\\n\" }}"), "holds a line break"),
        (&format!("{WEBHOOK}rules = ['Emty*']"), "matches no rule"),
        (&format!("{WEBHOOK}{WEBHOOK}"), "both called hook"),
    ] {
        let error = format!("{:#}", Config::parse(text).unwrap_err());
        assert!(error.contains(cause) && !error.contains("secret-path"), "{text}: {error}");
    }
}

#[test]
fn the_policy_stays_readable_when_a_queue_tunes_a_rule_of_the_user() {
    let config = Config::parse(&format!("{RULE}[queues.ai.alerts.Mine]\nthreshold = 1")).unwrap();
    assert!(Config::parse(config.policy_text()).unwrap().queues.get("ai").is_some());
}

#[test]
fn a_webhook_keeps_its_name_when_the_list_is_reordered() {
    let names = |first, second| {
        let text =
            format!("[[webhooks]]\nurl = 'http://127.0.0.1:{first}'\n[[webhooks]]\nurl = 'http://127.0.0.1:{second}'");
        Config::parse(&text).unwrap().webhooks.into_iter().map(|webhook| webhook.name)
    };
    assert!(names(1, 2).eq(names(2, 1).rev()));
}
