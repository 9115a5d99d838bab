//! The folder of local files, each of which lives for as long as something holds its [`LocalName`].

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalName(Arc<str>);

impl LocalName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

pub struct Directory {
    root: PathBuf,
    files: Mutex<Vec<(Weak<str>, PathBuf)>>,
}

impl Directory {
    pub fn open(root: PathBuf) -> Result<Self> {
        create_folder(&root).with_context(|| format!("cannot create {}", root.display()))?;
        Ok(Self { root, files: Mutex::default() })
    }

    /// Takes charge of the listed files. Any other is left over from work that was never committed, and is deleted.
    pub fn keep_only<'a>(&self, listed: impl Iterator<Item = &'a LocalName>) -> Result<()> {
        let listed: HashSet<_> = listed.map(|name| self.track(name)).collect();
        for entry in fs::read_dir(&self.root).with_context(|| format!("cannot list {}", self.root.display()))? {
            let path = entry?.path();
            if !listed.contains(&path) {
                remove(&path);
            }
        }
        Ok(())
    }

    pub fn create(&self, stem: &str, extension: &str) -> Result<(LocalName, File)> {
        let name = LocalName(format!("{stem}-{:016x}.{extension}", rand::random::<u64>()).into());
        let path = self.track(&name);
        Ok((name, File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?))
    }

    fn track(&self, name: &LocalName) -> PathBuf {
        let path = self.path(name);
        self.files.lock().push((Arc::downgrade(&name.0), path.clone()));
        path
    }

    pub fn path(&self, name: &LocalName) -> PathBuf {
        self.root.join(name.as_str())
    }

    /// Makes the names of new files durable.
    pub fn sync(&self) -> Result<()> {
        sync_folder(&self.root).with_context(|| format!("cannot sync {}", self.root.display()))
    }

    /// Deletes the files whose names nothing holds.
    pub fn sweep(&self) {
        let unused: Vec<_> = self.files.lock().extract_if(.., |(name, _)| name.strong_count() == 0).collect();
        unused.iter().for_each(|(_, path)| remove(path));
    }
}

/// A file that stays only takes space, and the next start tries again.
fn remove(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Creates a folder and its parents so that they outlast a power cut.
pub fn create_folder(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) if !path.is_dir() => {
            create_folder(parent)?;
            fs::create_dir(path)?;
            sync_folder(parent)
        }
        _ => Ok(()),
    }
}
