//! The join's rules, each on the few spans that show it.

mod calls;
mod frameworks;
mod laravel;
mod lifetime;
mod order;
pub mod spans;

use spans::{START, Span, request};

use crate::rig::{Rig, assert_same_rows};

/// The tables after these spans, which must be the same when each comes alone and in reverse.
fn joined_under(config: &str, spans: &[Span]) -> Rig {
    let (mut together, mut reversed) = (Rig::new(config, START), Rig::new(config, START));
    together.send(request(spans.to_vec()));
    spans.iter().rev().for_each(|span| reversed.send(request([span.clone()])));
    assert_same_rows(&reversed.facts(), &together.facts(), "in reverse");
    together
}

fn joined(spans: &[Span]) -> Rig {
    joined_under("", spans)
}
