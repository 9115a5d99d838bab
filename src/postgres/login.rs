//! TLS and the SCRAM password check.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_postgres::pgwire::api::auth::sasl::SASLAuthStartupHandler;
use datafusion_postgres::pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use datafusion_postgres::pgwire::api::auth::{AuthSource, LoginInfo, Password, StartupHandler};
use datafusion_postgres::pgwire::api::{ClientInfo, ConnectionManager, PgWireConnectionState};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireResult};
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use datafusion_postgres::pgwire::tokio::server::negotiate_tls;
use futures::SinkExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::connection::receive;
use super::{Socket, SqlState, settings};
use crate::config::Secret;

const MAX_MESSAGE_BYTES: usize = 16 << 10;

pub struct Login {
    password: Arc<SaltedPassword>,
    tls: Option<TlsAcceptor>,
    /// Knows which connection a cancel request means.
    connections: Arc<ConnectionManager>,
}

impl Login {
    pub fn new(password: &Secret, tls: Option<TlsAcceptor>) -> Self {
        let salt: [u8; 16] = rand::random();
        let salted = gen_salted_password(password.expose(), &salt, SCRAM_ITERATIONS);
        let password = Arc::new(SaltedPassword(Password::new(Some(salt.to_vec()), salted)));
        Self { password, tls, connections: Arc::new(ConnectionManager::new()) }
    }

    /// The socket, once its client has shown the password. Any failure before that ends the connection.
    pub async fn admit(&self, stream: TcpStream) -> PgWireResult<Option<Socket>> {
        let Some(mut socket) = negotiate_tls(stream, self.tls.clone()).await? else { return Ok(None) };
        match self.authenticate(&mut socket).await {
            Ok(admitted) => Ok(admitted.then_some(socket)),
            Err(error) => {
                let mut error = ErrorInfo::from(error);
                error.severity = "FATAL".to_owned();
                socket.send(PgWireBackendMessage::ErrorResponse(error.into())).await?;
                Ok(None)
            }
        }
    }

    async fn authenticate(&self, socket: &mut Socket) -> PgWireResult<bool> {
        let scram = SASLAuthStartupHandler::new(Arc::new(settings::at_start()))
            .with_scram(ScramAuth::new(self.password.clone()))
            .with_connection_manager(self.connections.clone());
        while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
            match receive(socket, MAX_MESSAGE_BYTES).await? {
                None => return Ok(false),
                // Older clients send it without TLS. Its key is its proof.
                Some(PgWireFrontendMessage::CancelRequest(cancel)) => {
                    self.connections.cancel(cancel.pid, &cancel.secret_key).await;
                    return Ok(false);
                }
                Some(_) if self.tls.is_some() && !socket.is_secure() => {
                    return Err(SqlState::NotAuthorized.error("this port takes only TLS: connect with sslmode=require"));
                }
                Some(message) => scram.on_startup(socket, message).await?,
            }
        }
        Ok(true)
    }
}

struct SaltedPassword(Password);

impl std::fmt::Debug for SaltedPassword {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SaltedPassword")
    }
}

#[async_trait]
impl AuthSource for SaltedPassword {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}
