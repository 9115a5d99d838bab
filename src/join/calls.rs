//! From the spans that saw calls to the calls themselves: each once, however many instrumentations reported it.

use foldhash::HashMap;

use super::evidence::{Arrival, Below, Item};
use crate::config::prices::PricesConfig;
use crate::dialects::llm::Call;
use crate::ids::SpanId;
use crate::time::Timestamp;

/// How many calls back a sibling is looked for.
const SIBLING_REACH: usize = 64;

pub struct RealCall<'a> {
    pub call: Call,
    pub arrival: &'a Arrival,
    pub observed_at: Timestamp,
    pub cost: Option<f64>,
}

/// The calls among `under`, by start. `reply` is what the application set on the attempt's own span.
pub fn real_calls<'a>(
    under: impl Iterator<Item = &'a Below>,
    reply: Option<(&'a Call, &'a Arrival)>,
    prices: &PricesConfig,
) -> Vec<RealCall<'a>> {
    let mut sightings: Vec<_> = under
        .filter_map(|below| {
            if let Item::Call(call, wrappers) = &below.item {
                Some((&**call, &wrappers[..], &below.arrival))
            } else {
                None
            }
        })
        .collect();
    sightings.sort_by_key(|(call, ..)| (call.start, call.span));
    // For each wrapper, the last call under it and whether any of them has its own count.
    let mut wrapped: HashMap<SpanId, (usize, bool)> = HashMap::default();
    wrapped.extend(sightings.iter().flat_map(|(_, wrappers, _)| wrappers.iter().map(|wrapper| (*wrapper, (0, false)))));
    let (mut wrappers, innermost): (Vec<_>, Vec<_>) =
        sightings.into_iter().partition(|(call, ..)| wrapped.contains_key(&call.span.span));

    let mut calls: Vec<RealCall<'a>> = Vec::new();
    for (call, above, arrival) in innermost {
        let sibling =
            calls.iter().enumerate().rev().take(SIBLING_REACH).find(|(_, other)| same_call(&other.call, call));
        let place = match sibling.map(|(place, _)| place) {
            Some(place) => {
                // One instrumentation counts a token too many on streams.
                let fewer = calls[place].call.usage.output.into_iter().chain(call.usage.output).min();
                calls[place].learn(call, arrival, true);
                calls[place].call.usage.output = fewer;
                place
            }
            None => {
                calls.push(RealCall::new(call, arrival));
                calls.len() - 1
            }
        };
        for wrapper in above {
            wrapped
                .entry(*wrapper)
                .and_modify(|(last, counted)| (*last, *counted) = (place, *counted || call.usage.is_known()));
        }
    }
    wrappers.sort_by_key(|(_, above, _)| std::cmp::Reverse(above.len()));
    for (call, above, arrival) in wrappers {
        let (last, counted) = wrapped[&call.span.span];
        if let Some(inner) = calls.get_mut(last) {
            inner.learn(call, arrival, !counted || same_reply(&inner.call, call));
        }
        for wrapper in above {
            wrapped.entry(*wrapper).and_modify(|(_, counted)| *counted |= call.usage.is_known());
        }
    }
    if let Some((reply, arrival)) = reply {
        let answered = calls.iter().rposition(|call| call.call.replied());
        match answered.or(calls.len().checked_sub(1)) {
            Some(last) => calls[last].learn(reply, arrival, true),
            None => calls.push(RealCall::new(reply, arrival)),
        }
    }
    calls.iter_mut().for_each(|call| call.cost = cost(&call.call, prices));
    calls
}

impl<'a> RealCall<'a> {
    fn new(call: &Call, arrival: &'a Arrival) -> Self {
        Self { call: call.clone(), arrival, observed_at: arrival.at, cost: None }
    }

