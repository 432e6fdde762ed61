# The Shoot has no node CIDR: metal-api chooses it.
shoot:
  metadata: {name: demo, namespace: garden-dev, uid: 6f1d3c52-8a47-4b1e-9c30-5d2e7a9b4f18}
  spec:
    region: lab
    kubernetes: {version: 1.34.3}
    networking: {pods: 100.96.0.0/11, services: 100.64.0.0/13, ipFamilies: [IPv4]}
    provider:
      type: metal
      infrastructureConfig:
        apiVersion: metal.provider.extensions.gardener.cloud/v1alpha1
        kind: InfrastructureConfig
        projectID: 00000000-0000-0000-0000-000000000001
        partitionID: part-a
        firewall:
          size: c1-small-x86
          image: firewall-ubuntu-3.0.20240101
          autoUpdateMachineImage: true
          networks: [internet]
          rateLimits: [{networkID: internet, rateLimit: 100}]
          egressRules: [{networkID: internet, ips: [203.0.113.10]}]
      workers:
        - name: main
          machine: {type: c1-xlarge-x86, architecture: amd64, image: {name: ubuntu, version: "24.4"}}
          labels: {team: blue}
          minimum: 2
          maximum: 3
          maxSurge: 1
          maxUnavailable: 0
  status: {technicalID: shoot--dev--demo}
cloudProfile:
  metadata: {name: sandbox}
  spec:
    type: metal
    machineTypes:
      - {name: c1-xlarge-x86, cpu: "24", gpu: "0", memory: 192Gi}
    providerConfig:
      apiVersion: metal.provider.extensions.gardener.cloud/v1alpha1
      kind: CloudProfileConfig
      metalControlPlanes:
        lab:
          endpoint: CLOUD_URL
          firewallControllerVersions:
            - {version: v2.3.10, url: "https://images.example.com/firewall-controller", classification: supported}
          nftablesExporter: {version: v0.4.3, url: "https://images.example.com/nftables-exporter"}
          partitions:
            part-a: {firewallTypes: [c1-small-x86]}
