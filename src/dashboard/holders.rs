//! Which job classes held a queue's workers while its jobs waited.
//!
//! Each moment that a job waits is shared equally among the runs under way, so the shares add up to all the waiting.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use serde::Serialize;

use super::runs::{Run, by_worker};

#[derive(Debug, PartialEq, Serialize)]
pub struct Holder<'a> {
    pub queue: Option<&'a str>,
    pub job_name: Option<&'a str>,
    /// The waiting that was done behind this class.
    pub caused_ms: f64,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Blame<'a> {
    /// The worst first.
    pub holders: Vec<Holder<'a>>,
    /// The waiting during which no run is known: the workers were asleep or down, or have not reported yet.
    pub unattended_ms: f64,
    /// The most runs at once.
    pub peak_workers: usize,
}

/// In the order in which they are taken when they coincide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ends(usize),
    StopsWaiting,
    Starts(usize),
    FallsDue,
}

pub fn blame<'a>(queue: &str, runs: &[Run<'a>], during: Range<f64>) -> Blame<'a> {
    let serial = serial_workers(runs);
    let mut events = Vec::new();
    let mut add = |from: f64, to: f64, opens, closes| {
        let (from, to) = (from.max(during.start), to.min(during.end));
        if from < to {
            events.extend([(from, opens), (to, closes)]);
        }
    };
    for (index, run) in runs.iter().enumerate() {
        let is_own = run.queue == Some(queue);
        if is_own {
            add(run.due_ms(), run.start_ms, Event::FallsDue, Event::StopsWaiting);
        }
        if is_own || run.worker.is_some_and(|worker| serial.contains(worker)) {
            add(run.start_ms, run.end_ms(), Event::Starts(index), Event::Ends(index));
        }
    }
    events.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let mut blame = Blame::default();
    // What a run that had been under way all along would have caused so far.
    let mut per_run_ms = 0.0;
    let mut caused = vec![0.0; runs.len()];
    let (mut waiting, mut running, mut before) = (0_usize, 0_usize, during.start);
    for (now, event) in events {
        let waited = waiting as f64 * (now - before);
        match running {
            0 => blame.unattended_ms += waited,
            _ => per_run_ms += waited / running as f64,
        }
        before = now;
        match event {
            Event::FallsDue => waiting += 1,
            Event::StopsWaiting => waiting -= 1,
            Event::Starts(run) => (caused[run], running) = (per_run_ms, running + 1),
            Event::Ends(run) => (caused[run], running) = (per_run_ms - caused[run], running - 1),
        }
        blame.peak_workers = blame.peak_workers.max(running);
    }

    let mut classes = BTreeMap::new();
    for (run, caused_ms) in runs.iter().zip(caused).filter(|(_, caused_ms)| *caused_ms > 0.0) {
        *classes.entry((run.queue, run.job_name)).or_insert(0.0) += caused_ms;
    }
    blame.holders.extend(classes.into_iter().map(|((queue, job_name), caused_ms)| Holder {
        queue,
        job_name,
        caused_ms,
    }));
    blame.holders.sort_by(|a, b| b.caused_ms.total_cmp(&a.caused_ms));
    blame
}

/// The workers that run one job at a time. Only their work for another queue keeps them from this one: a Node process
/// serves each queue from slots of its own. A few overlaps are allowed, as some ends are estimates.
fn serial_workers<'a>(runs: &[Run<'a>]) -> HashSet<&'a str> {
    let overlaps = |runs: &[&Run]| runs.windows(2).filter(|pair| pair[1].start_ms + 1.0 < pair[0].end_ms()).count();
    by_worker(runs).into_iter().filter(|(_, runs)| overlaps(runs) * 50 < runs.len()).map(|(worker, _)| worker).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run<'a>(queue: &'a str, name: &'a str, worker: &'a str, [due, start, end]: [f64; 3]) -> Run<'a> {
        Run {
            queue: Some(queue),
            job_name: Some(name),
            worker: Some(worker),
            start_ms: start,
            exec_ms: Some(end - start),
            wait_ms: Some(start - due),
            ..Run::default()
        }
    }

    fn shares<'a>(blame: &Blame<'a>) -> Vec<(&'a str, f64)> {
        blame.holders.iter().map(|holder| (holder.job_name.unwrap(), holder.caused_ms)).collect()
    }

    #[test]
    fn waiting_is_shared_among_the_runs_under_way_in_any_queue() {
        let runs = [
            run("bulk", "Export", "a", [0.0, 0.0, 100.0]),
            run("high", "Render", "b", [0.0, 0.0, 60.0]),
            run("high", "Mail", "a", [20.0, 110.0, 120.0]),
        ];
        let blame = blame("high", &runs, 0.0..200.0);
        assert_eq!(shares(&blame), [("Export", 60.0), ("Render", 20.0)]);
        assert_eq!((blame.unattended_ms, blame.peak_workers), (10.0, 2));
    }

    #[test]
    fn only_waiting_within_the_range_counts() {
        let runs = [run("q", "Slow", "a", [0.0, 0.0, 100.0]), run("q", "Quick", "a", [0.0, 100.0, 101.0])];
        assert_eq!(shares(&blame("q", &runs, 30.0..50.0)), [("Slow", 20.0)]);
    }

    #[test]
    fn a_process_that_serves_queues_side_by_side_is_not_held_by_the_other_queue() {
        let runs = [
            run("bulk", "Export", "node", [0.0, 0.0, 100.0]),
            run("high", "Render", "node", [0.0, 10.0, 60.0]),
            run("high", "Mail", "node", [20.0, 60.0, 70.0]),
        ];
        assert_eq!(shares(&blame("high", &runs, 0.0..200.0)), [("Render", 40.0)]);
    }
}
