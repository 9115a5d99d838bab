//! The sole right to write a folder of the bucket.
//!
//! The consumer group says who should own a shard, but cannot stop a node that has not heard. The folder's head can:
//!
//! - It names the owner and every object that counts, and is only ever replaced by compare-and-swap.
//! - A new owner swaps it before it reads anything, so no earlier owner can commit from then on.
//! - Objects are written once, under the epoch of their writer. An owner deletes only what a head of its own has
//!   dropped, or what earlier epochs left, and no later head can list either.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::bucket::{Bucket, Tag};

const FORMAT: u32 = 1;
/// How soon an owner with nothing to commit learns that it has been replaced.
const VERIFY_EVERY: Duration = Duration::from_secs(5);
/// Giving up costs a download of the whole folder.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);

/// `head.json`.
#[derive(Clone, Serialize, Deserialize)]
struct Head {
    format: u32,
    /// Grows with each new owner.
    epoch: u64,
    owner: Url,
    /// Tells apart two claims that raced for one epoch.
    nonce: u32,
    contents: Contents,
}

/// The keys of what a folder holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// A compressed database file.
    pub base: Option<String>,
    /// The commits since, oldest first.
    pub deltas: Vec<String>,
    /// By their local names.
    pub files: BTreeMap<String, String>,
}

impl Contents {
    fn keys(&self) -> HashSet<&String> {
        self.base.iter().chain(&self.deltas).chain(self.files.values()).collect()
    }
}

pub struct Claim {
    pub bucket: Bucket,
    folder: String,
    epoch: u64,
    committed: Mutex<(Head, Tag)>,
    /// Once this is cancelled, nothing more is committed.
    pub ended: CancellationToken,
}

/// The node that last claimed `folder`. It may have died since.
pub async fn owner(bucket: &Bucket, folder: &str) -> Result<Option<Url>> {
    Ok(read_head(bucket, folder).await?.map(|(head, _)| head.owner))
}

fn head_key(folder: &str) -> String {
    format!("{folder}/head.json")
}

async fn read_head(bucket: &Bucket, folder: &str) -> Result<Option<(Head, Tag)>> {
    let key = head_key(folder);
    let Some((bytes, tag)) = bucket.read(&key).await? else { return Ok(None) };
    let head: Head = serde_json::from_slice(&bytes).with_context(|| format!("{key} in the bucket is damaged"))?;
    ensure!(head.format == FORMAT, "{key} has format {}, and this version reads format {FORMAT}", head.format);
    Ok(Some((head, tag)))
}

impl Claim {
    /// Deposes whoever held `folder`.
    pub async fn take(bucket: Bucket, folder: String, owner: Url, ended: CancellationToken) -> Result<Self> {
        let (earlier, tag) = read_head(&bucket, &folder).await?.unzip();
        let (epoch, contents) = earlier.map_or((1, Contents::default()), |head| (head.epoch + 1, head.contents));
        let head = Head { format: FORMAT, epoch, owner, nonce: rand::random(), contents };
        let tag = bucket.swap(&head_key(&folder), tag.as_ref(), serde_json::to_vec(&head)?.into()).await?;
        let tag = tag.context("another node wrote its head at the same moment")?;

        let (objects, listed) = (format!("{folder}/epochs/"), head.contents.keys());
        let epoch_of = |key: &str| key.strip_prefix(&objects)?.split('/').next()?.parse::<u64>().ok();
        let mut leftovers = bucket.list(&objects).await?;
        leftovers.retain(|key| epoch_of(key).is_some_and(|written| written < epoch) && !listed.contains(key));
        bucket.delete(leftovers).await;
        Ok(Self { bucket, folder, epoch, committed: Mutex::new((head, tag)), ended })
    }

    pub async fn contents(&self) -> Contents {
        self.committed.lock().await.0.contents.clone()
    }

    /// A key that has never been used.
    pub fn new_key(&self, name: &str) -> String {
        format!("{}/epochs/{}/{:016x}-{name}", self.folder, self.epoch, rand::random::<u64>())
    }

