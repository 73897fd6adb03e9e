FROM docker.io/library/rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin sluice && install -D target/release/sluice /image/usr/local/bin/sluice
# The image holds the binary, the few libraries it links, the certificate authorities and an empty cache.
RUN ldd /image/usr/local/bin/sluice | grep -o '/[^ ]*' | xargs cp --parents -t /image /etc/ssl/certs/ca-certificates.crt \
    && mkdir /cache

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /cache /var/cache/sluice
USER 65532:65532
# Sluice refuses this address until `auth.keys` or `auth.open` is set.
ENV SLUICE_SERVER__LISTEN=0.0.0.0:8080 SLUICE_CACHE__DIR=/var/cache/sluice SLUICE_LOG__FORMAT=json
VOLUME /var/cache/sluice
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["/usr/local/bin/sluice", "health"]
ENTRYPOINT ["/usr/local/bin/sluice"]
CMD ["serve"]
