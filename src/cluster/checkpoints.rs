//! A shard's checkpoints in the bucket, of which the owner's disk is only a cache.
//!
//! Each uploads the store's new files and the state's changes, and then commits the head. Once the deltas outweigh
//! the state, a copy of its file becomes the new base. Bases and deltas are zstd frames with a checksum.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::claim::{Claim, Contents};
use crate::engine::{Keeper, STATE_FILE};
use crate::health::Health;
use crate::state::{Changes, Disk, encode};
use crate::store::LOCAL_FOLDER;

const TRANSFERS: usize = 8;
/// Each is a request for the next owner.
const MOST_DELTAS: usize = 100;
/// Of deltas that are applied in one commit.
const RESTORE_BYTES: usize = 64 << 20;

pub struct Checkpoints {
    claim: Arc<Claim>,
    runtime: Handle,
    weights: Mutex<Weights>,
}

/// Compressed bytes.
#[derive(Default)]
struct Weights {
    base: u64,
    deltas: u64,
}

impl Checkpoints {
    /// Fills the empty `directory` with the last checkpoint. It blocks.
    pub fn restore(claim: Arc<Claim>, directory: &Path, runtime: Handle) -> Result<Self> {
        let weights = runtime.block_on(async {
            let contents = claim.contents().await;
            let folder = directory.join(LOCAL_FOLDER);
            std::fs::create_dir(&folder)?;
            let downloads = stream::iter(&contents.files).map(async |(name, key)| {
                let name = Path::new(name).file_name().context("the head lists a file without a name")?;
                claim.bucket.download(key, &folder.join(name)).await
            });
            downloads.buffer_unordered(TRANSFERS).try_collect::<()>().await?;
            restore_state(&claim, &contents, &directory.join(STATE_FILE)).await
        })?;
        Ok(Self { claim, runtime, weights: Mutex::new(weights) })
    }

    async fn upload_files(&self, files: &[PathBuf], contents: &mut Contents) -> Result<()> {
        let uploads = stream::iter(files).map(async |path| {
            let name = path.file_name().and_then(|name| name.to_str()).context("a stored file has no name")?;
            if let Some(key) = contents.files.get(name) {
                return anyhow::Ok((name.to_owned(), key.clone()));
            }
            let key = self.claim.new_key(name);
            self.claim.persist(|| self.claim.bucket.upload(path.clone(), &key)).await?;
            Ok((name.to_owned(), key))
        });
        let listed = uploads.buffer_unordered(TRANSFERS).try_collect().await?;
        contents.files = listed;
        Ok(())
    }
}

impl Keeper for Checkpoints {
    fn commit(&self, disk: &Disk, changes: Changes, files: &[PathBuf]) -> Result<()> {
        // After any failure the disk may be ahead of the bucket, and the next delta would leave a gap.
        let unless_committed = self.claim.ended.drop_guard_ref();
        let (mut weights, mut contents) = (self.weights.lock(), self.runtime.block_on(self.claim.contents()));
        let needs_base = weights.deltas >= 2 * weights.base || contents.deltas.len() >= MOST_DELTAS;
        let delta = (!needs_base).then(|| compress(encode(&changes, Vec::new()).as_slice(), Vec::new())).transpose()?;
        disk.commit(changes)?;
        self.runtime.block_on(async {
            self.upload_files(files, &mut contents).await?;
            if let Some(delta) = delta.map(Bytes::from) {
                let key = self.claim.new_key("delta.zst");
                self.claim.persist(|| self.claim.bucket.write(&key, delta.clone())).await?;
                weights.deltas += delta.len() as u64;
                contents.deltas.push(key);
            } else {
                *weights = Weights { base: upload_base(&self.claim, disk.path(), &mut contents).await?, deltas: 0 };
            }
            self.claim.commit(contents).await
        })?;
        unless_committed.disarm();
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.claim.check()
    }
}

fn compress<W: Write>(mut source: impl std::io::Read, target: W) -> Result<W> {
    let mut encoder = zstd::Encoder::new(target, 1)?;
    encoder.include_checksum(true)?;
    std::io::copy(&mut source, &mut encoder)?;
    Ok(encoder.finish()?)
}

/// Makes a database, which nothing may be writing, the base of `contents`. It blocks, and gives the bytes uploaded.
pub async fn upload_base(claim: &Claim, database: &Path, contents: &mut Contents) -> Result<u64> {
    let (packed, key) = (database.with_extension("zst"), claim.new_key("base.zst"));
    let size = compress(File::open(database)?, File::create(&packed)?)?.metadata()?.len();
    claim.persist(|| claim.bucket.upload(packed.clone(), &key)).await?;
    std::fs::remove_file(packed)?;
    (contents.base, contents.deltas) = (Some(key), Vec::new());
    Ok(size)
}

