//! Where the published Parquet files are: in the data directory, or in an S3 bucket.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Runtime;
use url::Url;

use super::directory::{create_folder, sync_folder};
use crate::config::storage::{S3Config, StorageConfig};

const UPLOAD_PART: usize = 8 << 20;

pub struct Archive {
    objects: Arc<dyn ObjectStore>,
    location: Location,
}

enum Location {
    Disk(PathBuf),
    /// Connections belong to the runtime that opened them, so every request runs on this one.
    Bucket(Url, BackgroundRuntime),
}

/// A runtime that may be dropped inside another.
struct BackgroundRuntime(Option<Runtime>);

impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Archive {
    /// Makes no request, so the service starts while the bucket is down.
    pub fn open(data_dir: &Path, config: &StorageConfig) -> Result<Self> {
        let Some(url) = &config.url else {
            let objects = Arc::new(LocalFileSystem::new_with_prefix(data_dir)?);
            return Ok(Self { objects, location: Location::Disk(data_dir.to_owned()) });
        };
        let objects = open_bucket(url, &config.s3)?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("s3").enable_all().build()?;
        Ok(Self { objects, location: Location::Bucket(url.clone(), BackgroundRuntime(Some(runtime))) })
    }

    /// None for the data directory, wherever that has been moved to.
    pub fn url(&self) -> Option<&str> {
        match &self.location {
            Location::Disk(_) => None,
            Location::Bucket(url, _) => Some(url.as_str().trim_end_matches('/')),
        }
    }

    /// A file's full name, for people.
    pub fn describe(&self, name: &str) -> String {
        match &self.location {
            Location::Disk(root) => root.join(name).display().to_string(),
            Location::Bucket(url, _) => format!("{}/{name}", url.as_str().trim_end_matches('/')),
        }
    }

    async fn request<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        name: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> Result<T> {
        let request = request(self.objects.clone(), Key::from(name));
        match &self.location {
            Location::Bucket(_, BackgroundRuntime(Some(runtime))) => {
                tokio_util::task::AbortOnDropHandle::new(runtime.spawn(request)).await?
            }
            _ => request.await,
        }
    }

    pub async fn read(&self, name: &str, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.request(name, |objects, key| async move { Ok(objects.get_ranges(&key, &ranges).await?) }).await
    }

    /// None if there is no such file.
    pub async fn size(&self, name: &str) -> Result<Option<u64>> {
        self.request(name, |objects, key| async move { Ok(found(objects.head(&key).await)?.map(|meta| meta.size)) })
            .await
    }

    /// Creates or replaces a file in one step. It is durable when this returns.
    pub fn publish(&self, source: PathBuf, name: &str) -> Result<()> {
        match &self.location {
            Location::Disk(root) => copy_into_place(&source, &root.join(name)),
            Location::Bucket(..) => wait(self.request(name, |objects, key| upload(source, objects, key))),
        }
        .with_context(|| format!("cannot write {}", self.describe(name)))
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        wait(self.request(name, |objects, key| async move { found(objects.delete(&key).await).map(drop) }))
            .with_context(|| format!("cannot delete {}", self.describe(name)))
    }

    /// Does nothing if there is no such file.
    pub fn rename(&self, name: &str, new_name: &str) -> Result<()> {
        let to = Key::from(new_name);
        wait(self.request(name, |objects, key| async move { found(objects.rename(&key, &to).await).map(drop) }))
            .with_context(|| format!("cannot move {}", self.describe(name)))
    }
}

/// Blocks on a future that needs no runtime of its caller's.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(future))
}

fn found<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// The objects under `url`.
pub fn open_bucket(url: &Url, config: &S3Config) -> Result<Arc<dyn ObjectStore>> {
    let bucket = client(url, config).build().context("cannot use storage.url")?;
    Ok(Arc::new(PrefixStore::new(bucket, Key::from_url_path(url.path())?)))
}

fn client(url: &Url, config: &S3Config) -> AmazonS3Builder {
    // A query should fail soon, and maintenance tries again by itself.
    let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(url.host_str().unwrap_or_default()).with_retry(retry);
    if let Some(endpoint) = &config.endpoint {
        builder = builder
            .with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.as_str().trim_end_matches('/'))
            .with_allow_http(endpoint.scheme() == "http");
    }
    if let Some(region) = &config.region {
        builder = builder.with_region(region);
    }
    if let (Some(id), Some(secret)) = (&config.access_key_id, &config.secret_access_key) {
        builder = builder.with_access_key_id(id.expose()).with_secret_access_key(secret.expose());
    }
    builder
}

pub async fn upload(source: PathBuf, objects: Arc<dyn ObjectStore>, key: Key) -> Result<()> {
    let mut source = tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::open(source).await?);
    let mut writer = BufWriter::with_capacity(objects, key, UPLOAD_PART).with_max_concurrency(2);
    if let Err(error) = tokio::io::copy_buf(&mut source, &mut writer).await {
        // The first error is the one that says what is wrong.
        let _ = writer.abort().await;
        return Err(error.into());
    }
    Ok(writer.shutdown().await?)
}

/// `LocalFileSystem` neither syncs nor hides its unfinished files from readers of the folder, as the dot does.
fn copy_into_place(source: &Path, target: &Path) -> Result<()> {
    let folder = target.parent().context("it is in no folder")?;
    let unfinished = folder.join(".unfinished");
    create_folder(folder)?;
    fs::copy(source, &unfinished).and_then(|_| File::open(&unfinished)?.sync_all()).inspect_err(|_| {
        let _ = fs::remove_file(&unfinished);
    })?;
    fs::rename(&unfinished, target)?;
    Ok(sync_folder(folder)?)
}
