//! The pages' files. They hold no data, so anyone may fetch them.

use std::borrow::Cow;
use std::io::Write;
use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::http::header::{
    ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH,
    REFERRER_POLICY, VARY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use xxhash_rust::xxh3::xxh3_64;

#[derive(rust_embed::Embed)]
#[folder = "dashboards/web/assets/"]
struct Assets;

const SHELL: &str = include_str!("../../dashboards/web/index.html");

/// `app.js` has a page for each.
const PAGES: [&str; 10] = [
    "/",
    "/queues/{*queue}",
    "/jobs",
    "/jobs/{job_key}",
    "/traces/{trace_id}",
    "/llm",
    "/alerts",
    "/sampling",
    "/sql",
    "/connect",
];

/// What the Connect page offers to copy into an application.
const INTEGRATIONS: [(&str, &str); 3] = [
    ("QueueTelemetryServiceProvider.php", include_str!("../../integrations/laravel/QueueTelemetryServiceProvider.php")),
    ("tracing.py", include_str!("../../integrations/celery/tracing.py")),
    ("telemetry.js", include_str!("../../integrations/bullmq/telemetry.js")),
];

/// Plotly probes for image formats with a `data:` address as it loads.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

pub fn pages() -> Router {
    let shell = get(async |request: HeaderMap| file(&request, "text/html", SHELL.as_bytes()));
    let router = PAGES.iter().fold(Router::new(), |router, path| router.route(path, shell.clone()));
    let router = INTEGRATIONS.into_iter().fold(router, |router, (name, text)| {
        let serve = get(async move |request: HeaderMap| file(&request, "text/plain", text.as_bytes()));
        router.route(&format!("/assets/integrations/{name}"), serve)
    });
    router.route("/assets/plotly.js", get(plotly)).route("/assets/{*path}", get(asset))
}

async fn asset(Path(path): Path<String>, request: HeaderMap) -> Response {
    match Assets::get(&path) {
        Some(found) => file(&request, found.metadata.mimetype(), found.data),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Browsers ask again each time and are told that their copy stands, so an upgrade shows at once.
fn file(request: &HeaderMap, media_type: &str, body: impl Into<Cow<'static, [u8]>>) -> Response {
    let body = body.into();
    let tag = format!("\"{:016x}\"", xxh3_64(&body));
    let headers = [
        (ETAG, tag.as_str()),
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
    ];
    if mentions(request, IF_NONE_MATCH, &tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, [(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], body).into_response()
}

fn mentions(request: &HeaderMap, header: axum::http::HeaderName, word: &str) -> bool {
    request.get(header).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(word))
}

/// The plotly crate offers plotly.js only inside HTML, ahead of MathJax.
fn plotly_source() -> Vec<u8> {
    let html = plotly::Plot::offline_js_sources();
    let script = html.split_once('>').and_then(|(_, rest)| rest.split_once("</script>"));
    script.expect("the first element is plotly.js").0.into()
}

/// Made on the first request, so that a server whose pages nobody opens holds none of it.
static PLOTLY_GZIP: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    let written = encoder.write_all(&plotly_source()).and_then(|()| encoder.finish());
    written.expect("writing to memory cannot fail")
});

async fn plotly(request: HeaderMap) -> Response {
    let answer = tokio::task::spawn_blocking(move || {
        if mentions(&request, ACCEPT_ENCODING, "gzip") {
            ([(CONTENT_ENCODING, "gzip")], file(&request, "text/javascript", PLOTLY_GZIP.as_slice())).into_response()
        } else {
            file(&request, "text/javascript", plotly_source())
        }
    });
    ([(VARY, "accept-encoding")], answer.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)).into_response()
}
