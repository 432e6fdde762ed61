# Every test starts from this. The other files here are merge patches on it.
shoot:
  metadata: {name: demo, namespace: garden-dev, uid: 6f1d3c52-8a47-4b1e-9c30-5d2e7a9b4f18}
  spec:
    region: RegionOne
    kubernetes: {version: 1.34.3}
    networking: {nodes: 10.250.0.0/19, pods: 100.96.0.0/11, services: 100.64.0.0/13, ipFamilies: [IPv4]}
    provider:
      type: openstack
      infrastructureConfig:
        apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
        kind: InfrastructureConfig
        floatingPoolName: public
        networks: {workers: 10.250.0.0/19}
      workers:
        - name: main
          machine: &machine {type: small, architecture: amd64, image: {name: gardenlinux, version: 1877.4.0}}
          zones: [zone-a, zone-b]
          minimum: 2
          maximum: 6
          maxSurge: 2
          maxUnavailable: 0
        - name: spread
          machine: *machine
          zones: [zone-a]
          minimum: 1
          maximum: 1
          maxSurge: 1
          maxUnavailable: 0
          providerConfig:
            apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
            kind: WorkerConfig
            serverGroup: {policy: anti-affinity}
  status: {technicalID: shoot--dev--demo}
cloudProfile:
  metadata: {name: sandbox}
  spec:
    type: openstack
    machineTypes:
      - {name: small, cpu: "2", gpu: "0", memory: 8Gi}
      - {name: arm, cpu: "4", gpu: "0", memory: 16Gi, architecture: arm64}
      - {name: premium, cpu: "8", gpu: "1", memory: 32Gi, storage: {class: premium, type: fast, size: 64Gi}}
    providerConfig:
      apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
      kind: CloudProfileConfig
      keystoneURL: CLOUD_URL
      dnsServers: [192.0.2.53, 192.0.2.54]
      machineImages:
        - name: gardenlinux
          versions:
            - version: 1877.4.0
              regions:
                - {name: RegionOne, id: image-amd64}
                - {name: RegionOne, id: image-arm64, architecture: arm64}
            - {version: 1877.5.0+lts, image: gardenlinux-lts}