/// Writes the base, if there is one, to `database`. It blocks, and gives the bytes downloaded.
pub async fn download_base(claim: &Claim, contents: &Contents, database: &Path) -> Result<u64> {
    let Some(key) = &contents.base else { return Ok(0) };
    let packed = database.with_extension("zst");
    claim.bucket.download(key, &packed).await?;
    let size = packed.metadata()?.len();
    zstd::stream::copy_decode(File::open(&packed)?, File::create(database)?)
        .with_context(|| format!("cannot unpack {key}"))?;
    std::fs::remove_file(packed)?;
    Ok(size)
}

async fn restore_state(claim: &Claim, contents: &Contents, database: &Path) -> Result<Weights> {
    let mut weights = Weights { base: download_base(claim, contents, database).await?, deltas: 0 };
    let disk = Disk::open(database, Health::default())?;
    let mut deltas = stream::iter(&contents.deltas)
        .map(async |key| anyhow::Ok((key, claim.bucket.read(key).await?)))
        .buffered(TRANSFERS);
    let (mut changes, mut bytes) = (Changes::default(), 0);
    while let Some((key, found)) = deltas.try_next().await? {
        let (packed, _) = found.with_context(|| format!("{key} is not in the bucket"))?;
        let delta = zstd::decode_all(&*packed).with_context(|| format!("cannot unpack {key}"))?;
        changes.append(postcard::from_bytes(&delta).with_context(|| format!("cannot read {key}"))?);
        weights.deltas += packed.len() as u64;
        bytes += delta.len();
        if bytes >= RESTORE_BYTES {
            disk.commit(std::mem::take(&mut changes))?;
            bytes = 0;
        }
    }
    disk.commit(changes)?;
    Ok(weights)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use tokio::runtime::Runtime;

    use super::*;
    use crate::cluster::bucket::Bucket;
    use crate::cluster::claim::tests::take;
    use crate::state::Drawer;

    struct Owner {
        checkpoints: Checkpoints,
        disk: Disk,
        directory: tempfile::TempDir,
    }

    impl Owner {
        fn new(runtime: &Runtime, bucket: &Bucket) -> Self {
            let (claim, directory) = (runtime.block_on(take(bucket, "node")), tempfile::tempdir().unwrap());
            let checkpoints = Checkpoints::restore(claim.into(), directory.path(), runtime.handle().clone()).unwrap();
            let disk = Disk::open(&directory.path().join(STATE_FILE), Health::default()).unwrap();
            Self { checkpoints, disk, directory }
        }

        /// Adds a blob and a file, and removes those of the step before last.
        fn commit(&self, step: u64) -> Result<()> {
            let mut changes = Changes::default();
            changes.put(Drawer::JobPages, (step, 0), (0..2000).map(|_| rand::random()).collect());
            changes.delete(Drawer::JobPages, (step - 2, 0));
            let file = |step: u64| self.directory.path().join(LOCAL_FOLDER).join(step.to_string());
            std::fs::write(file(step), format!("rows {step}"))?;
            _ = std::fs::remove_file(file(step - 2));
            let files: Vec<_> = [step - 1, step].map(file).into_iter().filter(|file| file.exists()).collect();
            self.checkpoints.commit(&self.disk, changes, &files)
        }

        fn holdings(&self) -> BTreeMap<String, Vec<u8>> {
            let files = std::fs::read_dir(self.directory.path().join(LOCAL_FOLDER)).unwrap().map(Result::unwrap);
            let mut holdings: BTreeMap<_, _> = files
                .map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap()))
                .collect();
            self.disk.scan_all(Drawer::JobPages, |slot, blob| {
                holdings.insert(format!("{slot:?}"), blob.to_vec());
                Some(())
            });
            holdings
        }
    }

    #[test]
    fn each_new_owner_finds_the_last_commit_through_bases_and_deltas() {
        let (runtime, bucket) = (Runtime::new().unwrap(), Bucket::in_memory());
        let mut owner = Owner::new(&runtime, &bucket);
        let mut chain_lengths = Vec::new();
        for step in 2..32 {
            owner.commit(step).unwrap();
            chain_lengths.push(runtime.block_on(owner.checkpoints.claim.contents()).deltas.len());
            if step % 4 == 0 {
                let (committed, next) = (owner.holdings(), Owner::new(&runtime, &bucket));
                assert!(owner.commit(step + 1).is_err() && owner.checkpoints.check().is_err());
                assert_eq!(next.holdings(), committed);
                owner = next;
            }
        }
        assert!(chain_lengths[1..].contains(&0) && chain_lengths.contains(&2), "{chain_lengths:?}");
    }
}
