# Redis, and the packages of integrations/celery and integrations/bullmq. Needs micromamba and npm.
install_redis() {
    micromamba create --quiet --yes --prefix "$E2E_CACHE/redis" --channel conda-forge redis-server
    ln -sf "$E2E_CACHE/redis/bin/redis-server" "$E2E_CACHE/bin/"
}

install_celery() {
    python3 -m venv "$E2E_CACHE/celery"
    "$E2E_CACHE/celery/bin/pip" install --quiet -r "$REPO/integrations/celery/requirements.txt" celery-types
}

install_bullmq() {
    mkdir -p "$E2E_CACHE/bullmq"
    cp "$REPO/integrations/bullmq/package.json" "$E2E_CACHE/bullmq/"
    npm install --prefix "$E2E_CACHE/bullmq" --ignore-scripts --no-package-lock --no-audit --no-fund
}

once redis /dev/null install_redis
once celery "$REPO/integrations/celery/requirements.txt" install_celery
once bullmq "$REPO/integrations/bullmq/package.json" install_bullmq
