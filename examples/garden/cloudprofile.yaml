# An edit of the CloudProfile in examples/openstack.yaml: the image that the nodes run expires.
#
#   trowel plan -A -f examples/garden/cloudprofile.yaml
apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata:
  name: sandbox
spec:
  machineImages:
    - name: gardenlinux
      versions:
        - {version: 1877.3.0, expirationDate: "2026-01-01T00:00:00Z"}
