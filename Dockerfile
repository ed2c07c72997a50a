# Untested: this image has never been built. See docs/install.md.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home melra \
    && install -d -o melra -g melra -m 0700 /data /workspace
COPY --from=build /src/target/release/melra /usr/local/bin/melra
USER 1000:1000
ENV MELRA_HOME=/data MELRA_WORKSPACE=/workspace
WORKDIR /workspace
VOLUME /data
# tini reaps what a command leaves behind.
ENTRYPOINT ["tini", "--", "melra"]
CMD ["serve"]
