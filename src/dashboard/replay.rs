//! How long the same jobs would have waited for another number of workers, served first come, first served.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use serde::Serialize;

use super::runs::{Run, by_worker};

/// With fewer than this many, one outage could pass for the usual time between two jobs.
const MIN_PICKUPS: usize = 20;

struct Arrival {
    due_ms: f64,
    exec_ms: f64,
    /// The wait that it is held to. With None it takes a worker's time, but is not judged.
    promise_ms: Option<f64>,
}

#[derive(Default)]
struct Mean {
    value: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, sample: f64) {
        self.count += 1.0;
        self.value += (sample - self.value) / self.count;
    }
}

/// What one number of workers would have done for the jobs that are judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub workers: usize,
    pub late: usize,
    pub wait_p95_ms: f64,
    pub wait_max_ms: f64,
}

pub struct Replay {
    /// In order of `due_ms`.
    arrivals: Vec<Arrival>,
    /// How long a free worker takes to start a job that is waiting.
    pub pickup_ms: f64,
}

impl Replay {
    /// A run of unknown length takes its class's mean. `max_wait_ms` takes the place of each run's promise.
    pub fn new(queue: &str, runs: &[Run], max_wait_ms: Option<f64>) -> Self {
        let own = || runs.iter().filter(|run| run.queue == Some(queue));
        let mut classes: HashMap<_, Mean> = HashMap::default();
        let mut overall = Mean::default();
        for (class, exec_ms) in own().filter_map(|run| Some((run.job_name, run.exec_ms?))) {
            classes.entry(class).or_default().add(exec_ms);
            overall.add(exec_ms);
        }
        let arrivals = own().map(|run| Arrival {
            due_ms: run.due_ms(),
            exec_ms: run.exec_ms.unwrap_or_else(|| classes.get(&run.job_name).unwrap_or(&overall).value),
            promise_ms: max_wait_ms.or(run.promise_ms).filter(|_| run.pending || run.wait_ms.is_some()),
        });
        let mut arrivals: Vec<_> = arrivals.collect();
        arrivals.sort_by(|a, b| a.due_ms.total_cmp(&b.due_ms));
        Self { arrivals, pickup_ms: usual_pickup(runs) }
    }

    pub fn judged(&self) -> usize {
        self.arrivals.iter().filter(|arrival| arrival.promise_ms.is_some()).count()
    }

    /// The fewest workers with which at most `allowed` jobs are late. None if no number would do.
    pub fn workers_needed(&self, allowed: usize) -> Option<usize> {
        // One more worker never makes a job wait longer, so the counts can be bisected.
        let suffices = |workers| self.waits(workers).filter(|(wait, promise)| wait > promise).count() <= allowed;
        let mut enough = 1;
        while !suffices(enough) {
            if enough >= self.arrivals.len() {
                return None;
            }
            enough *= 2;
        }
        let doubtful: Vec<_> = (enough / 2 + 1..enough).collect();
        Some(enough / 2 + 1 + doubtful.partition_point(|&workers| !suffices(workers)))
    }

    /// None when no job is judged.
    pub fn forecast(&self, workers: usize) -> Option<Forecast> {
        let mut late = 0;
        let waits = self.waits(workers).inspect(|(wait, promise)| late += usize::from(wait > promise));
        let mut waits: Vec<f64> = waits.map(|(wait, _)| wait).collect();
        let wait_max_ms = waits.iter().copied().reduce(f64::max)?;
        let rank = (waits.len() * 95).div_ceil(100) - 1;
        let wait_p95_ms = *waits.select_nth_unstable_by(rank, f64::total_cmp).1;
        Some(Forecast { workers, late, wait_p95_ms, wait_max_ms })
    }

    /// Each judged job's wait and promise.
    fn waits(&self, workers: usize) -> impl Iterator<Item = (f64, f64)> {
        let micros = |millis: f64| (millis * 1e3).round() as i64;
        let mut free_at = BinaryHeap::from(vec![Reverse(i64::MIN); workers]);
        self.arrivals.iter().filter_map(move |arrival| {
            let mut first_free = free_at.peek_mut()?;
            let due = micros(arrival.due_ms);
            let start = due.max(first_free.0).saturating_add(micros(self.pickup_ms));
            first_free.0 = start.saturating_add(micros(arrival.exec_ms));
            Some((start.saturating_sub(due) as f64 / 1e3, arrival.promise_ms?))
        })
    }
}

