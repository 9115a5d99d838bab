//! Tokens, the dashboard's login, other web pages, and TLS.

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tonic::transport::{Certificate, Channel, ClientTlsConfig};

use super::{problems, refusal_to_start};
use crate::service::spans::{message, request, span, stored_after_restart};
use crate::service::{PROTOBUF, Service, binary, eventually};

const TOKENS: &str = r#"[auth]
read = "reader"
admin = "boss"
ingest = { shop = ["old", "new"], blog = "blogger" }
"#;

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

fn query(service: &Service) -> RequestBuilder {
    service.request(Method::POST, "/api/sql").json(&json!({ "sql": "SELECT 1" }))
}

fn import(service: &Service) -> RequestBuilder {
    service.request(Method::POST, "/api/import").header("content-type", PROTOBUF)
}

#[test]
fn each_token_opens_only_its_own_doors() {
    let mut service = Service::start(TOKENS);
    for (token, ingest, read, administer) in [
        (None, 401, 401, 401),
        (Some("bos"), 401, 401, 401),
        (Some("new"), 200, 401, 401),
        (Some("reader"), 401, 200, 403),
        (Some("boss"), 401, 200, 200),
    ] {
        service.token = token.map(str::to_owned);
        let got = (status(service.otlp("/v1/traces", PROTOBUF)), status(query(&service)), status(import(&service)));
        assert_eq!(got, (ingest, read, administer), "{token:?}");
        for path in ["/metrics", "/api/schema", "/api/doctor", "/api/session"] {
            assert_eq!(service.get(path).status(), read, "{path} with {token:?}");
        }
        assert_eq!(service.get("/readyz").status(), 200);
        assert_eq!(problems(&service), if read == 200 { "{}" } else { "null" });
    }
}

#[test]
fn an_ingest_token_names_the_application() {
    let mut service = Service::start(TOKENS);
    for (number, header) in (1..).zip(["Bearer old", "bearer new", "Bearer%20blogger"]) {
        let post = service.otlp("/v1/traces", PROTOBUF).header("authorization", header);
        assert_eq!(status(post.header("queuelens-application", "other").body(request([span(number)]))), 200);
    }
    service.token = Some("boss".into());
    stored_after_restart(&mut service);
    let rows = service.sql("SELECT application FROM spans ORDER BY span_id");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["application"])), ["shop", "shop", "blog"]);
}

#[test]
fn a_login_outlives_a_restart_and_ends_with_its_token() {
    let mut service = Service::start(TOKENS);
    assert_eq!(service.post("/api/login", &json!({ "token": "new" })).status(), 401);
    let login = service.post("/api/login", &json!({ "token": "reader" }));
    let set_cookie = login.headers()["set-cookie"].to_str().unwrap().to_owned();
    assert!(set_cookie.contains("HttpOnly; SameSite=Strict") && !set_cookie.contains("reader"));
    assert_eq!(login.json::<Value>().unwrap()["role"], "read");
    let cookie = set_cookie.split(';').next().unwrap();

    service.restart();
    assert_eq!(status(query(&service).header("cookie", cookie)), 200);
    assert_eq!(status(import(&service).header("cookie", cookie)), 403);
    assert_eq!(status(query(&service).header("cookie", cookie).header("origin", "http://localhost:1")), 403);

    service.write_config(&TOKENS.replace("reader", "replaced"));
    eventually(|| (status(query(&service).header("cookie", cookie)) == 401).then_some(()));
}

#[test]
fn another_web_page_can_neither_read_nor_write_a_loopback_server() {
    let service = Service::start("server.allowed_hosts = ['lens.test']");
    let schema = || service.request(Method::GET, "/api/schema");
    let rebound = |request: RequestBuilder| {
        request.header("host", "rebound.test:4380").header("origin", "http://rebound.test:4380")
    };
    for refused in [
        query(&service).header("origin", "https://other.test"),
        query(&service).header("origin", "null"),
        import(&service).header("sec-fetch-site", "same-site"),
        schema().header("sec-fetch-site", "cross-site"),
        rebound(query(&service)).header("sec-fetch-site", "same-origin"),
        schema().header("host", "127.0.0.1.rebound.test"),
        service.request(Method::GET, "/healthz").header("host", "rebound.test"),
        rebound(service.otlp("/v1/traces", PROTOBUF)),
    ] {
        let response = refused.send().unwrap();
        assert!(
            response.status() == 403 && !response.headers().contains_key("access-control-allow-origin"),
            "{response:?}"
        );
    }
    for allowed in [
        query(&service).header("origin", &service.web),
        query(&service).header("origin", "https://proxy.test").header("sec-fetch-site", "same-origin"),
        schema().header("host", "localhost:4380"),
        schema().header("host", "[::1]:4380"),
        schema().header("host", "lens.test"),
        service.otlp("/v1/traces", PROTOBUF).header("host", "host.docker.internal:4318"),
    ] {
        assert_eq!(status(allowed), 200);
    }
}

#[test]
fn the_web_port_is_not_opened_to_other_machines_without_a_token() {
    let service = Service::stopped("auth.ingest.shop = 'sesame'");
    let mut serve = binary();
    // A documentation address, which no machine has: even a faulty server could not listen there.
    serve.current_dir(&service.home).args([
        "serve",
        "--otlp-grpc=127.0.0.1:0",
        "--otlp-http=127.0.0.1:0",
        "--web=192.0.2.1:0",
    ]);
    assert!(refusal_to_start(serve).contains("so it needs a token"));
}

/// Writes a new certificate and its key, and gives the certificate.
fn issue_certificate(service: &Service) -> String {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(service.home.path().join("cert.pem"), issued.cert.pem()).unwrap();
    std::fs::write(service.home.path().join("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    issued.cert.pem()
}

fn trusting(certificate: &str) -> Client {
    let root = reqwest::Certificate::from_pem(certificate.as_bytes()).unwrap();
    Client::builder().no_proxy().tls_built_in_root_certs(false).add_root_certificate(root).build().unwrap()
}

#[test]
fn every_port_speaks_only_tls_and_a_renewed_certificate_is_picked_up() {
    let mut service = Service::stopped("tls = { certificate = 'cert.pem', key = 'key.pem' }\nauth.read = 'reader'");
    assert!(refusal_to_start(service.serve_command()).contains("cannot read tls.certificate, cert.pem"));
    let certificate = issue_certificate(&service);
    (service.client, service.token) = (trusting(&certificate), Some("reader".into()));
    service.restart();

    service.export(request([span(1)]));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&certificate));
        let channel = Channel::from_shared(service.otlp_grpc.clone()).unwrap().tls_config(tls).unwrap().connect().await;
        TraceServiceClient::new(channel.unwrap()).export(message([span(2)])).await.unwrap();
    });
    for url in [&service.web, &service.otlp_http, &service.otlp_grpc] {
        assert!(service.client.get(url.replace("https:", "http:")).send().is_err());
    }
    let login = service.post("/api/login", &json!({ "token": "reader" }));
    assert!(login.headers()["set-cookie"].to_str().unwrap().ends_with("; Secure"));
    assert!(service.cli(&["doctor", "--ca-cert", "cert.pem"]).stderr.is_empty());
    assert_eq!(stored_after_restart(&mut service), [1, 2]);

    service.client = trusting(&issue_certificate(&service));
    eventually(|| service.request(Method::GET, "/readyz").send().ok());
}
