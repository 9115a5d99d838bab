//! Copies outgoing files to `tables/`.

use std::sync::Arc;

use anyhow::Result;

use super::Round;
use crate::store::archive::wait;
use crate::store::media::{DataFile, Place};
use crate::store::parquet::ParquetReader;

impl Round<'_> {
    pub(super) fn publish(&self) -> Result<()> {
        let uploaded = self.upload();
        self.drop_local_copies().and(uploaded)
    }

    /// Publishes only what is committed. After a crash, other rows would be sealed again, perhaps into another file.
    fn upload(&self) -> Result<()> {
        let media = &self.store.media;
        let committed = self.store.committed_manifest();
        for outgoing in committed.outgoing().filter(|outgoing| !outgoing.file.is_damaged()) {
            let is_wanted = self.read(|manifest| {
                manifest.outgoing().any(|current| current.name == outgoing.name && !current.published)
            });
            if outgoing.published || !is_wanted || (self.store.config.write_once && !outgoing.finished) {
                continue;
            }
            wait(ParquetReader::verify(media, &outgoing.file))?;
            media.archive.publish(media.local_path(&outgoing.file)?, &outgoing.name)?;
            self.store.edit(|manifest| {
                for current in &mut manifest.files_mut(outgoing.file.contents.table).outgoing {
                    current.published |= Arc::ptr_eq(&current.file, &outgoing.file);
                }
            });
        }
        Ok(())
    }

    /// From here on, finished files are read from `tables/`.
    fn drop_local_copies(&self) -> Result<()> {
        let manifest = self.store.manifest();
        let done: Vec<_> = manifest.outgoing().filter(|outgoing| outgoing.finished && outgoing.published).collect();
        if done.is_empty() {
            return Ok(());
        }
        let moved = done.iter().map(|done| DataFile::new(Place::Archive(done.name.clone()), done.file.contents));
        let archived = self.relist(|files| files.extend(moved.map(Arc::new)))?;
        self.store.edit(|manifest| {
            done.iter().for_each(|done| manifest.remove_local(&done.file));
            manifest.archived = archived;
        });
        Ok(())
    }
}
