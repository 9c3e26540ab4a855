# Everything in the image, under /rootfs. scripts/image.sh puts a directory in this stage's place.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY scripts/helm.sh scripts/
ARG HELM_DOWNLOADS
RUN scripts/helm.sh /rootfs/usr/local/bin/helm
COPY . .
RUN binary=$(scripts/binary.sh) \
 && install -D -m 0755 "$binary" /rootfs/usr/local/bin/fedsync \
 && scripts/notices.sh > THIRD-PARTY-NOTICES \
 && install -D -m 0644 -t /rootfs/usr/share/doc/fedsync LICENSE THIRD-PARTY-NOTICES \
 && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /rootfs/etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /rootfs/ /
LABEL org.opencontainers.image.title="fedsync" \
      org.opencontainers.image.description="Keeps federated resources in sync across Kubernetes clusters" \
      org.opencontainers.image.licenses="Apache-2.0"
# Exec plugins keep caches under HOME, and charts are rendered there, so the chart mounts a volume on it.
ENV PATH=/usr/local/bin HOME=/tmp
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/fedsync"]
