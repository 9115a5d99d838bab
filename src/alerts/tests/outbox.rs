use super::*;
use crate::alerts::DeliveryState;
use crate::alerts::outbox::{Failure, Outbox};

/// A firing and a resolution for each of `hook` (1 and 3) and `other` (2 and 4).
fn outbox() -> Outbox {
    let mut bench = Bench::new(&format!("{RULE}{WEBHOOK}{}", WEBHOOK.replace("'hook'", "'other'")));
    bench.see(0, breaches(["ai"]));
    bench.see(0, json!([]));
    bench.book.outbox
}

fn failure(is_refusal: bool, retry_after: Option<u64>) -> Failure {
    Failure { error: "it failed".to_owned(), is_refusal, retry_after: retry_after.map(Duration::from_secs) }
}

fn next_try(outbox: &Outbox) -> Time {
    outbox.deliveries()[0].next_try_at.unwrap()
}

#[test]
fn retries_back_off_to_five_minutes_with_jitter() {
    let mut outbox = outbox();
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
        outbox.failed(1, failure(false, None), 1.0, at(0));
        assert_eq!(next_try(&outbox), at(seconds));
    }
    outbox.failed(1, failure(false, None), 0.0, at(0));
    assert_eq!(next_try(&outbox), at(150));
}

#[test]
fn retry_after_is_obeyed_up_to_an_hour() {
    let mut outbox = outbox();
    outbox.failed(1, failure(false, Some(90)), 0.0, at(0));
    assert!(outbox.due("hook", at(89)).is_none() && outbox.due("hook", at(90)).is_some());
    outbox.failed(1, failure(false, Some(u64::MAX)), 0.0, at(0));
    assert_eq!(next_try(&outbox), at(3600));
}

#[test]
fn a_failing_webhook_keeps_its_order_holds_no_other_up_and_becomes_a_problem() {
    let mut outbox = outbox();
    outbox.failed(1, failure(false, None), 1.0, at(0));
    assert_eq!(outbox.due("other", at(0)).unwrap().0, 2);
    assert_eq!(outbox.due("hook", at(1)).unwrap().0, 1);
    assert_eq!([299, 300].map(|seconds| outbox.problems(at(seconds)).count()), [0, 1]);
    outbox.delivered(1, Duration::ZERO, at(301));
    assert_eq!((outbox.due("hook", at(301)).unwrap().0, outbox.problems(at(301)).count()), (3, 0));
}

#[test]
fn a_message_that_is_refused_five_times_makes_way_and_its_loss_is_a_problem() {
    let mut outbox = outbox();
    (0..5).for_each(|_| outbox.failed(1, failure(true, None), 0.0, at(0)));
    assert_eq!(outbox.due("hook", at(60)).unwrap().0, 3);
    assert_eq!(outbox.deliveries().last().unwrap().state, DeliveryState::Dropped);
    assert_eq!(
        outbox.problems(at(60)).collect::<Vec<_>>(),
        [("hook", "A message was given up: it failed.".to_owned())]
    );
}

#[test]
fn a_clock_that_is_set_back_holds_no_message_up() {
    let mut outbox = outbox();
    outbox.delivered(1, Duration::from_secs(1), at(3600));
    assert!(outbox.due("hook", at(3600)).is_none() && outbox.due("hook", at(0)).is_some());
}

#[test]
fn only_messages_that_were_tried_expire() {
    let mut outbox = outbox();
    outbox.failed(1, failure(false, None), 0.0, at(0));
    outbox.expire(|_| true, at(73 * 3600));
    assert_eq!(outbox.waiting.keys().collect::<Vec<_>>(), [&2, &4]);
}
