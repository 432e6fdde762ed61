shoot:
  spec:
    provider:
      workers:
        - &pool
          name: auto
          updateStrategy: AutoInPlaceUpdate
          machine: {type: small, architecture: amd64, image: {name: gardenlinux, version: 1877.4.0}}
          zones: [zone-a]
          minimum: 1
          maximum: 1
          maxSurge: 0
          maxUnavailable: 1
        - <<: *pool
          name: manual
          updateStrategy: ManualInPlaceUpdate