/// The median time from a worker's ending one job to its starting another that was already waiting. It goes on
/// exporting spans and fetching the job, and with short jobs it is a good part of the worker's day.
fn usual_pickup(runs: &[Run]) -> f64 {
    let workers = by_worker(runs);
    let pairs = workers.values().flat_map(|runs| runs.windows(2));
    let handovers = pairs.filter(|pair| pair[0].exec_ms.is_some() && pair[1].wait_exact);
    let mut pickups: Vec<f64> = handovers
        .filter(|pair| (pair[1].due_ms()..=pair[1].start_ms).contains(&pair[0].end_ms()))
        .map(|pair| pair[1].start_ms - pair[0].end_ms())
        .collect();
    let middle = pickups.len() / 2;
    if pickups.len() < MIN_PICKUPS { 0.0 } else { *pickups.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::simulator::{Effect, Scenario, Simulator};

    /// The replay of what the simulator's workers made of a surge, and the longest wait that they really left.
    fn simulate(seed: u64, queue: &str, workers: usize, promise_ms: f64) -> (Replay, f64) {
        let scenario = Scenario::flawless(seed, Duration::from_secs(300))
            .only(&[queue])
            .with_queue(queue, |queue| queue.workers = Some(workers))
            .with_incident(Duration::from_secs(60)..Duration::from_secs(120), queue, Effect::Surge(3.0));
        let (_, jobs) = Simulator::new(scenario.clone()).run();
        let attempts: Vec<_> =
            jobs.iter().flat_map(|job| &job.attempts).map(|run| (run, run.pid.to_string())).collect();
        let runs = attempts.iter().map(|(attempt, pid)| Run {
            queue: Some(queue),
            job_name: None,
            worker: Some(pid),
            start_ms: attempt.started_at.millis_since(scenario.start),
            exec_ms: Some(attempt.ended_at.millis_since(attempt.started_at)),
            wait_ms: Some(attempt.wait_ms),
            wait_exact: true,
            promise_ms: Some(promise_ms),
            pending: false,
        });
        let longest = attempts.iter().map(|(attempt, _)| attempt.wait_ms).fold(0.0, f64::max);
        (Replay::new(queue, &runs.collect::<Vec<_>>(), None), longest)
    }

    #[test]
    fn the_workers_needed_keep_the_promise_in_the_simulator_and_one_fewer_do_not() {
        for (seed, queue, understaffed, promise_ms) in
            [(1, "default", 3, 10_000.0), (2, "default", 2, 30_000.0), (3, "ai", 8, 20_000.0), (4, "high", 1, 5_000.0)]
        {
            let longest = |workers| simulate(seed, queue, workers, promise_ms).1;
            let (replay, _) = simulate(seed, queue, understaffed, promise_ms);
            let needed = replay.workers_needed(0).unwrap();
            assert!(needed > understaffed, "{queue}: {needed}");
            assert!(longest(needed) <= promise_ms, "{queue}: {needed} workers left {} ms", longest(needed));

            let (forecast, real) = (replay.forecast(needed - 1).unwrap().wait_max_ms, longest(needed - 1));
            assert!(real > promise_ms, "{queue}: {} workers would have done", needed - 1);
            assert!((forecast - real).abs() < 0.05 * real, "{queue}: forecast {forecast} ms, simulated {real} ms");
        }
    }

    fn run(start_ms: f64, wait_ms: Option<f64>, exec_ms: f64) -> Run<'static> {
        let (queue, worker) = (Some("q"), Some("w"));
        Run { queue, worker, start_ms, wait_ms, exec_ms: Some(exec_ms), wait_exact: true, ..Run::default() }
    }

    #[test]
    fn a_burst_is_worked_off_in_rounds() {
        let replay = Replay::new("q", &[run(0.0, Some(0.0), 1000.0); 20], Some(2000.0));
        assert_eq!((replay.workers_needed(0), replay.workers_needed(2)), (Some(7), Some(6)));
        assert_eq!(replay.forecast(2), Some(Forecast { workers: 2, late: 14, wait_p95_ms: 9e3, wait_max_ms: 9e3 }));
    }

    #[test]
    fn a_retry_whose_wait_is_unknown_takes_a_worker_but_is_not_judged() {
        let retry = run(0.0, None, 60_000.0);
        assert_eq!(Replay::new("q", &[run(1.0, Some(0.0), 1.0), retry], Some(10.0)).workers_needed(0), Some(2));
        assert_eq!(Replay::new("q", &[retry], Some(10.0)).forecast(1), None);
    }

    #[test]
    fn a_backlog_that_has_yet_to_run_needs_workers_too() {
        let mut runs = vec![Run { queue: Some("q"), pending: true, ..Run::default() }; 4];
        runs.extend([run(0.0, Some(0.0), 500.0), run(0.0, Some(0.0), 1500.0)]);
        let forecast = Replay::new("q", &runs, Some(10.0)).forecast(1).unwrap();
        assert_eq!((forecast.late, forecast.wait_max_ms), (5, 4500.0));
    }

    #[test]
    fn no_number_of_workers_keeps_a_promise_that_is_shorter_than_a_pickup() {
        let runs: Vec<_> = (0..30).map(|n| f64::from(n) * 100.0).map(|start| run(start, Some(start), 60.0)).collect();
        let replay = Replay::new("q", &runs, Some(30.0));
        assert_eq!((replay.pickup_ms, replay.workers_needed(0)), (40.0, None));
    }
}
