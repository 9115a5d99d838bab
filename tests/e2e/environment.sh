# Sourced by tests/e2e/run and benches/run. What they install stays in $E2E_CACHE, so a second run is quick.
REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
E2E_CACHE=${E2E_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/queuelens-e2e}
PATH=$E2E_CACHE/venv/bin:$E2E_CACHE/bin:$PATH
export REPO E2E_CACHE PATH
mkdir -p "$E2E_CACHE/bin" "$E2E_CACHE/done"

# once NAME FILE COMMAND...: runs the command in a subshell, unless it has already succeeded with FILE as it is now.
once() (
    stamp=$E2E_CACHE/done/$1
    digest=$(cksum <"$2")
    shift 2
    exec 9>"$stamp.lock"
    flock 9
    if [[ ! -f $stamp || $(<"$stamp") != "$digest" ]]; then
        "$@"
        echo "$digest" >"$stamp"
    fi
)

# pip_install NAME FILE: installs a requirements file into the shared virtual environment.
pip_install() {
    once "pip-$1" "$2" flock "$E2E_CACHE/done/pip.lock" pip install --quiet --disable-pip-version-check -r "$2"
}

# install_topic TOPIC: installs what test_TOPIC.py needs.
install_topic() {
    local requirements=$REPO/tests/e2e/requirements/$1.txt script=$REPO/tests/e2e/install/$1.sh
    if [[ -f $requirements ]]; then pip_install "$1" "$requirements"; fi
    # shellcheck source=/dev/null
    if [[ -f $script ]]; then source "$script"; fi
}

once venv /dev/null python3 -m venv "$E2E_CACHE/venv"
install_topic base
