# Prometheus and promtool, unpacked from Debian's package so that no service starts. conda-forge's has no promtool.
unpack_prometheus() {
    mkdir -p "$E2E_CACHE/prometheus/lists/partial"
    cd "$E2E_CACHE/prometheus"
    local apt=(apt-get --quiet=2 --option "Dir::State::Lists=$PWD/lists" --option "Dir::Cache=$PWD")
    "${apt[@]}" update
    "${apt[@]}" download prometheus
    dpkg-deb --extract prometheus_*.deb .
    ln -sf "$PWD"/usr/bin/{prometheus,promtool} "$E2E_CACHE/bin/"
}

once prometheus "${BASH_SOURCE[0]}" unpack_prometheus
