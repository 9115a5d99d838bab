//! The files that a command line names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub enum Input {
    Stdin,
    Named(PathBuf),
    /// In a folder that was named.
    Found(PathBuf),
}

impl Input {
    /// None for a pipe.
    pub fn size(&self) -> Option<u64> {
        let (Self::Named(path) | Self::Found(path)) = self else { return None };
        path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len())
    }

    pub(super) fn open(&self) -> std::io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Stdin => Box::new(std::io::stdin()),
            Self::Named(path) | Self::Found(path) => Box::new(File::open(path)?),
        })
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::Named(path) | Self::Found(path) => path.display().fmt(f),
        }
    }
}

/// `-` is standard input. A folder gives its files at any depth, in order of name, without hidden ones.
pub fn inputs(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            inputs.push(Input::Stdin);
        } else if path.metadata().with_context(|| unreadable(path))?.is_dir() {
            search(path, &mut inputs)?;
        } else {
            inputs.push(Input::Named(path.clone()));
        }
    }
    Ok(inputs)
}

fn search(folder: &Path, inputs: &mut Vec<Input>) -> Result<()> {
    let listing = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = listing.with_context(|| unreadable(folder))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type()?.is_dir() {
            search(&entry.path(), inputs)?;
        } else if entry.path().is_file() {
            inputs.push(Input::Found(entry.path()));
        }
    }
    Ok(())
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
