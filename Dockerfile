FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --no-track --profile dist --path . --root /usr/local
# The image gets the program, the libraries that it links, and the CA roots. It has no shell.
RUN mkdir /image && cp --parents --dereference --target-directory /image /usr/local/bin/trowel \
    $(ldd /usr/local/bin/trowel | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
COPY LICENSE /
USER 65532:65532
EXPOSE 50051
ENTRYPOINT ["/usr/local/bin/trowel"]
CMD ["--help"]
