//! OTLP/gRPC.

use std::error::Error;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Extensions, Request, Status};
use tonic_types::StatusExt;

use super::answer::Answer;
use super::read_pem;
use crate::config::forward::{Compression, ForwardConfig};

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

pub(super) struct Client {
    grpc: tonic::client::Grpc<Channel>,
    metadata: MetadataMap,
}

impl Client {
    pub fn new(config: &ForwardConfig) -> Result<Self> {
        // Without pings, a connection whose peer has vanished would take every retry with it.
        let mut endpoint = Endpoint::from_shared(config.url.0.to_string())?
            .connect_timeout(config.timeout.0)
            .http2_keep_alive_interval(config.timeout.0);
        if config.url.0.scheme() == "https" {
            let mut tls = match &config.ca {
                Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read_pem(ca)?)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            if let (Some(cert), Some(key)) = (&config.cert, &config.key) {
                tls = tls.identity(Identity::from_pem(read_pem(cert)?, read_pem(key)?));
            }
            endpoint = endpoint.tls_config(tls)?;
        }
        // Go's servers compress the answer as the request was, whatever the client says that it accepts.
        let grpc = tonic::client::Grpc::new(endpoint.connect_lazy()).accept_compressed(CompressionEncoding::Gzip);
        let grpc = match config.compression {
            Compression::Gzip => grpc.send_compressed(CompressionEncoding::Gzip),
            Compression::None => grpc,
        };
        Ok(Self { grpc, metadata: MetadataMap::from_headers(config.headers.0.clone()) })
    }

    pub async fn export(&self, request: Bytes) -> Answer {
        let mut grpc = self.grpc.clone();
        if let Err(error) = grpc.ready().await {
            return Answer::unreachable(error);
        }
        let request = Request::from_parts(self.metadata.clone(), Extensions::new(), request);
        match grpc.unary(request, PathAndQuery::from_static(EXPORT), Encoded).await {
            Ok(response) => Answer::accepted(response.get_ref()),
            // Only a status made on this side has a source.
            Err(status) if status.source().is_some() => Answer::unreachable(status),
            Err(status) => answer(&status),
        }
    }
}

fn answer(status: &Status) -> Answer {
    let why = format!("it answered {:?} {}", status.code(), status.message());
    let hint = status.get_details_retry_info().map(|info| info.retry_delay);
    match status.code() {
        Code::ResourceExhausted if hint.is_none() => Answer::TooLarge,
        // How servers built on tonic say it.
        Code::OutOfRange if status.message().contains("too large") => Answer::TooLarge,
        Code::InvalidArgument | Code::AlreadyExists | Code::FailedPrecondition | Code::Internal | Code::Unknown => {
            Answer::Refused { why }
        }
        _ => Answer::Later { hint: hint.flatten(), why },
    }
}

/// Passes messages that are already protobuf.
#[derive(Clone, Copy)]
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
