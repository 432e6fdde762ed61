# The versions that a Shoot can be edited to. Maintenance updates only what has expired.
shoot:
  spec:
    cloudProfile: {name: sandbox}
    kubernetes: {version: 1.32.3}
    maintenance: {autoUpdate: {kubernetesVersion: false, machineImageVersion: false}}
cloudProfile:
  spec:
    kubernetes:
      versions: [{version: 1.32.3}, {version: 1.32.7}, {version: 1.33.1}, {version: 1.33.5}, {version: 1.34.3}]
    machineImages:
      - {name: gardenlinux, versions: [{version: 1877.4.0}]}
    providerConfig:
      machineImages:
        - name: gardenlinux
          versions:
            - {version: 1877.4.0, image: a}
            - {version: 1877.4.1, image: b}
            - {version: 1877.4.2, image: c}
            - {version: 1877.5.0, image: d}
            - {version: 1877.7.0, image: e}
            - {version: 1878.1.0, image: f}
            - {version: 1880.0.0, image: g}
