use std::io::{Cursor, Read, Write};
use std::net::TcpStream;

use reqwest::blocking::Body;

use super::http::{gzip, refusal};
use crate::service::spans::{padded, request, span, stored_after_restart};
use crate::service::{PATIENCE, PROTOBUF, Service, eventually};

fn connect(service: &Service, sent: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(service.otlp_http.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(sent.as_ref()).unwrap();
    stream
}

fn head(length: usize) -> String {
    format!(
        "POST /v1/traces HTTP/1.1\r\nhost: localhost\r\ncontent-type: {PROTOBUF}\r\ncontent-length: {length}\r\n\r\n"
    )
}

fn status_line(mut stream: &TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[test]
fn a_request_is_taken_up_to_the_limit_and_refused_past_it_however_it_is_sent() {
    let (fits, over) = (request([padded(1, 1_000_000)]), request([padded(2, 1_000_001)]));
    let mut service = Service::start(&format!("limits.request_size = '{}B'", fits.len()));
    let traces = || service.otlp("/v1/traces", PROTOBUF);
    for post in [
        traces().body(over.clone()),
        traces().body(vec![0; 30 << 20]),
        traces().body(Body::new(Cursor::new(over.clone()))),
        traces().header("content-encoding", "gzip").body(gzip(&over)),
        // About 20 GB.
        traces()
            .header("content-encoding", "zstd")
            .body(zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap().repeat(300)),
    ] {
        let (status, message) = refusal(post.send().unwrap());
        assert!(status == 413 && message.contains("limits.request_size"), "{status} {message}");
    }
    assert_eq!(status_line(&connect(&service, head(1 << 40))), "HTTP/1.1 413");
    service.export(fits);
    assert_eq!(stored_after_restart(&mut service), [1]);
}

#[test]
fn a_slow_sender_is_cut_off_and_one_that_rests_between_requests_is_not() {
    let service = Service::start("limits.request_time = '1s'");
    let mut resting = connect(&service, head(0));
    assert_eq!(status_line(&resting), "HTTP/1.1 200");

    let (silent, half_head, half_body) =
        (connect(&service, ""), connect(&service, "POST /v1"), connect(&service, head(9)));
    assert_eq!(status_line(&half_body), "HTTP/1.1 503");
    for mut stream in [silent, half_head, connect(&service, "")] {
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }

    resting.write_all(head(0).replace("host:", "connection: close\r\nhost:").as_bytes()).unwrap();
    let mut answers = String::new();
    resting.read_to_string(&mut answers).unwrap();
    assert!(answers.contains("HTTP/1.1 200"), "{answers}");
}

#[test]
fn a_slow_body_on_the_web_port_is_refused() {
    let service = Service::start("limits.request_time = '1s'");
    for path in ["/api/sql", "/api/login"] {
        let mut stream = TcpStream::connect(service.web.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(head(9).replace("/v1/traces", path).replace(PROTOBUF, "application/json").as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
        assert!(path == "/api/login" || answer.contains("limits.request_time"), "{answer}");
    }
}

#[test]
fn a_connection_past_the_limit_is_told_to_retry_until_another_closes() {
    let service = Service::start("limits.connections = 2");
    let held = [connect(&service, ""), connect(&service, "")];
    assert_eq!(status_line(&connect(&service, "")), "HTTP/1.1 503");
    assert_eq!(service.get("/readyz").status(), 200);
    drop(held);
    eventually(|| service.otlp("/v1/traces", PROTOBUF).send().ok().filter(|response| response.status() == 200));
}

#[test]
fn stalled_large_requests_shut_out_large_ones_but_not_small_ones() {
    const LIMIT: usize = 4 << 20;
    let service = Service::start("[limits]\nrequest_size = '4MiB'\nrequest_time = '10m'");
    let stall = || connect(&service, [head(LIMIT).into_bytes(), vec![0; LIMIT - (1 << 20)]].concat());
    let large = || service.otlp("/v1/metrics", PROTOBUF).body(request([padded(1, LIMIT - 200)])).send().unwrap();
    let mut stalled = Vec::new();
    let refused = eventually(|| {
        stalled.push(stall());
        Some(large()).filter(|response| response.status() != 200)
    });
    assert_eq!(refused.headers()["retry-after"], "1");
    assert_eq!(refusal(refused), (503, "too many bytes are being received at once; retry shortly".into()));
    service.export(request([span(2)]));
    drop(stalled);
    eventually(|| (large().status() == 200).then_some(()));
}

#[test]
fn a_stop_answers_the_request_under_way_and_keeps_its_spans() {
    let mut service = Service::start("");
    let body = request([span(1)]);
    let mut sender = connect(&service, head(body.len()).replace("host:", "expect: 100-continue\r\nhost:"));
    assert_eq!(status_line(&sender), "HTTP/1.1 100");

    service.signal("TERM");
    eventually(|| TcpStream::connect(sender.peer_addr().unwrap()).err());
    sender.write_all(&body).unwrap();
    let mut answer = String::new();
    sender.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("HTTP/1.1 200"), "{answer}");
    assert!(eventually(|| service.exit_status()).success());

    service.restart();
    assert_eq!(service.count("SELECT count(*) FROM spans"), 1);
}
