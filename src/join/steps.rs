//! Which attempts a job had, and how each ended: those that reported themselves, and those that the evidence proves.

use std::time::Duration;

use smallvec::SmallVec;

use super::ancestry::requeue;
use super::evidence::{Arrival, Below, Evidence, Item, Named, Ran};
use crate::dialects::Error;
use crate::dialects::signal::{Due, Hint, Next, Note, Quirk, Run};
use crate::ids::SpanRef;
use crate::tables::Outcome;
use crate::time::Timestamp;

/// A wild attempt number makes no more rows than this.
const MOST_INFERRED: u32 = 100;
/// A released job's span ends this soon after its requeue. One that ends later was left open.
const LEAK_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Step<'a> {
    /// None when its own span never arrived.
    pub ran: Option<&'a Ran>,
    pub span: Option<SpanRef>,
    /// Its end, or the best estimate of that.
    pub time: Timestamp,
    pub ended: Option<Timestamp>,
    pub outcome: Outcome,
    pub next: Next,
    pub error: Option<&'a Error>,
    /// Its span stayed open after it ended.
    pub left_open: bool,
    /// How its worker's spans came, where any did.
    pub arrival: Option<&'a Arrival>,
    pub observed_at: Timestamp,
    /// It took a number from the framework's count of attempts.
    numbered: bool,
}

pub type Steps<'a> = SmallVec<[Step<'a>; 1]>;

impl<'a> Step<'a> {
    pub fn run(&self) -> Option<&'a Named<Run>> {
        self.ran.map(|ran| &ran.span)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.run().map(|run| run.start)
    }

    fn lost(time: Timestamp, observed_at: Timestamp) -> Self {
        Self {
            ran: None,
            span: None,
            time,
            ended: None,
            outcome: Outcome::Lost,
            next: Next::Retry(Due::Unknown),
            error: None,
            left_open: false,
            arrival: None,
            observed_at,
            numbered: false,
        }
    }

    fn reported(ran: &'a Ran, under: &'a [Below]) -> Self {
        let run = &ran.span;
        let mut step = Self {
            ran: Some(ran),
            span: Some(run.span),
            ended: Some(run.end),
            outcome: run.outcome,
            next: run.next,
            error: run.error.as_deref(),
            arrival: Some(&run.arrival),
            ..Self::lost(run.end, under.iter().map(|below| below.arrival.at).fold(run.arrival.at, Ord::max))
        };
        for below in under {
            match &below.item {
                Item::Note(Note::Next(next)) if step.next == Next::Unknown => step.next = *next,
                Item::Note(Note::Failed(error, next)) => {
                    (step.outcome, step.error) = (Outcome::Failed, Some(&**error));
                    step.next = if *next == Next::Unknown { step.next } else { *next };
                }
                _ => {}
            }
        }
        if let Some(requeued) = requeue(under).filter(|_| run.quirk == Quirk::EndsSilently) {
            step.next = Next::Retry(Due::Unknown);
            step.left_open = run.outcome == Outcome::Failed || run.end > requeued + LEAK_AFTER;
            step.outcome = if step.left_open { Outcome::Failed } else { Outcome::Released };
            if step.left_open {
                (step.time, step.ended) = (requeued, Some(requeued));
            }
        }
        step
    }

    /// An attempt known by the notes under its missing span.
    fn noted(under: &'a [Below], last_run: Option<&Run>, vanished_at: Option<Timestamp>) -> Option<Self> {
        let endings = under.iter().filter_map(|below| match &below.item {
            Item::Note(Note::Requeued { at, .. }) => Some((*at, true, below)),
            Item::Note(Note::Deleted { at, .. }) => Some((*at, false, below)),
            _ => None,
        });
        let (ended, requeued, note) = endings.min_by_key(|(at, ..)| *at)?;
        let followed = last_run.is_some_and(|run| run.start > ended - LEAK_AFTER);
        // A deleted job's span is usually just behind, in the next request. But a job that ran again is no longer failed.
        let retried_by_hand = last_run.is_some_and(|run| run.outcome == Outcome::Failed && run.next == Next::GivenUp);
        if !(requeued || followed || retried_by_hand || vanished_at.is_some()) {
            return None;
        }
        let observed_at = under.iter().map(|below| below.arrival.at).chain(vanished_at.filter(|_| !requeued)).max()?;
        Some(Self {
            span: Some(note.anchor),
            ended: Some(ended),
            // A release on purpose sends its span. Only an exception does not, but the span may yet come.
            outcome: if requeued && followed { Outcome::Failed } else { Outcome::Lost },
            next: if requeued { Next::Retry(Due::Unknown) } else { Next::GivenUp },
            left_open: requeued,
            arrival: Some(&note.arrival),
            numbered: true,
            ..Self::lost(ended, observed_at)
        })
    }
}

