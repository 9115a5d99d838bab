//! OTLP/HTTP, in protobuf and JSON.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::Response;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;

use super::body::{self, Compression};
use super::{Encoding, Export, Receiver, Refusal, Sender, Signal, refusal};
use crate::access::Denied;
use crate::otlp::validate::Refused;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

pub fn signal(path: &str) -> Option<Signal> {
    match path {
        "/v1/traces" => Some(Signal::Traces),
        "/v1/metrics" => Some(Signal::Metrics),
        "/v1/logs" => Some(Signal::Logs),
        _ => None,
    }
}

pub async fn export(
    receiver: &Receiver,
    signal: Option<Signal>,
    request: Request,
    sender: Result<Sender, Denied>,
) -> Response {
    let (head, mut body) = request.into_parts();
    let encoding = encoding(&head.headers);
    let result = async {
        let (sender, signal) = (sender?, signal.ok_or(Refusal::UnknownPath)?);
        require_post(&head)?;
        let encoding =
            encoding.ok_or(Refusal::Unsupported("Content-Type must be application/x-protobuf or application/json"))?;
        let compression = compression(&head.headers)?;
        let payload = receiver.read(signal, &mut body, receiver.size_limit()).await?;
        receiver.accept(Export { signal, encoding, compression, payload }, sender).await
    }
    .await;
    receiver.counts.request(signal, result.as_ref().err());
    match result {
        Ok(refused) => accepted(encoding.unwrap_or(Encoding::Json), refused),
        Err(refusal) => {
            body::discard(body);
            refused(encoding.unwrap_or(Encoding::Json), &refusal)
        }
    }
}

pub fn require_post(head: &Parts) -> Result<(), Refusal> {
    if head.method == Method::POST { Ok(()) } else { Err(Refusal::NotPost) }
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim();
    let known = [(PROTOBUF, Encoding::Protobuf), (JSON, Encoding::Json), ("application/protobuf", Encoding::Protobuf)];
    known.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(media_type)).map(|(_, encoding)| encoding)
}

fn compression(headers: &HeaderMap) -> Result<Option<Compression>, Refusal> {
    let Some(name) = headers.get(CONTENT_ENCODING) else { return Ok(None) };
    match &name.as_bytes().to_ascii_lowercase()[..] {
        b"" | b"identity" | b"none" => Ok(None),
        b"gzip" => Ok(Some(Compression::Gzip)),
        b"zstd" => Ok(Some(Compression::Zstd)),
        _ => Err(Refusal::Unsupported("Content-Encoding must be gzip or zstd, or be left out")),
    }
}

/// An export response in protobuf. Without refused spans it is empty, and so the same for every signal.
pub fn protobuf_response(refused: Option<Refused>) -> Vec<u8> {
    let partial_success = refused.map(|refused| ExportTracePartialSuccess {
        rejected_spans: refused.count as i64,
        error_message: refused.to_string(),
    });
    ExportTraceServiceResponse { partial_success }.encode_to_vec()
}

fn accepted(encoding: Encoding, refused: Option<Refused>) -> Response {
    let body = match (encoding, refused) {
        (Encoding::Protobuf, refused) => protobuf_response(refused).into(),
        (Encoding::Json, None) => "{}".into(),
        (Encoding::Json, Some(refused)) => {
            let partial = json!({ "rejectedSpans": refused.count.to_string(), "errorMessage": refused.to_string() });
            json!({ "partialSuccess": partial }).to_string().into()
        }
    };
    response(encoding, body)
}

fn refused(encoding: Encoding, refusal: &Refusal) -> Response {
    let ((status, code), message) = (refusal.codes(), refusal.to_string());
    let body = match encoding {
        Encoding::Protobuf => {
            tonic_types::Status { code: code.into(), message, details: Vec::new() }.encode_to_vec().into()
        }
        Encoding::Json => json!({ "code": i32::from(code), "message": message }).to_string().into(),
    };
    let mut response = response(encoding, body);
    *response.status_mut() = status;
    response.headers_mut().extend(match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, HeaderValue::from_static("POST"))),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, refusal::RETRY_AFTER.as_secs().into())),
        _ => None,
    });
    response
}

fn response(encoding: Encoding, body: Body) -> Response {
    let mut response = Response::new(body);
    let media_type = if encoding == Encoding::Json { JSON } else { PROTOBUF };
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
