# From the repository's root:  docker build -f deploy/Dockerfile -t siding:0.2.0 .

# This image has the C and C++ compilers, make and perl that the build needs.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/siding /siding

FROM docker.io/library/debian:bookworm-slim
# OpenShift runs the image as another user, always in group 0.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --gid 0 --no-create-home --home-dir /var/lib/siding --shell /usr/sbin/nologin siding \
    && install -d -o 10001 -g 0 -m 770 /var/lib/siding
COPY --from=build /siding /usr/local/bin/siding
COPY LICENSE /usr/share/doc/siding/LICENSE
# Mount queues.toml here, and a volume for whatever Siding writes at /var/lib/siding.
WORKDIR /etc/siding
# A number, so that Kubernetes can tell that it is not root.
USER 10001:0
EXPOSE 8480
ENTRYPOINT ["siding"]
CMD ["serve"]
