# Installs SeaweedFS, an S3 server, from conda-forge. Needs micromamba.
install_seaweedfs() {
    rm -rf "$E2E_CACHE/seaweedfs"
    micromamba create --quiet --yes --prefix "$E2E_CACHE/seaweedfs" --channel conda-forge seaweedfs
    ln -sf "$E2E_CACHE/seaweedfs/bin/weed" "$E2E_CACHE/bin/weed"
}

once seaweedfs "$REPO/tests/e2e/install/storage.sh" install_seaweedfs
