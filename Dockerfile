FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --root /out \
    && strip /out/bin/queuelens \
    && mkdir /out/data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/queuelens /usr/local/bin/queuelens
COPY --from=build --chown=65532:65532 /out/data /data
# Off loopback, the web port needs a token: give QUEUELENS_AUTH__ADMIN.
ENV QUEUELENS_SERVER__DATA_DIR=/data \
    QUEUELENS_SERVER__OTLP_GRPC=0.0.0.0:4317 \
    QUEUELENS_SERVER__OTLP_HTTP=0.0.0.0:4318 \
    QUEUELENS_SERVER__WEB=0.0.0.0:4380
VOLUME /data
EXPOSE 4317 4318 4380
WORKDIR /etc/queuelens
ENTRYPOINT ["/usr/local/bin/queuelens"]
CMD ["serve"]
