//! An OTLP backend that answers from a script, and records what it accepts. It decodes with prost, which is strict.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use tonic::codec::CompressionEncoding;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Accept,
    AcceptAllBut(i64),
    BusyFor(u64),
    Down,
    WrongKey,
    Invalid,
    TooLarge,
}

#[derive(Default)]
pub struct Seen {
    /// The next replies. After them comes `Down` while `is_down`, else `Accept`.
    pub script: VecDeque<Reply>,
    pub is_down: bool,
    pub max_spans: Option<usize>,
    pub spans: Vec<Span>,
    pub calls: Vec<(Instant, HeaderMap)>,
}

#[derive(Clone, Default)]
pub struct Backend(pub Arc<Mutex<Seen>>);

impl Backend {
    /// Serves both protocols on one port, and returns the URL.
    pub async fn listen(&self) -> String {
        let grpc = TraceServiceServer::new(self.clone()).accept_compressed(CompressionEncoding::Gzip);
        let routes = tonic::service::Routes::new(grpc).into_axum_router();
        let routes = routes.route("/v1/traces", axum::routing::post(post).with_state(self.clone()));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        url
    }

    fn reply(&self, headers: HeaderMap, request: ExportTraceServiceRequest) -> (Reply, ExportTraceServiceResponse) {
        let spans = crate::simulator::spans_of(&request.encode_to_vec());
        let mut seen = self.0.lock();
        seen.calls.push((Instant::now(), headers));
        let reply = match seen.script.pop_front() {
            Some(reply) => reply,
            None if seen.is_down => Reply::Down,
            None if seen.max_spans.is_some_and(|max| spans.len() > max) => Reply::TooLarge,
            None => Reply::Accept,
        };
        let mut response = ExportTraceServiceResponse::default();
        match reply {
            Reply::Accept => seen.spans.extend(spans),
            Reply::AcceptAllBut(rejected_spans) => {
                seen.spans.extend(spans.into_iter().skip(rejected_spans as usize));
                response.partial_success =
                    Some(ExportTracePartialSuccess { rejected_spans, error_message: "old".into() });
            }
            _ => {}
        }
        (reply, response)
    }
}

async fn post(State(backend): State<Backend>, headers: HeaderMap, body: Bytes) -> axum::response::Response {
    let mut plain = body.to_vec();
    if headers.contains_key("content-encoding") {
        plain.clear();
        flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut plain).unwrap();
    }
    let (reply, response) = backend.reply(headers, ExportTraceServiceRequest::decode(&plain[..]).unwrap());
    match reply {
        Reply::Accept | Reply::AcceptAllBut(_) => response.encode_to_vec().into_response(),
        Reply::BusyFor(seconds) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
        }
        Reply::Down => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Reply::WrongKey => StatusCode::UNAUTHORIZED.into_response(),
        Reply::TooLarge => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
        Reply::Invalid => {
            let status = tonic_types::Status { message: "no such team: hunter2".into(), ..Default::default() };
            (StatusCode::BAD_REQUEST, status.encode_to_vec()).into_response()
        }
    }
}

#[tonic::async_trait]
impl TraceService for Backend {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, Status> {
        let (metadata, _, request) = request.into_parts();
        let (reply, response) = self.reply(metadata.into_headers(), request);
        Err(match reply {
            Reply::Accept | Reply::AcceptAllBut(_) => return Ok(response.into()),
            Reply::BusyFor(seconds) => {
                let hint = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
                Status::with_error_details(Code::ResourceExhausted, "busy", hint)
            }
            Reply::Down => Status::unavailable("down"),
            Reply::WrongKey => Status::unauthenticated("wrong key"),
            Reply::TooLarge => Status::resource_exhausted("too large"),
            Reply::Invalid => Status::invalid_argument("no such team: hunter2"),
        })
    }
}
