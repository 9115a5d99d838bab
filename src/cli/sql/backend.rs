//! Who answers: a running server, or this process over a stopped data directory.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::Method;
use reqwest::header::ACCEPT;

use crate::access::Client;
use crate::config::Config;
use crate::engine::Engine;
use crate::health::Health;
use crate::log::{DataDir, Log, Source};
use crate::query::format::Format;
use crate::query::{Place, Queries, QueryError};
use crate::store::Store;
use crate::web::api::{Failure, SqlRequest};

/// A result's bytes, as they arrive.
pub type Chunks = BoxStream<'static, Result<Bytes>>;

pub enum Backend {
    Server(Client),
    Directory { queries: Queries, _lock: DataDir },
}

impl Backend {
    pub async fn open(directory: &Path, config: Option<&Path>) -> Result<Self> {
        ensure!(directory.join("format").is_file(), "{} is not a queuelens data directory", directory.display());
        let (directory, config) = (directory.to_owned(), Config::load(config)?);
        config.check_single_machine()?;
        tokio::task::spawn_blocking(move || {
            let lock = DataDir::open(&directory)?;
            Ok(Self::Directory { queries: Queries::over(replay(&directory, &config)?, config)?, _lock: lock })
        })
        .await?
    }

    pub async fn ask(&self, request: SqlRequest, format: Format) -> Result<Chunks> {
        match self {
            Self::Server(client) => ask_server(client, &request, format).await,
            Self::Directory { queries, .. } => {
                Ok(format.encode(request.run(queries).await?).map_ok(Bytes::from).err_into().boxed())
            }
        }
    }
}

/// The last checkpoint and the log after it. Nothing is committed and no retention runs, so asking with another config
/// than the server's cannot cost any data.
fn replay(directory: &Path, config: &Config) -> Result<Arc<Store>> {
    let log = Log::open(directory, Health::default())?;
    let mut engine = Engine::open(directory, config, Health::default())?;
    loop {
        let records = log.read(engine.position)?;
        if records.is_empty() {
            break;
        }
        for (record, after) in records {
            engine.apply(record)?;
            engine.position = after;
        }
    }
    engine.flush()?;
    engine.publish()?;
    Ok(engine.store())
}

async fn ask_server(client: &Client, request: &SqlRequest, format: Format) -> Result<Chunks> {
    let request = client.request(Method::POST, "/api/sql")?.header(ACCEPT, format.media_type()).json(request);
    let response = client.try_send(request).await?;
    let status = response.status();
    if status.is_success() {
        let broken =
            |_| anyhow!("the result is incomplete: the connection broke, or the server's log says why it ended");
        return Ok(response.bytes_stream().map_err(broken).boxed());
    }
    let body = response.text().await?;
    Err(match serde_json::from_str(&body) {
        Ok(Failure { error, line, column }) => {
            let place = line.zip(column).map(|(line, column)| Place { line: line.max(1), column: column.max(1) });
            QueryError { place, ..QueryError::invalid(error) }.into()
        }
        Err(_) => anyhow!("{} answered {status}: {}", client.url, body.trim()),
    })
}
