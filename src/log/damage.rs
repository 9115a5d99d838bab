//! Copies of what could not be read. The problem is reported, across restarts, until someone removes them.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;

use crate::health::Health;

const COMPONENT: &str = "log damage";

#[derive(Clone)]
pub struct Damage {
    dir: PathBuf,
    health: Health,
}

impl Damage {
    pub fn new(dir: PathBuf, health: Health) -> Self {
        Self { dir, health }
    }

    /// Keeps what is left of `positions`, which may be nothing.
    pub fn set_aside(&self, positions: Range<u64>, remains: &[u8]) -> io::Result<()> {
        std::fs::create_dir_all(&self.dir)?;
        let mut copy = File::create(self.dir.join(format!("bytes-{}-to-{}", positions.start, positions.end)))?;
        copy.write_all(remains)?;
        copy.sync_all()?;
        self.review();
        Ok(())
    }

    pub fn review(&self) {
        let copies = std::fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let copies: Vec<_> = copies.map(|copy| copy.path()).collect();
        let Some(first) = copies.iter().min() else { return self.health.clear(COMPONENT) };
        let problem = format!(
            "the log was damaged or missing in {} place(s), and spans in them may be lost; what was left is in {} and \
             beside it; remove those files to clear this",
            copies.len(),
            first.display()
        );
        self.health.report(COMPONENT, problem);
    }
}
