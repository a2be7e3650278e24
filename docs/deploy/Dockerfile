# From the repository's root: docker build -f docs/deploy/Dockerfile -t roostdb .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p roostdb

FROM debian:bookworm-slim
COPY --from=build /src/target/release/roostdb /usr/local/bin/roostdb
RUN install -d -o 10001 -g 10001 -m 700 /data
USER 10001:10001
# A directory within the volume, because the node does not get to choose the volume's mode.
ENV ROOSTDB_LISTEN=0.0.0.0:7433 ROOSTDB_DATA=/data/node
VOLUME /data
EXPOSE 7433
ENTRYPOINT ["roostdb"]
CMD ["serve"]
