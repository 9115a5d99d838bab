//! Drives `saboteur.c`, which sits between the real binary and the system.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rand::Rng;

use crate::service::Service;

#[derive(Clone, Copy, Debug)]
pub enum Knob {
    FailSyncs,
    DiskFull,
    StallEngine,
    WallOffsetSeconds,
    /// Both clocks run so many times faster, plus one. Set it before the first start.
    ExtraSpeed,
    /// Kills before the nth write, sync, rename or removal, not counting appends to the log.
    KillCountdown,
}

/// For clocks that run fast.
pub const GENEROUS_TIMEOUTS: &str = "limits.request_time = '10h'\nquery.time_limit = '10h'\nalerts.interval = '1h'\n";

pub struct Saboteur {
    home: PathBuf,
    knobs: File,
}

impl Saboteur {
    /// Takes effect from the service's next start.
    pub fn attach(service: &mut Service) -> Self {
        let home = service.home.path().canonicalize().unwrap();
        let (source, library) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join(file!()).with_extension("c"), home.join("saboteur.so"));
        let built =
            Command::new("cc").args(["-shared", "-fPIC", "-w", "-o"]).arg(&library).arg(source).arg("-ldl").status();
        assert!(built.unwrap().success());
        let knobs = File::create(home.join("knobs")).unwrap();
        knobs.set_len(4096).unwrap();
        service.env.push(("LD_PRELOAD".into(), library.display().to_string()));
        service.env.push(("SABOTEUR_HOME".into(), home.display().to_string()));
        Self { home, knobs }
    }

    pub fn set(&self, knob: Knob, value: i64) {
        self.knobs.write_all_at(&value.to_ne_bytes(), knob as u64 * 8).unwrap();
    }

    /// Cuts each segment of a dead server's log somewhere in what was never synced. Says whether there was any.
    pub fn cut_power(&self, dice: &mut impl Rng) -> bool {
        let mut lost = false;
        for segment in
            std::fs::read_dir(self.home.join("data/log")).unwrap().flatten().filter(|file| file.path().is_file())
        {
            let note = self.home.join(format!("synced-{}", segment.file_name().display()));
            let (synced, length) = (note.metadata().map_or(0, |note| note.len()), segment.metadata().unwrap().len());
            if synced < length {
                let file = File::options().write(true).open(segment.path()).unwrap();
                file.set_len(dice.random_range(synced..length)).unwrap();
                lost = true;
            }
        }
        lost
    }
}
