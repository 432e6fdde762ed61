apiVersion: v2
name: trowel
description: The cloud work of Gardener or Kubermatic, as a stateless service and a thin shim
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