    /// Fills in what only another span of the same call knows.
    fn learn(&mut self, other: &Call, arrival: &Arrival, its_usage: bool) {
        let call = &mut self.call;
        self.observed_at = self.observed_at.max(arrival.at);
        if !call.usage.is_known()
            && call
                .error
                .as_ref()
                .is_none_or(|ours| other.error.as_ref().is_some_and(|theirs| theirs.cause < ours.cause))
        {
            call.error = other.error.clone().or(call.error.take());
        }
        if its_usage {
            call.usage = call.usage.or(other.usage);
        }
        for (ours, theirs) in [
            (&mut call.provider, &other.provider),
            (&mut call.model, &other.model),
            (&mut call.finish_reason, &other.finish_reason),
            (&mut call.idempotency_key, &other.idempotency_key),
            (&mut call.response_id, &other.response_id),
        ] {
            if ours.is_none() {
                ours.clone_from(theirs);
            }
        }
        call.embeddings |= other.embeddings;
        call.content = call.content.max(other.content);
        call.declared_empty = call.declared_empty.or(other.declared_empty);
    }

    pub fn output_tokens(&self) -> Option<u32> {
        self.call.usage.output.or(self.call.embeddings.then_some(0))
    }
}

fn same_reply(a: &Call, b: &Call) -> bool {
    a.usage.input.is_some() && a.usage.input == b.usage.input
}

/// Two instrumentations side by side: one reply's id, or without ids nearly the same time under the same parent.
fn same_call(a: &Call, b: &Call) -> bool {
    if a.scope == b.scope {
        return false;
    }
    if let (Some(a), Some(b)) = (&a.response_id, &b.response_id) {
        return a == b;
    }
    let (Some(a_start), Some(b_start)) = (a.start, b.start) else { return false };
    let shared = a.end.min(b.end).millis_since(a_start.max(b_start));
    let shorter = a.end.millis_since(a_start).min(b.end.millis_since(b_start));
    let models_agree =
        a.model.as_ref().zip(b.model.as_ref()).is_none_or(|(a, b)| a.starts_with(&**b) || b.starts_with(&**a));
    let counts_agree = a.usage.input.zip(b.usage.input).is_none_or(|(a, b)| a == b);
    a.parent == b.parent && models_agree && counts_agree && shared >= shorter * 0.9
}

fn cost(call: &Call, prices: &PricesConfig) -> Option<f64> {
    let price = prices.get(call.model.as_deref()?)?;
    let input = call.usage.input.filter(|input| price.up_to_tokens.is_none_or(|most| *input <= most))?;
    let output = call.usage.output.or(call.embeddings.then_some(0))?;
    let (read, written) = (call.usage.cached.unwrap_or(0), call.usage.cache_write.unwrap_or(0));
    // An input count below the cached one cannot include it.
    let fresh = input.checked_sub(read.saturating_add(written)).unwrap_or(input);
    let parts = [
        (fresh, price.input),
        (read, price.cached.unwrap_or(price.input)),
        (written, price.cache_write.unwrap_or(price.input)),
        (output, price.output),
    ];
    Some(parts.into_iter().map(|(tokens, price)| f64::from(tokens) * price.0).sum::<f64>() / 1e6)
}

/// Sums over replies, each unknown if one of its parts is.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub empty: Option<bool>,
    pub input: Option<i64>,
    pub output: Option<i64>,
    pub cost: Option<f64>,
}

impl Totals {
    pub fn of<'a>(calls: impl Iterator<Item = &'a RealCall<'a>>) -> Self {
        let each = calls.filter(|call| call.call.replied()).map(|call| Self {
            empty: call.call.is_empty(),
            input: call.call.usage.input.map(i64::from),
            output: call.output_tokens().map(i64::from),
            cost: call.cost,
        });
        let sum = each.reduce(|a, b| Self {
            empty: if [a.empty, b.empty].contains(&Some(true)) { Some(true) } else { a.empty.and(b.empty) },
            input: a.input.zip(b.input).map(|(a, b)| a + b),
            output: a.output.zip(b.output).map(|(a, b)| a + b),
            cost: a.cost.zip(b.cost).map(|(a, b)| a + b),
        });
        sum.unwrap_or_default()
    }
}
