# The same machine types and images, in the CloudProfile's newer form.
cloudProfile:
  spec:
    machineCapabilities:
      - {name: architecture, values: [amd64, arm64]}
      - {name: firmware, values: [uefi, bios]}
    machineTypes:
      - {name: small, cpu: "2", gpu: "0", memory: 8Gi, capabilities: {architecture: [amd64]}}
      - {name: arm, cpu: "4", gpu: "0", memory: 16Gi, capabilities: {architecture: [arm64]}}
      - name: premium
        cpu: "8"
        gpu: "1"
        memory: 32Gi
        storage: {class: premium, type: fast, size: 64Gi}
        capabilities: {architecture: [amd64], firmware: [bios]}
    providerConfig:
      machineImages:
        - name: gardenlinux
          versions:
            - version: 1877.4.0
              capabilityFlavors:
                - {capabilities: {architecture: [amd64], firmware: [bios]}, regions: [{name: RegionOne, id: image-bios}]}
                - {capabilities: {architecture: [amd64], firmware: [uefi]}, regions: [{name: RegionOne, id: image-amd64}]}
                - {capabilities: {architecture: [arm64]}, regions: [{name: RegionOne, id: image-arm64}]}
            - version: 1877.5.0+lts
              capabilityFlavors:
                - {capabilities: {architecture: [amd64], firmware: [uefi]}, image: gardenlinux-lts-uefi}
                - {capabilities: {architecture: [amd64], firmware: [bios]}, image: gardenlinux-lts}
