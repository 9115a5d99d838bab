# psql, and the program in tests/e2e/pgx. Needs micromamba and Go.
install_psql() {
    micromamba create --quiet --yes --prefix "$E2E_CACHE/postgresql" --channel conda-forge postgresql
    ln -sf "$E2E_CACHE/postgresql/bin/psql" "$E2E_CACHE/bin/psql"
}

once psql /dev/null install_psql
(cd "$REPO/tests/e2e/pgx" && go build -o "$E2E_CACHE/bin/pgx-client" .)