    /// Makes `contents`, which must be uploaded, what the next owner finds. A failure ends the claim.
    pub async fn commit(&self, contents: Contents) -> Result<()> {
        let unless_committed = self.ended.drop_guard_ref();
        let mut committed = self.committed.lock().await;
        let head = Head { contents, ..committed.0.clone() };
        let (key, bytes) = (head_key(&self.folder), bytes::Bytes::from(serde_json::to_vec(&head)?));
        let tag = self.persist(|| self.bucket.swap(&key, Some(&committed.1), bytes.clone())).await?;
        let tag = tag.with_context(|| format!("another node has taken {} over", self.folder))?;
        unless_committed.disarm();
        let dropped: Vec<_> =
            committed.0.contents.keys().difference(&head.contents.keys()).map(|key| key.to_string()).collect();
        *committed = (head, tag);
        self.bucket.delete(dropped).await;
        Ok(())
    }

    /// Repeats a request to the bucket through a short outage, for as long as the claim lasts.
    pub async fn persist<T, F: Future<Output = Result<T>>>(&self, request: impl Fn() -> F) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.check()?;
            match request().await {
                Err(error) if Instant::now() < deadline => tracing::warn!("{error:#}; trying again"),
                outcome => return outcome,
            }
            sleep(RETRY).await;
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.ended.is_cancelled() {
            bail!("this node no longer owns {}", self.folder);
        }
        Ok(())
    }

    /// Asks the bucket, and ends the claim if another node has taken it.
    pub async fn verify(&self) -> Result<()> {
        let committed = self.committed.lock().await;
        if self.bucket.tag(&head_key(&self.folder)).await? != committed.1 {
            self.ended.cancel();
        }
        self.check()
    }

    /// Returns once the claim has ended. An unreachable bucket does not end it, since no one else can claim then.
    pub async fn watch(&self) {
        let verify = async {
            loop {
                sleep(VERIFY_EVERY).await;
                _ = self.verify().await;
            }
        };
        self.ended.run_until_cancelled(verify).await;
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub async fn take(bucket: &Bucket, node: &str) -> Claim {
        let url = format!("https://{node}:1").parse().unwrap();
        Claim::take(bucket.clone(), "folder".into(), url, CancellationToken::new()).await.unwrap()
    }

    async fn upload(claim: &Claim) -> Contents {
        let key = claim.new_key("base");
        claim.bucket.write(&key, "rows".into()).await.unwrap();
        Contents { base: Some(key), ..Contents::default() }
    }

    async fn objects(bucket: &Bucket) -> Vec<String> {
        bucket.list("folder/epochs").await.unwrap()
    }

    #[tokio::test]
    async fn a_deposed_owner_can_neither_commit_nor_delete() {
        let bucket = Bucket::in_memory();
        let old = take(&bucket, "old").await;
        let committed = upload(&old).await;
        old.commit(committed.clone()).await.unwrap();
        let new = take(&bucket, "new").await;

        let error = old.commit(upload(&old).await).await.unwrap_err();
        assert_eq!(error.to_string(), "another node has taken folder over");
        assert!(old.check().is_err());
        new.verify().await.unwrap();
        assert_eq!(new.contents().await, committed);
        assert!(objects(&bucket).await.contains(&committed.base.unwrap()));
    }

    #[tokio::test]
    async fn an_idle_owner_finds_out_that_it_is_deposed() {
        let bucket = Bucket::in_memory();
        let old = take(&bucket, "old").await;
        old.verify().await.unwrap();
        take(&bucket, "new").await;
        assert!(old.verify().await.is_err() && old.ended.is_cancelled());
    }

    #[tokio::test]
    async fn only_what_the_head_lists_stays_in_the_bucket() {
        let bucket = Bucket::in_memory();
        let old = take(&bucket, "old").await;
        old.commit(upload(&old).await).await.unwrap();
        let last = upload(&old).await;
        old.commit(last.clone()).await.unwrap();
        upload(&old).await;
        assert_eq!(objects(&bucket).await.len(), 2);
        take(&bucket, "new").await;
        assert_eq!(objects(&bucket).await, [last.base.unwrap()]);
    }

    #[tokio::test]
    async fn a_swap_whose_answer_was_lost_can_be_repeated() {
        let bucket = Bucket::in_memory();
        let first = bucket.swap("key", None, "ours".into()).await.unwrap();
        assert_eq!(bucket.swap("key", None, "ours".into()).await.unwrap(), first);
        assert_eq!(bucket.swap("key", None, "theirs".into()).await.unwrap(), None);
    }
}
