# Every setting that reaches a machine object or a pool's hash.
shoot:
  spec:
    kubernetes:
      kubelet:
        cpuManagerPolicy: static
        kubeReserved: {cpu: "0.08", memory: 1024Mi, pid: "20000"}
        evictionHard: {memoryAvailable: 100Mi, nodeFSAvailable: 5%}
    provider:
      workers:
        - name: rich
          machine: {type: small, architecture: amd64, image: {name: gardenlinux, version: 1877.4.0}}
          zones: [zone-a, zone-b, "3"]
          minimum: 2
          maximum: 5
          maxSurge: 75%
          maxUnavailable: 30%
          priority: 20
          volume: {size: 50Gi, type: standard}
          labels: {example.com/team: blue, tier: "1"}
          annotations: {example.com/note: "a <b> & c"}
          taints:
            - {key: example.com/dedicated, value: batch, effect: NoSchedule}
            - {key: example.com/slow, effect: PreferNoSchedule}
          machineControllerManager:
            machineDrainTimeout: 90m
            machineHealthTimeout: 10m
            machineCreationTimeout: 1200s
            machinePreserveTimeout: 48h
            autoPreserveFailedMachineMax: 2
            maxEvictRetries: 30
            nodeConditions: [KernelDeadlock, DiskPressure]
          clusterAutoscaler:
            scaleDownUtilizationThreshold: 0.5
            scaleDownGpuUtilizationThreshold: 0.75
            scaleDownUnneededTime: 30m
            scaleDownUnreadyTime: 1h
            maxNodeProvisionTime: 20m
          providerConfig:
            apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
            kind: WorkerConfig
            serverGroup: {policy: soft-anti-affinity}
            additionalSecurityGroups: [web, admin]
            machineLabels:
              - {name: zone/rack, value: r7, triggerRollingOnUpdate: true}
              - {name: cost, value: "42", triggerRollingOnUpdate: true}
              - {name: tier, value: gold}
            nodeTemplate:
              capacity: {memory: 7168Mi, example.com/dongle: 2}
              virtualCapacity: {example.com/slots: "1000"}
        - name: empty
          machine: {type: arm, architecture: arm64, image: {name: gardenlinux, version: 1877.4.0}}
          kubernetes: {version: 1.33.5}
          zones: [zone-b]
          minimum: 0
          maximum: 2
          maxSurge: 1
        - name: auto
          updateStrategy: AutoInPlaceUpdate
          machine: {type: premium, architecture: amd64, image: {name: gardenlinux, version: 1877.5.0+lts}}
          zones: [zone-a]
          minimum: 1
          maximum: 1
          maxUnavailable: 1
          machineControllerManager: {inPlaceUpdateTimeout: 25m, disableHealthTimeout: true}
          providerConfig:
            apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
            kind: WorkerConfig
            serverGroup: {policy: affinity}
        - name: manual
          updateStrategy: ManualInPlaceUpdate
          machine: {type: small, architecture: amd64, image: {name: gardenlinux, version: 1877.4.0}}
          zones: [zone-a]
          minimum: 1
          maximum: 1
  status:
    networking: {pods: [100.96.0.0/11, "2001:db8:0:2::/64"]}
    credentials:
      rotation:
        certificateAuthorities:
          phase: WaitingForWorkersRollout
          lastInitiationTime: "2025-03-05T07:08:09Z"
          pendingWorkersRollouts: [{name: manual, lastInitiationTime: "2024-01-02T03:04:05Z"}]
        serviceAccountKey: {phase: Completed, lastInitiationTime: "2025-06-07T08:09:10Z"}
cloudProfile:
  spec:
    providerConfig:
      rootDiskAvailabilityZone: ""
