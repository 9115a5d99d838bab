# Unpacks Debian's Alertmanager to $E2E_CACHE/bin. Installing the package would start it as a service.
unpack_alertmanager() {
    rm -rf "$E2E_CACHE/alertmanager"
    mkdir -p "$E2E_CACHE/alertmanager"
    cd "$E2E_CACHE/alertmanager"
    apt-get download prometheus-alertmanager || { apt-get update && apt-get download prometheus-alertmanager; }
    dpkg -x prometheus-alertmanager_*.deb .
    mv usr/bin/prometheus-alertmanager "$E2E_CACHE/bin/"
}

once alertmanager "$REPO/tests/e2e/install/alerts.sh" unpack_alertmanager
# This build reads its templates from a fixed path, so the first run needs root.
if [[ ! -f /usr/share/prometheus/alertmanager/default.tmpl ]]; then
    install -D -m 644 -t /usr/share/prometheus/alertmanager "$E2E_CACHE"/alertmanager/usr/share/prometheus/alertmanager/*.tmpl
fi
