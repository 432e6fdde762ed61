# For `--metal-config`: the Go extension's own configuration file. Trowel reads these two fields,
# and ignores the rest, unless one of them is nearly spelled like these.
apiVersion: metal.provider.extensions.config.gardener.cloud/v1alpha1
kind: ControllerConfiguration
machineImages:
  - {name: ubuntu, version: "24.4", image: ubuntu-24.4}
firewallInternalPrefixes: [10.0.0.0/8]
