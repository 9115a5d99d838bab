//! Sets damaged files aside in `damaged/`, and keeps them named until someone has dealt with them.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Round;
use crate::store::archive::wait;
use crate::store::manifest::{Loss, Manifest};
use crate::store::media::{DAMAGE, DataFile, Media, Place};
use crate::store::parquet::ParquetReader;

const FOLDER: &str = "damaged";

/// How many damaged files a health message spells out.
const NAMED: usize = 3;

impl Round<'_> {
    pub(super) fn set_damage_aside(&self) -> Result<()> {
        let media = &self.store.media;
        let manifest = self.store.manifest();
        for file in manifest.all_files() {
            let Some(damage) = file.damage.lock().clone() else { continue };
            let (name, published_as) = match &file.place {
                Place::Archive(name) => (format!("{}-{}", file.contents.table.name(), base_name(name)), Some(name)),
                Place::Local(name) => {
                    let outgoing = manifest.outgoing().find(|outgoing| Arc::ptr_eq(&outgoing.file, file));
                    (name.as_str().to_owned(), outgoing.map(|outgoing| &outgoing.name))
                }
            };
            let replacement =
                published_as.map(|name| Arc::new(DataFile::new(Place::Archive(name.clone()), file.contents)));
            let loss = Loss { name, damage, replacement };
            let archived = self.relist(|files| files.retain(|other| !Arc::ptr_eq(other, file)))?;
            set_aside(media, file, &loss).with_context(|| format!("cannot set {} aside", media.describe(file)))?;
            self.store.edit(|manifest| {
                manifest.remove_local(file);
                manifest.archived = archived;
                manifest.losses.push(loss);
            });
        }
        Ok(())
    }

    /// Forgets the losses whose notes have been deleted and, if `recheck`, takes back the files that are sound again.
    pub(super) fn review_losses(&self, recheck: bool) -> Result<()> {
        let media = &self.store.media;
        for loss in self.read(|manifest| manifest.losses.clone()) {
            let note = note_path(media, &loss);
            let is_closed = !note.try_exists()?;
            let sound = loss.replacement.as_ref().filter(|file| (recheck || is_closed) && is_sound(media, file));
            let restored = sound.map(|file| Arc::new(DataFile::new(file.place.clone(), file.contents)));
            let archived = restored.map(|file| self.relist(|files| files.insert(0, file))).transpose()?;
            if archived.is_none() && !is_closed {
                continue;
            }
            self.store.edit(|manifest| {
                manifest.losses.retain(|other| other.name != loss.name);
                if let Some(archived) = archived {
                    manifest.archived = archived;
                }
            });
            if !is_closed {
                fs::remove_file(note)?;
            }
        }
        self.read(|manifest| report_losses(manifest, media));
        Ok(())
    }
}

pub fn report_losses(manifest: &Manifest, media: &Media) {
    let found = manifest.all_files().filter_map(|file| file.damage.lock().clone());
    let damage: Vec<_> = manifest.losses.iter().map(|loss| loss.damage.clone()).chain(found).collect();
    if damage.is_empty() {
        return media.health.clear(DAMAGE);
    }
    let named = damage[..damage.len().min(NAMED)].join(". ");
    let folder = media.data_dir.join(FOLDER);
    media.health.report(DAMAGE, format!("{named}. See the notes in {} ({} in all)", folder.display(), damage.len()));
}

fn is_sound(media: &Media, file: &DataFile) -> bool {
    let Place::Archive(name) = &file.place else { return false };
    wait(media.archive.size(name)).is_ok_and(|size| size == Some(file.size()))
        && wait(ParquetReader::verify(media, file)).is_ok()
}

fn set_aside(media: &Media, file: &DataFile, loss: &Loss) -> Result<()> {
    let folder = media.data_dir.join(FOLDER);
    fs::create_dir_all(&folder)?;
    let remedy = match &loss.replacement {
        Some(place) => format!("To get them back, put a sound copy at {}.\n", media.describe(place)),
        None => String::new(),
    };
    let note = format!("{}.\n{remedy}Delete this note to end the warning.\n", loss.damage);
    fs::write(note_path(media, loss), note)?;
    match &file.place {
        Place::Archive(name) => media.archive.rename(name, &format!("{FOLDER}/{}.damaged", loss.name)),
        Place::Local(name) => {
            match fs::rename(media.directory.path(name), folder.join(format!("{}.damaged", loss.name))) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                other => Ok(other?),
            }
        }
    }
}

fn note_path(media: &Media, loss: &Loss) -> PathBuf {
    media.data_dir.join(FOLDER).join(format!("{}.txt", loss.name))
}

fn base_name(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}
