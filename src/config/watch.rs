//! Reloads the config when its file changes, and on SIGHUP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::{Config, LiveConfig, Origin};
use crate::health::Health;

/// Reading the file also follows a swapped symlink, which is how Kubernetes updates a mounted config.
const POLL: Duration = Duration::from_millis(500);
const COMPONENT: &str = "config";

impl Origin {
    /// Loads the config, and keeps it current for as long as anyone holds it. Needs a Tokio runtime.
    pub fn watch(self, health: Health) -> Result<LiveConfig> {
        let (mut reloader, live) = Reloader::new(self, health)?;
        let mut hangups = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while !reloader.in_force.is_closed() {
                tokio::select! {
                    Some(()) = hangups.recv() => reloader.reload(reloader.read()),
                    () = tokio::time::sleep(POLL) => reloader.poll(),
                }
            }
        });
        Ok(live)
    }
}

/// The file's text, or why it cannot be read.
type Reading = Result<String, String>;

struct Reloader {
    origin: Origin,
    health: Health,
    in_force: watch::Sender<Arc<Config>>,
    at_start: Arc<Config>,
    last_tried: Reading,
    last_polled: Reading,
}

impl Reloader {
    fn new(origin: Origin, health: Health) -> Result<(Self, LiveConfig)> {
        let text = origin.read()?;
        let at_start = Arc::new(origin.parse(&text)?);
        let (in_force, live) = watch::channel(at_start.clone());
        Ok((Self { origin, health, in_force, at_start, last_tried: Ok(text.clone()), last_polled: Ok(text) }, live))
    }

    fn read(&self) -> Reading {
        self.origin.read().map_err(|error| format!("{error:#}"))
    }

    /// A file that is being written can be valid and yet incomplete, so a change counts once it has stood still.
    fn poll(&mut self) {
        let reading = self.read();
        let stood_still = std::mem::replace(&mut self.last_polled, reading.clone()) == reading;
        if stood_still && reading != self.last_tried {
            self.reload(reading);
        }
    }

    fn reload(&mut self, reading: Reading) {
        self.last_tried = reading.clone();
        match reading.map_err(anyhow::Error::msg).and_then(|text| self.origin.parse(&text)) {
            Ok(config) => {
                self.health.clear(COMPONENT);
                tracing::info!("reloaded the config");
                for key in config.needs_restart_since(&self.at_start) {
                    tracing::warn!("the change to `{key}` takes effect only after a restart");
                }
                self.in_force.send_replace(Arc::new(config));
            }
            Err(error) => self.health.report(COMPONENT, format!("{error:#} (the previous config stays in force)")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_valid_file_comes_into_force() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let health = Health::default();
        std::fs::write(&file, "sampling.other = 0.1").unwrap();
        let (mut reloader, live) = Reloader::new(Origin::new(Some(file.path())), health.clone()).unwrap();
        let mut rate_after = |text: &str, polls| {
            std::fs::write(&file, text).unwrap();
            (0..polls).for_each(|_| reloader.poll());
            live.borrow().sampling.other.0
        };

        assert_eq!(rate_after("", 1), 0.1, "a file caught while it is written");
        assert_eq!(rate_after("sampling.other = 0.2", 2), 0.2);
        assert_eq!(rate_after("\nsampling.other = 3", 2), 0.2);
        assert!(health.problems()[COMPONENT].contains("line 2"));
        assert_eq!(rate_after("sampling.other = 0.3", 2), 0.3);
        assert!(health.problems().is_empty());
    }
}
