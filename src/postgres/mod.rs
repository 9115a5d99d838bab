//! The Postgres wire protocol, so that psql, drivers and Grafana can ask. Statements go through [`Queries`] like any
//! other, and so are read-only and bounded.

mod catalog;
mod columns;
mod connection;
mod login;
mod session;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError};
use datafusion_postgres::pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::codec::Framed;

use crate::config::query::PostgresConfig;
use crate::query::Queries;
use login::Login;

const MAX_CONNECTIONS: usize = 200;

type Socket = Framed<MaybeTls, PgWireMessageServerCodec<()>>;

/// Serves until it is dropped, which closes every connection. With `tls`, no other connection is accepted.
pub fn serve(
    listener: TcpListener,
    config: &PostgresConfig,
    tls: Option<TlsAcceptor>,
    queries: &Queries,
) -> impl Future<Output = ()> + use<> {
    let login = Arc::new(Login::new(&config.password, tls));
    let queries = queries.with_catalog(Arc::new(catalog::PgCatalog::new(queries.clone())));
    async move {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    while connections.try_join_next().is_some() {}
                    if connections.len() < MAX_CONNECTIONS {
                        connections
                            .spawn_on(connection::serve(stream, login.clone(), queries.clone()), queries.threads());
                    } else {
                        tracing::warn!("closed a new Postgres connection, as {MAX_CONNECTIONS} are open");
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a Postgres connection: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

/// The codes by which clients tell errors apart.
#[derive(Clone, Copy)]
enum SqlState {
    ProtocolViolation,
    NotSupported,
    ReadOnly,
    NotAuthorized,
    NoSuchStatement,
    NoSuchPortal,
    Invalid,
    OutOfMemory,
    OverLimit,
    Cancelled,
    IoError,
    Internal,
}

impl SqlState {
    fn info(self, message: impl Into<String>) -> ErrorInfo {
        let code = match self {
            Self::ProtocolViolation => "08P01",
            Self::NotSupported => "0A000",
            Self::ReadOnly => "25006",
            Self::NoSuchStatement => "26000",
            Self::NotAuthorized => "28000",
            Self::NoSuchPortal => "34000",
            Self::Invalid => "42000",
            Self::OutOfMemory => "53200",
            Self::OverLimit => "54000",
            Self::Cancelled => "57014",
            Self::IoError => "58030",
            Self::Internal => "XX000",
        };
        ErrorInfo::new("ERROR".to_owned(), code.to_owned(), message.into())
    }

    fn error(self, message: impl Into<String>) -> PgWireError {
        PgWireError::UserError(Box::new(self.info(message)))
    }
}
