# Builds $E2E_CACHE/bin/otelcol from its Go modules. Needs Go.
build_collector() {
    mkdir -p "$E2E_CACHE/collector"
    cd "$E2E_CACHE/collector"
    go run go.opentelemetry.io/collector/cmd/builder@v0.166.0 --config "$REPO/integrations/collector/manifest.yaml"
    mv otelcol "$E2E_CACHE/bin/otelcol"
}

once collector "$REPO/integrations/collector/manifest.yaml" build_collector
