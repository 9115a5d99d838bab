//! The engine with the alerts watching it, on a virtual clock.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::Arc;
use std::time::Duration;

use queuelens::alerts::{Alert, Alerts, Backtest, BacktestRequest, Ending};
use queuelens::config::Config;
use queuelens::query::Queries;
use queuelens::simulator::{Request, Scenario, Simulator};
use queuelens::time::Timestamp;
use tokio::runtime::Runtime;

use crate::rig::Rig;

pub const fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

pub struct Watch {
    pub rig: Rig,
    config: Config,
    start: Timestamp,
    requests: Peekable<Box<dyn Iterator<Item = Request>>>,
    alerts: Option<Alerts>,
    runtime: Runtime,
}

impl Watch {
    /// The rules are evaluated once for each `alerts.interval`.
    pub fn new(config: &str, scenario: Scenario) -> Self {
        let start = scenario.start;
        let requests: Box<dyn Iterator<Item = Request>> = Box::new(Simulator::new(scenario).requests());
        let mut rig = Rig::new(config, start);
        rig.checkpoint_every = minutes(30);
        let (config, runtime) = (Config::parse(config).unwrap(), Runtime::new().unwrap());
        let mut watch = Self { rig, config, start, requests: requests.peekable(), alerts: None, runtime };
        watch.open();
        watch
    }

    fn open(&mut self) {
        let queries = Queries::over(self.rig.engine().store(), self.config.clone()).unwrap();
        let (_, config) = tokio::sync::watch::channel(Arc::new(self.config.clone()));
        let (folder, health, web) = (self.rig.folder.path(), self.rig.health.clone(), ([127, 0, 0, 1], 4380).into());
        self.alerts = Some(Alerts::open(folder, config, queries, health, web, self.rig.now).unwrap());
    }

    fn alerts(&self) -> &Alerts {
        self.alerts.as_ref().unwrap()
    }

    /// Runs until `elapsed` after the scenario's start.
    pub fn run_until(&mut self, elapsed: Duration) {
        while self.rig.now < self.start + elapsed {
            let next = self.rig.now + self.config.alerts.interval.0;
            while let Some(request) = self.requests.next_if(|request| request.at <= next) {
                self.rig.send_at(request.at, request.body);
            }
            self.rig.wait(next.since(self.rig.now));
            self.evaluate();
        }
    }

    /// No rule's query may fail.
    pub fn evaluate(&mut self) {
        self.rig.engine().publish().unwrap();
        self.rig.engine().store().maintain(self.rig.now).unwrap();
        self.runtime.block_on(self.alerts().evaluate(self.rig.now));
        let rules = self.runtime.block_on(self.alerts().rules());
        let errors: Vec<_> = rules.iter().filter_map(|rule| Some((&rule.name, rule.error.as_ref()?))).collect();
        assert!(errors.is_empty(), "{errors:#?}");
    }

    /// The spans that are sent meanwhile are lost.
    pub fn crash(&mut self, downtime: Duration) {
        self.alerts = None;
        self.rig.crash(downtime);
        while self.requests.next_if(|request| request.at <= self.rig.now).is_some() {}
        self.open();
    }

    /// The firings and resolutions, oldest first.
    pub fn history(&self) -> Vec<Alert> {
        self.runtime.block_on(self.alerts().history(usize::MAX, |_| true)).into_iter().rev().collect()
    }

    pub fn backtest(&self, request: BacktestRequest) -> Backtest {
        self.runtime.block_on(self.alerts().backtest(request, self.rig.now)).unwrap()
    }

    /// Each of `expected`, a queue (or "") and a rule, fired once and recovered once, and nothing else happened.
    #[track_caller]
    pub fn assert_fired_and_recovered<'a>(&self, expected: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let history = self.history();
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for event in &history {
            found.entry((event.queue().unwrap_or_default(), event.rule.as_str())).or_default().push(event.ending);
        }
        let expected: BTreeMap<_, _> =
            expected.into_iter().map(|key| (key, vec![None, Some(Ending::Recovered)])).collect();
        let log: String = history.iter().map(|event| self.line(event)).collect();
        print!("{log}");
        let keys = found.keys().chain(expected.keys());
        let wrong: Vec<_> = keys.filter(|key| found.get(*key) != expected.get(*key)).collect();
        assert!(wrong.is_empty(), "wrong: {wrong:?}");
    }

    pub fn minute_of(&self, event: &Alert) -> u64 {
        Timestamp::from(event.since).since(self.start).as_secs() / 60
    }

    fn line(&self, event: &Alert) -> String {
        format!("minute {}: {} {}. {}\n", self.minute_of(event), event.status(), event.heading(), event.lines()[0])
    }
}
