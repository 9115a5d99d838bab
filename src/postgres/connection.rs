//! One connection's loop. It is our own because the library's holds a whole result in memory before sending it, and
//! goes on with a query whose client has left.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use datafusion_postgres::pgwire::api::{ClientInfo, ConnectionHandle};
use datafusion_postgres::pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use datafusion_postgres::pgwire::messages::response::ReadyForQuery;
use datafusion_postgres::pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use futures::future::OptionFuture;
use futures::{SinkExt, StreamExt};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::login::Login;
use super::session::Session;
use super::{Socket, SqlState};
use crate::query::Queries;

const LOGIN_TIME: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 4 << 20;

pub async fn serve(stream: TcpStream, login: Arc<Login>, queries: Queries) {
    if let Err(error) = converse(stream, &login, queries).await {
        tracing::debug!("a Postgres connection ended: {error}");
    }
}

async fn converse(stream: TcpStream, login: &Login, queries: Queries) -> anyhow::Result<()> {
    let stream = stream.into_std()?;
    let (watched, stream) = (TcpStream::from_std(stream.try_clone()?)?, TcpStream::from_std(stream)?);
    let Some(mut socket) = tokio::time::timeout(LOGIN_TIME, login.admit(stream)).await?? else { return Ok(()) };
    let cancels = socket.session_extensions().get::<Arc<ConnectionHandle>>();
    let mut session = Session::new(queries);
    // After an error, the extended protocol has the server skip what was sent up to the next Sync.
    let mut skipping = false;

    while let Some(message) = receive(&mut socket, MAX_MESSAGE_BYTES).await? {
        let ends_an_exchange = matches!(message, Message::Query(_) | Message::Sync(_));
        let wants_replies = ends_an_exchange || matches!(message, Message::Flush(_));
        match message {
            Message::Terminate(_) => break,
            _ if skipping && !matches!(message, Message::Sync(_)) => continue,
            _ => {}
        }
        let cancelled = OptionFuture::from(cancels.as_ref().map(|cancels| cancels.start_query())).await;
        let time_is_up = OptionFuture::from(session.statement_timeout().map(tokio::time::sleep));
        let outcome = tokio::select! {
            biased;
            outcome = session.handle(message, &mut socket) => outcome,
            Some(Ok(())) = OptionFuture::from(cancelled) => Err(PgWireError::QueryCanceled),
            Some(()) = time_is_up => Err(SqlState::Cancelled.error("the query took longer than statement_timeout")),
            () = closing_of(&watched) => break,
        };
        skipping = outcome.is_err() && !ends_an_exchange;
        if let Err(error) = outcome {
            session.close_portals();
            socket.send(Reply::ErrorResponse(ErrorInfo::from(error).into())).await?;
        }
        if ends_an_exchange {
            socket.feed(Reply::ReadyForQuery(ReadyForQuery::new(session.end_exchange()))).await?;
        }
        if wants_replies {
            socket.flush().await?;
        }
    }
    Ok(())
}

/// The next message, or `None` once the client has closed. The codec alone would wait for up to a gigabyte.
pub async fn receive(socket: &mut Socket, max_bytes: usize) -> PgWireResult<Option<Message>> {
    std::future::poll_fn(|context| match socket.poll_next_unpin(context) {
        Poll::Pending if socket.read_buffer().len() > max_bytes => {
            Poll::Ready(Err(SqlState::OverLimit.error(format!("a message is larger than {max_bytes} bytes"))))
        }
        polled => polled.map(Option::transpose),
    })
    .await
}

/// Ends when the client has closed its side. It reads nothing, so messages sent ahead stay where they are.
async fn closing_of(stream: &TcpStream) {
    while stream.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
