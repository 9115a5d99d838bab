//! OTLP/gRPC. A message is read and decompressed as an HTTP body is, within the same limits; tonic writes the answer.

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytes::{Buf, BufMut};
use tonic::Status;
use tonic::codec::{EncodeBody, EncodeBuf, Encoder, HEADER_SIZE};
use tonic_types::{ErrorDetails, StatusExt};

use super::body::{Compression, Payload};
use super::refusal::RETRY_AFTER;
use super::{Encoding, Export, Receiver, Refusal, Sender, Signal, http};
use crate::access::Denied;

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|media_type| media_type.as_bytes().starts_with(b"application/grpc"))
}

fn signal(path: &str) -> Option<Signal> {
    match path.strip_prefix("/opentelemetry.proto.collector.")? {
        "trace.v1.TraceService/Export" => Some(Signal::Traces),
        "metrics.v1.MetricsService/Export" => Some(Signal::Metrics),
        "logs.v1.LogsService/Export" => Some(Signal::Logs),
        _ => None,
    }
}

pub async fn export(receiver: &Receiver, request: Request, sender: Result<Sender, Denied>) -> Response {
    let (head, mut body) = request.into_parts();
    let signal = signal(head.uri.path());
    let result = async {
        let (sender, signal) = (sender?, signal.ok_or(Refusal::UnknownPath)?);
        http::require_post(&head)?;
        let (compression, limit) = (compression(&head.headers)?, receiver.size_limit());
        let framed = receiver.read(signal, &mut body, limit + HEADER_SIZE).await.map_err(|refusal| match refusal {
            Refusal::TooLarge(_) => Refusal::TooLarge(limit),
            other => other,
        })?;
        let (payload, compression) = only_message(framed, compression)?;
        receiver.accept(Export { signal, encoding: Encoding::Protobuf, compression, payload }, sender).await
    }
    .await;
    receiver.counts.request(signal, result.as_ref().err());
    match result {
        Ok(refused) => reply(http::protobuf_response(refused)),
        Err(refusal) => status(&refusal).into_http(),
    }
}

fn compression(headers: &HeaderMap) -> Result<Option<Compression>, Refusal> {
    match headers.get("grpc-encoding").map(|name| name.as_bytes()) {
        None | Some(b"identity") => Ok(None),
        Some(b"gzip") => Ok(Some(Compression::Gzip)),
        Some(b"zstd") => Ok(Some(Compression::Zstd)),
        Some(_) => Err(Refusal::Unsupported("grpc-encoding must be gzip, zstd or identity")),
    }
}

/// A call's message, and how it is compressed: each message says whether it uses the call's `grpc-encoding`.
fn only_message(mut framed: Payload, named: Option<Compression>) -> Result<(Payload, Option<Compression>), Refusal> {
    let undecodable = |problem: &str| Err(Refusal::Undecodable(problem.into()));
    let header = (framed.bytes.try_get_u8(), framed.bytes.try_get_u32());
    match header {
        (_, length) if length != Ok(framed.bytes.len() as u32) => {
            undecodable("an export call holds exactly one message, whole")
        }
        (Ok(0), _) => Ok((framed, None)),
        (Ok(1), _) if named.is_some() => Ok((framed, named)),
        _ => undecodable("the message is marked as compressed, but not as grpc-encoding says"),
    }
}

fn reply(message: Vec<u8>) -> Response {
    let messages = futures::stream::iter([Ok(message)]);
    let mut response = Response::new(Body::new(EncodeBody::new_server(Raw, messages, None, Default::default(), None)));
    response.headers_mut().insert(CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    response
}

fn status(refusal: &Refusal) -> Status {
    let (code, message) = (refusal.codes().1, refusal.to_string());
    if refusal.is_retryable() {
        Status::with_error_details(code, message, ErrorDetails::with_retry_info(Some(RETRY_AFTER)))
    } else {
        Status::new(code, message)
    }
}

struct Raw;

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}
