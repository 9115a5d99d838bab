# Installs Debian's Chromium, unless one is on the PATH.
if ! command -v chromium >/dev/null; then
    as_root=()
    if ((EUID != 0)); then as_root=(sudo); fi
    "${as_root[@]}" apt-get --quiet=2 update
    "${as_root[@]}" apt-get --quiet=2 install --no-install-recommends chromium fonts-dejavu-core
fi
