//! Links to the dashboard.

use std::time::Duration;

use url::form_urlencoded::{Serializer, byte_serialize};

use super::alert::{Example, Labels, Time, to_the_second};
use crate::config::alerts::Rule;

/// Pages select by the spans' own times, which lie before their arrival, or after it by a wrong clock.
const MARGIN: Duration = Duration::from_mins(5);
const LONGEST_LINK: usize = 600;

/// The path of the page that shows what an alert is about.
pub fn to_evidence(rule: &Rule, labels: &Labels, from: Time, to: Time) -> String {
    let page = labels.get("queue").map(|queue| {
        let mut query = Serializer::new(String::new());
        let path = match &rule.job_filter {
            Some((name, value)) => {
                query.append_pair("queue", queue).append_pair(name, value);
                "/jobs".to_owned()
            }
            None => format!("/queues/{}", byte_serialize(queue.as_bytes()).collect::<String>().replace('+', "%20")),
        };
        query.extend_pairs(["application", "environment"].iter().filter_map(|name| labels.get_key_value(*name)));
        query.append_pair("from", &to_the_second(from - MARGIN)).append_pair("to", &to_the_second(to + MARGIN));
        format!("{path}?{}", query.finish())
    });
    page.filter(|page| page.len() <= LONGEST_LINK).unwrap_or_else(|| "/alerts".to_owned())
}

pub fn to_job(job: &Example) -> String {
    format!("/jobs/{}", job.job_key)
}
