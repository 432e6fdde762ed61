# Trowel on simulated clouds. See docs/guides/installing.md.
#
#   docker compose up --build
#
# Calls travel in plaintext and nobody is authenticated, so no port is published.
name: trowel

x-trowel: &trowel
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  sandbox:
    <<: *trowel
    command: [sandbox, "--listen=0.0.0.0:5080"]

  service:
    <<: *trowel
    command:
      - serve
      - --listen=0.0.0.0:50051
      - --allow-plaintext
      - --config=/examples/settings/compose.yaml
      - --metal-config=/examples/settings/metal.yaml
      - --metrics-listen=0.0.0.0:8080
    volumes: ["./examples:/examples:ro"]
    deploy: {replicas: 3}
    stop_grace_period: 75s
    depends_on: [sandbox]

  # Makes one call. The examples expect the sandbox on loopback, and here it has a name.
  grpcurl:
    image: fullstorydev/grpcurl:v1.9.3-alpine
    entrypoint:
      - sh
      - -c
      - sed 's/127[.]0[.]0[.]1:5080/sandbox:5080/' "/examples/grpcurl/$$1" | grpcurl -plaintext -d @ service:50051 "$$2"
      - grpcurl
    command: [infrastructure.json, trowel.v1.InfrastructureActuator/Reconcile]
    volumes: ["./examples:/examples:ro"]
    # The service may not listen yet. With `depends_on`, `run` would undo a `--scale` of the service.
    restart: on-failure:10

  # Works on every Infrastructure and Worker in the cluster of ./kubeconfig. It runs only if SHIM_USER is set.
  shim:
    <<: *trowel
    # 01 or 0. A profile would hide the shim from a plain `docker compose down`, and leave it running.
    deploy: {replicas: "0${SHIM_USER:+1}"}
    command:
      - shim
      - gardener
      - --service=http://service:50051
      - --allow-plaintext
      - --kubeconfig=/kubeconfig
      - --leader-election-namespace=trowel
      - --metrics-listen=0.0.0.0:8080
    # Whoever may read the kubeconfig.
    user: ${SHIM_USER:-1000}
    volumes:
      - type: bind
        source: ${SHIM_KUBECONFIG:-./kubeconfig}
        target: /kubeconfig
        read_only: true
        bind: {create_host_path: false}
    # It exits when it loses its Lease.
    restart: on-failure
    stop_grace_period: 30s
    depends_on: [service]
