//! Holding a folder of the bucket for as long as the group assigns it: claim, restore, serve, and claim again if the
//! claim is lost.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::bucket::Bucket;
use super::claim::Claim;
use crate::health::Health;

/// Long enough for a node that was frozen to hear that its assignment is over, before it deposes the rightful owner.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Tenures {
    pub bucket: Bucket,
    pub own_url: Url,
    /// Holds a directory for each term.
    pub cache: PathBuf,
    pub health: Health,
    pub stopping: CancellationToken,
}

/// One claim's time.
pub struct Term {
    pub claim: Arc<Claim>,
    /// Empty at first.
    pub directory: Arc<TempDir>,
}

impl Tenures {
    /// Returns once `revoked` or stopping. `serve` must return when its claim ends or the node is stopping.
    pub async fn hold<F: Future<Output = Result<()>>>(
        &self,
        folder: String,
        revoked: CancellationToken,
        serve: impl Fn(Term) -> F,
    ) {
        let is_over = || revoked.is_cancelled() || self.stopping.is_cancelled();
        while !is_over() {
            let term = async {
                let directory = TempDir::with_prefix_in(format!("{}-", folder.replace('/', "-")), &self.cache);
                let directory = directory.with_context(|| format!("cannot write in {}", self.cache.display()))?;
                let (bucket, owner) = (self.bucket.clone(), self.own_url.clone());
                let claim = Arc::new(Claim::take(bucket, folder.clone(), owner, revoked.child_token()).await?);
                let (watched, _ends) = (claim.clone(), claim.ended.clone().drop_guard());
                tokio::spawn(async move { watched.watch().await });
                serve(Term { claim, directory: directory.into() }).await
            };
            match term.await {
                Err(error) if !revoked.is_cancelled() => self.health.report(&folder, error),
                _ => tracing::info!("{folder} is given up"),
            }
            tokio::select! {
                () = tokio::time::sleep(PAUSE) => {}
                () = revoked.cancelled() => {}
                () = self.stopping.cancelled() => {}
            }
        }
        self.health.clear(&folder);
    }
}

/// Where a term shows what it has opened to the rest of the node. A later term may replace it.
pub struct Slot<T>(parking_lot::Mutex<std::sync::Weak<T>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<T> Slot<T> {
    /// It stays for as long as the term, or a request that it began, holds it.
    pub fn show(&self, opened: &Arc<T>) {
        *self.0.lock() = Arc::downgrade(opened);
    }

    pub fn get(&self) -> Option<Arc<T>> {
        self.0.lock().upgrade()
    }
}
