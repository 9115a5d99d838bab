use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTracePartialSuccess;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::trace::v1::Span;
use tokio::runtime::Runtime;
use tonic::codec::CompressionEncoding::{self, Gzip, Zstd};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::service::Service;
use crate::service::spans::{message, padded, span, stored_after_restart};

fn export(
    service: &Service,
    compression: Option<CompressionEncoding>,
    spans: impl IntoIterator<Item = Span>,
) -> Result<Option<ExportTracePartialSuccess>, Box<Status>> {
    Runtime::new().unwrap().block_on(async {
        let client = TraceServiceClient::connect(service.otlp_grpc.clone()).await.unwrap();
        let mut client = compression.into_iter().fold(client, TraceServiceClient::send_compressed);
        let mut request = tonic::Request::new(message(spans));
        if let Some(token) = &service.token {
            request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok(client.export(request).await?.into_inner().partial_success)
    })
}

#[test]
fn spans_are_stored_with_any_compression_and_a_bad_one_is_refused_alone() {
    let mut service = Service::start("");
    for (number, compression) in (1..).zip([None, Some(Gzip), Some(Zstd)]) {
        assert_eq!(export(&service, compression, [padded(number, 5 << 20)]).unwrap(), None);
    }
    let partial = export(&service, None, [span(4), Span { span_id: vec![0; 8], ..span(5) }]).unwrap().unwrap();
    assert_eq!(partial.rejected_spans, 1);
    assert_eq!(partial.error_message, r#"the span "span 5" was refused: its span id is all zeros"#);
    assert_eq!(stored_after_restart(&mut service), [1, 2, 3, 4]);
}

#[test]
fn empty_requests_of_every_signal_are_accepted_on_either_port() {
    let service = Service::start("");
    Runtime::new().unwrap().block_on(async {
        let mut metrics = MetricsServiceClient::connect(service.otlp_grpc.clone()).await.unwrap();
        assert_eq!(
            metrics.export(ExportMetricsServiceRequest::default()).await.unwrap().into_inner().partial_success,
            None
        );
        let mut logs = LogsServiceClient::connect(service.otlp_http.clone()).await.unwrap();
        assert_eq!(logs.export(ExportLogsServiceRequest::default()).await.unwrap().into_inner().partial_success, None);
    });
}

#[test]
fn a_request_that_is_too_large_is_not_to_be_retried() {
    let service = Service::start("limits.request_size = '100kB'");
    for compression in [None, Some(Gzip), Some(Zstd)] {
        let status = export(&service, compression, [padded(1, 3_000_000)]).unwrap_err();
        assert_eq!((status.code(), status.get_details_retry_info().is_some()), (Code::ResourceExhausted, false));
        assert!(status.message().contains("limits.request_size, 100000 bytes"), "{status}");
    }
}

#[test]
fn a_full_disk_is_to_be_retried() {
    let service = Service::start("limits.min_free_disk = '1000000TB'");
    let status = export(&service, None, [span(1)]).unwrap_err();
    assert_eq!((status.code(), status.get_details_retry_info().is_some()), (Code::Unavailable, true));
    assert_eq!(service.get("/readyz").status(), 503);
    assert!(service.get("/healthz").text().unwrap().contains("senders are told to retry"));
}

#[test]
fn an_ingest_token_is_demanded_once_one_is_set() {
    let mut service = Service::start("auth.ingest.shop = 'sesame'");
    assert_eq!(export(&service, None, [span(1)]).unwrap_err().code(), Code::Unauthenticated);
    service.token = Some("sesame".into());
    assert_eq!(export(&service, None, [span(2)]).unwrap(), None);
    assert_eq!(stored_after_restart(&mut service), [2]);
}

#[test]
fn a_message_that_cannot_be_decoded_is_an_invalid_argument() {
    let service = Service::start("");
    let client = reqwest::blocking::Client::builder().no_proxy().http2_prior_knowledge().build().unwrap();
    let url = format!("{}/opentelemetry.proto.collector.trace.v1.TraceService/Export", service.otlp_grpc);
    let bodies: [&[u8]; 6] =
        [b"\0\0\0\0\x02\x0a\x05", b"\0\0\0\0\x09\x0a", b"\x01\0\0\0\x02no", b"", b"\x02\0\0\0\0", &[0; 10]];
    for body in bodies {
        let post = client.post(&url).header("content-type", "application/grpc").header("grpc-encoding", "gzip");
        assert_eq!(post.body(body).send().unwrap().headers()["grpc-status"], "3", "{body:?}");
    }
}
