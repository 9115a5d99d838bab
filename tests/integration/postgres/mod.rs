//! The Postgres port, message by message. `tests/e2e/test_postgres.py` asks it with real clients.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;

use crate::service::{PATIENCE, Service};

fn start() -> Service {
    Service::start("[postgres]\nlisten = '127.0.0.1:0'\npassword = 'secret'")
}

struct Client(TcpStream);

impl Client {
    /// A connection that has been asked for its password.
    fn greet(service: &Service) -> Self {
        let mut client = Self(TcpStream::connect(service.postgres.as_ref().unwrap()).unwrap());
        client.0.set_read_timeout(Some(PATIENCE)).unwrap();
        client.send(|out| frontend::startup_message([("user", "anyone")], out).unwrap());
        assert_eq!(client.receive().unwrap().0, 'R');
        client
    }

    fn show_password(&mut self, password: &str) {
        let mut scram = ScramSha256::new(password.as_bytes(), ChannelBinding::unsupported());
        self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out).unwrap());
        scram.update(&self.receive().unwrap().1[4..]).unwrap();
        self.send(|out| frontend::sasl_response(scram.message(), out).unwrap());
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut)) {
        let mut bytes = BytesMut::new();
        write(&mut bytes);
        self.0.write_all(&bytes).unwrap();
    }

    /// A message's type and body, or `None` once the server has closed.
    fn receive(&mut self) -> Option<(char, Vec<u8>)> {
        let mut head = [0; 5];
        self.0.read_exact(&mut head).ok()?;
        let [kind, length @ ..] = head;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        self.0.read_exact(&mut body).unwrap();
        Some((kind.into(), body))
    }

    /// The types of the messages up to the next ReadyForQuery, with the value in place of each row of one column.
    fn replies(&mut self) -> String {
        let mut seen = String::new();
        while !seen.ends_with('Z')
            && let Some((kind, body)) = self.receive()
        {
            seen += &if kind == 'D' { format!("({})", String::from_utf8_lossy(&body[6..])) } else { kind.into() };
        }
        seen
    }
}

fn bind(statement: &str, value: &str, out: &mut BytesMut) {
    let as_text = |value: &str, out: &mut BytesMut| {
        out.extend_from_slice(value.as_bytes());
        Ok(IsNull::No)
    };
    assert!(frontend::bind("", statement, [], [value], as_text, [], out).is_ok());
}

#[test]
fn nothing_is_answered_without_the_password() {
    let service = start();
    let mut wrong = Client::greet(&service);
    wrong.show_password("guess");
    assert_eq!(wrong.replies(), "E");

    let mut hasty = Client::greet(&service);
    hasty.send(|out| frontend::query("SELECT 1", out).unwrap());
    hasty.show_password("secret");
    let replies = hasty.replies();
    assert!(replies.ends_with("KZ") && !replies.contains('('), "{replies}");
}

#[test]
fn rows_can_be_fetched_in_parts_and_an_error_skips_to_the_next_sync() {
    let service = start();
    let mut client = Client::greet(&service);
    client.show_password("secret");
    client.replies();

    client.send(|out| {
        frontend::parse("up_to", "SELECT value FROM generate_series(1, 9) WHERE value <= $1", [], out).unwrap();
        bind("up_to", "3", out);
        frontend::execute("", 2, out).unwrap();
        frontend::execute("", 2, out).unwrap();
        frontend::sync(out);
    });
    assert_eq!(client.replies(), "12(1)(2)s(3)CZ");

    client.send(|out| {
        for value in ["three", "1"] {
            bind("up_to", value, out);
            frontend::execute("", 0, out).unwrap();
        }
        frontend::sync(out);
    });
    assert_eq!(client.replies(), "EZ");

    client.send(|out| frontend::query("SELECT 7; DROP TABLE jobs; SELECT 8", out).unwrap());
    assert_eq!(client.replies(), "T(7)CEZ");
    client.send(|out| frontend::query("-- ping", out).unwrap());
    assert_eq!(client.replies(), "IZ");
}
