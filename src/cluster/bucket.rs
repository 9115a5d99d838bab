//! The object store, and its one way of deciding between two writers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path as Key;
use object_store::{Error, GetResult, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::io::AsyncWriteExt;

use crate::config::storage::StorageConfig;
use crate::store;

#[derive(Clone)]
pub struct Bucket(Arc<dyn ObjectStore>);

/// The version of an object, as the store tags it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag(Option<String>);

impl Bucket {
    pub fn open(config: &StorageConfig) -> Result<Self> {
        Ok(Self(store::open_bucket(config.url.as_ref().context("a cluster needs storage.url")?, &config.s3)?))
    }

    #[cfg(test)]
    pub fn in_memory() -> Self {
        Self(Arc::new(object_store::memory::InMemory::new()))
    }

    async fn find(&self, key: &str) -> Result<Option<GetResult>> {
        match self.0.get(&key.into()).await {
            Err(Error::NotFound { .. }) => Ok(None),
            other => Ok(Some(other.with_context(|| format!("cannot read {key} in the bucket"))?)),
        }
    }

    pub async fn read(&self, key: &str) -> Result<Option<(Bytes, Tag)>> {
        let Some(found) = self.find(key).await? else { return Ok(None) };
        let tag = Tag(found.meta.e_tag.clone());
        Ok(Some((found.bytes().await?, tag)))
    }

    pub async fn tag(&self, key: &str) -> Result<Tag> {
        Ok(Tag(self.0.head(&key.into()).await?.e_tag))
    }

    pub async fn write(&self, key: &str, bytes: Bytes) -> Result<()> {
        self.0.put(&key.into(), bytes.into()).await.with_context(|| format!("cannot write {key} in the bucket"))?;
        Ok(())
    }

    /// Writes only over the version `expected`, or where there is none. None if another writer came first. It may
    /// be repeated after an error, provided that no other writer has the same `bytes`.
    pub async fn swap(&self, key: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>> {
        let over = |tag: &Tag| PutMode::Update(UpdateVersion { e_tag: tag.0.clone(), version: None });
        match self.0.put_opts(&key.into(), bytes.clone().into(), expected.map_or(PutMode::Create, over).into()).await {
            Ok(written) => Ok(Some(Tag(written.e_tag))),
            // The writer that came first may be an earlier try of ours, whose answer was lost.
            Err(Error::Precondition { .. } | Error::AlreadyExists { .. }) => {
                Ok(self.read(key).await?.filter(|(found, _)| *found == bytes).map(|(_, tag)| tag))
            }
            Err(error) => Err(error).with_context(|| format!("cannot write {key} in the bucket")),
        }
    }

    /// Some stores ignore the conditions of a write, and would let two owners commit.
    pub async fn check_conditions(&self) -> Result<()> {
        let key = format!("probes/{:016x}", rand::random::<u64>());
        let first = self.swap(&key, None, "first".into()).await?;
        let second = self.swap(&key, first.as_ref(), "second".into()).await?;
        let stale = self.swap(&key, first.as_ref(), "stale".into()).await?;
        let again = self.swap(&key, None, "again".into()).await?;
        self.delete([key]).await;
        ensure!(
            second.is_some() && stale.is_none() && again.is_none(),
            "the store at storage.url does not honour If-Match and If-None-Match on writes, which a cluster needs"
        );
        Ok(())
    }

    pub async fn upload(&self, source: PathBuf, key: &str) -> Result<()> {
        store::upload(source, self.0.clone(), key.into()).await.with_context(|| format!("cannot upload {key}"))
    }

    pub async fn download(&self, key: &str, target: &Path) -> Result<()> {
        let mut parts = self.find(key).await?.with_context(|| format!("{key} is not in the bucket"))?.into_stream();
        let mut file = tokio::fs::File::create(target).await?;
        while let Some(part) = parts.try_next().await? {
            file.write_all(&part).await?;
        }
        Ok(file.flush().await?)
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.list(Some(&folder.into())).map_ok(|meta| meta.location.to_string()).try_collect().await?)
    }

    /// An object that stays only takes space.
    pub async fn delete(&self, keys: impl IntoIterator<Item = String>) {
        let keys: Vec<_> = keys.into_iter().map(|key| Ok(Key::from(key))).collect();
        let mut outcomes = self.0.delete_stream(futures::stream::iter(keys).boxed());
        while let Some(outcome) = outcomes.next().await {
            if let Err(error) = outcome {
                tracing::warn!("cannot delete from the bucket: {error}");
            }
        }
    }
}
