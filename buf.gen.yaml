# Run by scripts/generate.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package
      path: trowel/v1
      value: trowel.test/go/trowelv1
plugins:
  - local: [go, -C, go, tool, protoc-gen-go]
    out: go/trowelv1
    opt: module=trowel.test/go/trowelv1
  - local: [go, -C, go, tool, protoc-gen-go-grpc]
    out: go/trowelv1
    opt: module=trowel.test/go/trowelv1
