//! OTLP/gRPC, through tonic with a codec that leaves messages as bytes.

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytes::{Buf, BufMut, Bytes};
use tonic::codec::{CompressionEncoding, DecodeBuf, Decoder, EncodeBody, EncodeBuf, Encoder, HEADER_SIZE, Streaming};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::body::Payload;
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
        // Tonic would allocate whatever length a stream announces, so it only gets bodies that have arrived.
        let framed = receiver.read(signal, &mut body, limit + HEADER_SIZE).await.map_err(|refusal| match refusal {
            Refusal::TooLarge(_) => Refusal::TooLarge(limit),
            other => other,
        })?;
        let payload = only_message(framed, compression, limit).await?;
        receiver.accept(Export { signal, encoding: Encoding::Protobuf, compression: None, payload }, sender).await
    }
    .await;
    receiver.counts.request(signal, result.as_ref().err());
    match result {
        Ok(refused) => reply(http::protobuf_response(refused)),
        Err(refusal) => status(&refusal).into_http(),
    }
}

fn compression(headers: &HeaderMap) -> Result<Option<CompressionEncoding>, Refusal> {
    match headers.get("grpc-encoding").map(|name| name.as_bytes()) {
        None | Some(b"identity") => Ok(None),
        Some(b"gzip") => Ok(Some(CompressionEncoding::Gzip)),
        Some(b"zstd") => Ok(Some(CompressionEncoding::Zstd)),
        Some(_) => Err(Refusal::Unsupported("grpc-encoding must be gzip, zstd or identity")),
    }
}

async fn only_message(
    framed: Payload,
    compression: Option<CompressionEncoding>,
    limit: usize,
) -> Result<Payload, Refusal> {
    let (Payload { bytes, mut charge }, refusal) = (framed, |status: Status| match status.code() {
        // OTLP senders would retry OUT_OF_RANGE for ever.
        Code::OutOfRange | Code::ResourceExhausted => Refusal::TooLarge(limit),
        _ => Refusal::Undecodable(status.message().to_owned()),
    });
    // Tonic would copy the usual message, which is not compressed.
    if let [0, a, b, c, d, message @ ..] = &bytes[..]
        && u32::from_be_bytes([*a, *b, *c, *d]) as usize == message.len()
    {
        return Ok(Payload { bytes: bytes.slice(HEADER_SIZE..), charge });
    }
    let charged = bytes.len();
    let mut messages = Streaming::new_request(Raw, Body::from(bytes), compression, Some(limit));
    let (Some(bytes), None) = (messages.message().await.map_err(refusal)?, messages.message().await.map_err(refusal)?)
    else {
        return Err(Refusal::Undecodable("an export call holds exactly one message".into()));
    };
    charge.add(bytes.len().saturating_sub(charged))?;
    Ok(Payload { bytes, charge })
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

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}