/// In order of start.
pub fn steps(evidence: &Evidence) -> Steps<'_> {
    let runs = &evidence.runs;
    let carries = |outer: &Run, inner: &Run| {
        matches!(inner.quirk, Quirk::CarriedBy(_)) && outer.quirk == Quirk::None && inner.start <= outer.end
    };
    let own = runs
        .iter()
        .enumerate()
        .filter(|(place, ran)| runs.get(place + 1).is_none_or(|next| !carries(&ran.span, &next.span)));
    let mut steps: Steps<'_> = own.map(|(_, ran)| Step::reported(ran, evidence.under(ran.span.span))).collect();

    let reported = steps.len();
    for under in evidence.below.chunk_by(|a, b| a.anchor == b.anchor) {
        if runs.iter().all(|ran| ran.span.span != under[0].anchor) {
            steps.extend(Step::noted(under, runs.last().map(|ran| &ran.span.what), evidence.vanished_at));
        }
    }
    for (hint, observed_at) in &evidence.hints {
        // A worker that only missed its heartbeat reports the attempt itself.
        if let Hint::Stalled(at) = *hint
            && !runs.iter().any(|ran| (ran.span.start..ran.span.end).contains(&at))
        {
            steps.push(Step::lost(at, *observed_at));
        }
    }
    if steps.len() > reported {
        steps.sort_by_key(|step| (step.started().unwrap_or(step.time), step.span));
    }
    fill_gaps(evidence, &mut steps);
    steps
}

/// Adds the attempts that a higher number or a redelivery proves.
fn fill_gaps<'a>(evidence: &'a Evidence, steps: &mut Steps<'a>) {
    let backoff = evidence.hints.iter().find_map(|(hint, _)| match hint {
        Hint::Pushed { backoff, .. } if !backoff.is_empty() => Some(backoff),
        _ => None,
    });
    let (mut count, mut place) = (0u32, 0);
    while let Some(step) = steps.get(place) {
        let previous = place.checked_sub(1).map(|previous| &steps[previous]);
        let mut missing = 0;
        if let Some(run) = step.run() {
            if let Some(counter) = run.counter {
                // A manual retry counts from 1 again.
                let restarted = counter <= count && previous.is_some_and(|previous| previous.next == Next::GivenUp);
                missing = counter.saturating_sub(if restarted { 0 } else { count }).saturating_sub(1);
                count = counter;
            }
            let first_delivery_known =
                previous.and_then(Step::run).is_some_and(|previous| previous.counter == run.counter);
            missing += u32::from(run.redelivered && !first_delivery_known);
            if evidence.continues && place == 0 {
                missing = 0;
            }
            let lost = Step::lost(run.start, run.arrival.at);
            steps.insert_many(place, std::iter::repeat_n(lost, missing.min(MOST_INFERRED) as usize));
        } else {
            count = count.saturating_add(step.numbered.into());
        }
        place += missing.min(MOST_INFERRED) as usize;
        // Only an exception leaves a span open, and it is followed by the job's own backoff.
        if let Some(backoff) = backoff.filter(|_| steps[place].left_open) {
            steps[place].next = Next::Retry(Due::After(backoff[(count.max(1) as usize - 1).min(backoff.len() - 1)]));
        }
        place += 1;
    }
}
