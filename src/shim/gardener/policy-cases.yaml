# Requests, and what policy.yaml makes of them. The tests of both shims run every case in all four operations.
#
# A group has the call's `object` and `cluster`. A case has a `read` (a Query) or a `change` (a Change, whose
# target is by default what it creates, or else the `live` object of the case or the group). It is denied
# unless the operation is `allowed`. `write` and `denial` state the result in full.

definitions:
  - &always [reconcile, restore, delete, migrate]
  - &spec {type: openstack, region: r, secretRef: {name: cloudprovider}}
  - &infrastructure
    apiVersion: extensions.gardener.cloud/v1alpha1
    kind: Infrastructure
    metadata: {namespace: own, name: a, uid: "1"}
    spec: *spec
  - &worker
    <<: *infrastructure
    kind: Worker
    spec: {<<: *spec, pools: [{userDataSecretRef: {name: user-data, key: cloud_config}}]}
  - &metalInfrastructure {<<: *infrastructure, spec: {<<: *spec, type: metal}}
  - &metalWorker {<<: *metalInfrastructure, kind: Worker}
  - &forced {spec: {shoot: {metadata: {annotations: {confirmation.gardener.cloud/force-deletion: "T"}}}}}
  - &hibernating {spec: {shoot: {spec: {hibernation: {enabled: true}}}}}
  - &x {namespace: own, name: own-x}
  - &secrets {apiVersion: v1, kind: Secret, namespace: own}
  - &secret {apiVersion: v1, kind: Secret}
  - &class {apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineClass, metadata: *x}
  - &classLabel {gardener.cloud/purpose: machineclass}
  - &terraformers {terraformer.gardener.cloud/name: a, terraformer.gardener.cloud/purpose: infra}
  - &fcm firewall.metal-stack.io/firewall-controller-manager
  - &firewall
    apiVersion: firewall.metal-stack.io/v2
    kind: Firewall
    metadata: {namespace: own, name: f, resourceVersion: "7", finalizers: [*fcm, orphan]}
  - &webhook
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: firewall-controller-manager-own}
  - &delete {delete: {}}
  - &release {patch: {merge: {metadata: {finalizers: null}}}}

groups:
  - name: only the named Secret of the own namespace can be read
    object: *infrastructure
    cases:
      - {read: {<<: *secrets, name: cloudprovider}, allowed: *always}
      - read: {<<: *secrets, namespace: other, name: cloudprovider}
        denial: the shim's policy does not allow a request to read Secret other/cloudprovider
      - read: {<<: *secrets, namespace: "", name: cloudprovider}
      - read: {<<: *secrets, apiVersion: v2, name: cloudprovider}
      - read: {<<: *secrets, name: ca}
      - read: *secrets
      - read: {<<: *secrets, name: "a\n\e[2J\u202e"}
        denial: the shim's policy does not allow a request to read Secret own/a\n\u{1b}[2J\u{202e}

  - name: only the annotations of pending creates can be written
    object: *infrastructure
    live: *infrastructure
    cases:
      - change: {patch: {merge: {metadata: {annotations: {trowel/pending-create.a: "{}", trowel/pending-create.b: null}}}}}
        allowed: *always
      - change: {patch: {merge: {metadata: {annotations: {trowel/pending-create.a: "{}", gardener.cloud/operation: migrate}}}}}
      - change: {patch: {merge: {metadata: {annotations: {trowel/pending-create.a: "{}"}, finalizers: null}}}}
      - change: {patch: {merge: {metadata: {annotations: null}}}}

  - name: credentials in another namespace are not read, and nor is their namesake
    object: {<<: *infrastructure, spec: {<<: *spec, secretRef: {namespace: other, name: cloudprovider}}}
    cases:
      - read: {<<: *secrets, namespace: other, name: cloudprovider}
      - read: {<<: *secrets, name: cloudprovider}

  - name: a variable in a spec is plain text, and a missing name is not all names
    object:
      <<: *worker
      spec: {<<: *spec, secretRef: {name: <name>}, pools: [{userDataSecretRef: {name: u, key: <cluster>}}, {}]}
    cases:
      - read: {<<: *secrets, name: a}
      - read: {<<: *secrets, name: u, keys: [own]}
      - {read: {<<: *secrets, name: u, keys: [<cluster>]}, allowed: *always}
      - read: {<<: *secrets, keys: [""]}
      - change: {create: {object: {<<: *class, credentialsSecretRef: {name: a}}}}

  - name: Terraformer's variables are seen without their data
    object: *infrastructure
    cases:
      - {read: {<<: *secrets, name: a.infra.tf-vars, metadataOnly: true}, allowed: *always}
      - read: {<<: *secrets, name: a.infra.tf-vars}
      - {read: {<<: *secrets, kind: ConfigMap, name: a.infra.tf-state}, allowed: *always}
      - read: {<<: *secrets, kind: ConfigMap, name: a.infra.tf-config}
      - {read: {<<: *secrets, kind: Pod, metadataOnly: true, labels: *terraformers}, allowed: *always}
      - read: {<<: *secrets, kind: Pod, metadataOnly: true, labels: *terraformers, name: etcd-0}
      - read: {<<: *secrets, kind: Pod, metadataOnly: true}

  - name: the Go extension for AWS ran Terraformer too
    object: {<<: *infrastructure, spec: {<<: *spec, type: aws}}
    cases:
      - {read: {<<: *secrets, name: a.infra.tf-vars, metadataOnly: true}, allowed: *always}
      - read: {<<: *secrets, name: a.infra.tf-vars}
      - {read: {<<: *secrets, kind: ConfigMap, name: a.infra.tf-state}, allowed: *always}
      - {read: {<<: *secrets, kind: Pod, metadataOnly: true, labels: *terraformers}, allowed: *always}

  - name: on AWS the name of a class may begin with the namespace as well as with the technical ID
    object: {<<: *worker, spec: {<<: *spec, type: aws}}
    cluster: {spec: {shoot: {status: {technicalID: shoot--a}}}}
    cases:
      - {change: {create: {object: *class}}, allowed: *always}
      - {change: {create: {object: {<<: *class, metadata: {namespace: own, name: shoot--a-x}}}}, allowed: *always}
      - change: {create: {object: {<<: *class, metadata: {namespace: own, name: ca}}}}
      - change: {create: {object: {<<: *class, secretRef: {name: ca}}}}
      - change: {create: {object: {<<: *secret, type: Opaque, metadata: {<<: *x, labels: *classLabel}}}}
        allowed: *always
      - change: {create: {object: {<<: *secret, type: Opaque, metadata: *x}}}
      - read: {<<: *secrets, apiVersion: extensions.gardener.cloud/v1alpha1, kind: Infrastructure, name: a}

  - name: other providers have no Terraformer
    object: {<<: *infrastructure, spec: {<<: *spec, type: other}}
    cases:
      - read: {<<: *secrets, name: a.infra.tf-vars, metadataOnly: true}

  - name: the status is writable except for what gardenlet acts on
    object: *infrastructure
    live: *infrastructure
    cases:
      - change: {patch: {subresource: status, merge: {status: {state: {data: null}}}}}
        allowed: *always
        write: {subresource: status, patch: {metadata: {uid: "1"}, status: {state: {data: null}}}}
      - change: {patch: {subresource: status, merge: {status: {lastOperation: {state: Succeeded}}}}}
        denial: the shim's policy does not allow a request to patch the status of Infrastructure own/a
      - change: {patch: {subresource: status, merge: {status: {resources: []}}}}
      - change: {patch: {subresource: status, merge: {status: null}}}
      - change: {patch: {subresource: status, merge: {status: {}, metadata: {labels: {}}}}}
      - change: {patch: {merge: {status: {state: {}}}}}
        denial: the shim's policy does not allow a request to patch Infrastructure own/a
      - change: {patch: {merge: {spec: {secretRef: {name: ca}}}}}
      - change: {patch: {merge: {metadata: {finalizers: []}}}}
      - change: *delete
        denial: the shim's policy does not allow a request to delete Infrastructure own/a
      - change: {}
        denial: the shim's policy does not allow a request to do something unknown to Infrastructure own/a

  - name: only Terraformer's own finalizer comes off
    object: *infrastructure
    live:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        namespace: own
        name: a.infra.tf-state
        uid: "2"
        resourceVersion: "7"
        finalizers: [example.com/backup, gardener.cloud/terraformer]
    cases:
      - change: {patch: {merge: {metadata: {finalizers: [example.com/backup]}}}}
        allowed: *always
        write: {subresource: "", patch: {metadata: {finalizers: [example.com/backup], uid: "2", resourceVersion: "7"}}}
      - change: {patch: {merge: {metadata: {finalizers: []}}}}
      - change: {patch: {merge: {metadata: {finalizers: [example.com/backup]}, data: {}}}}
      # A stale change is left to fail as a conflict, and nothing of its body is used.
      - change: {resourceVersion: "6", patch: {merge: {metadata: {finalizers: []}, data: {}}}}
        allowed: *always
        write: {subresource: "", patch: {metadata: {finalizers: [example.com/backup], uid: "2", resourceVersion: "6"}}}
      - {change: *delete, allowed: *always, write: {delete: {preconditions: {uid: "2"}}}}
      - change: {uid: "3", resourceVersion: "6", delete: {propagationPolicy: Orphan}}
        allowed: *always
        write: {delete: {preconditions: {uid: "3", resourceVersion: "6"}, propagationPolicy: Orphan}}
      - change: {delete: {propagationPolicy: Sideways}}

  - name: a Pod is judged by its live labels, and nothing can be created
    object: *infrastructure
    cases:
      - {change: *delete, live: {apiVersion: v1, kind: Pod, metadata: *x}}
      - change: *delete
        live: &pod {apiVersion: v1, kind: Pod, metadata: {<<: *x, labels: *terraformers}}
        allowed: *always
      - change: {create: {object: *pod}}
        denial: the shim's policy does not allow a request to create Pod own/own-x
      - {change: *delete, live: {<<: *secret, metadata: {namespace: own, name: cloudprovider}}}
      - {change: *delete, live: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: other, name: a.infra.tf-state}}}

  - name: of the user-data Secret only the named key can be read
    object: *worker
    cases:
      - {read: {<<: *secrets, name: user-data, keys: [cloud_config]}, allowed: *always}
      - read: {<<: *secrets, name: user-data}
      - read: {<<: *secrets, name: user-data, keys: [cloud_config, more]}
      - read: {<<: *secrets, name: ca, keys: [cloud_config]}
      - read: *secrets

  - name: a class names only its own Secret and the Worker's credentials
    object: *worker
    live: *class
    cases:
      - change: {create: {object: &good {<<: *class, secretRef: *x, credentialsSecretRef: {name: cloudprovider}}}}
        allowed: *always
        write: {create: *good}
      - change: {uid: "4", patch: {merge: {secretRef: *x, credentialsSecretRef: {name: cloudprovider}}}}
        allowed: *always
        write:
          subresource: ""
          patch: {metadata: {uid: "4"}, secretRef: *x, credentialsSecretRef: {name: cloudprovider}}
      - change: {create: {object: {<<: *class, secretRef: {name: ca}}}}
      - change: {patch: {merge: {secretRef: {name: ca}}}}
      - change: {patch: {merge: {secretRef: null}}}
      - change: {patch: {merge: {secretRef: {namespace: null}}}}
      - change: {create: {object: {<<: *class, secretRef: {namespace: garden, name: own-x}}}}
      - change: {patch: {merge: {secretRef: {namespace: garden, name: own-x}}}}
      - change: {create: {object: {<<: *class, credentialsSecretRef: {namespace: other, name: cloudprovider}}}}
      - change: {patch: {merge: {credentialsSecretRef: {namespace: other, name: cloudprovider}}}}
      - change: {create: {object: {<<: *class, metadata: {<<: *x, finalizers: [a]}}}}
      - change: {patch: {merge: {metadata: {finalizers: [a]}}}}
      - change: {create: {object: {<<: *class, metadata: {<<: *x, ownerReferences: []}}}}
      - change: {patch: {merge: {metadata: {ownerReferences: []}}}}
      - change: {create: {object: &foreign {<<: *class, metadata: {namespace: other, name: own-x}}}}
      - {change: {patch: {merge: {metadata: {namespace: other}}}}, live: *foreign}
      - change: {patch: {merge: {metadata: {namespace: other}}}}
      - change: {create: {object: &path {<<: *class, metadata: {namespace: own, name: ../../secrets/ca}}}}
      - {change: {patch: {merge: {metadata: {name: ../../secrets/ca}}}}, live: *path}
      - {change: *delete, live: *path}
      - change: {create: {object: {<<: *class, metadata: {namespace: own, name: ca}, secretRef: {name: ca}}}}
      - change:
          target: {apiVersion: machine.sapcloud.io/v1alpha1, kind: MachineClass, namespace: own, name: own-y}
          create: {object: *class}

  - name: a class is named for the Shoot's technical ID
    object: *worker
    cluster: {spec: {shoot: {status: {technicalID: id}}}}
    cases:
      - {change: {create: {object: {<<: *class, metadata: {namespace: own, name: id-x}}}}, allowed: *always}
      - change: {create: {object: *class}}

  - name: only inert class Secrets are written
    object: *worker
    live: {<<: *secret, metadata: &labelled {<<: *x, labels: *classLabel}}
    cases:
      - change: {create: {secret: {metadata: *labelled, data: {a: MQ==, b: MQ==}, stringData: {b: "2"}}}}
        allowed: *always
        write: {create: {<<: *secret, metadata: *labelled, type: Opaque, data: {a: MQ==, b: Mg==}}}
      - change: {create: {secret: {metadata: *labelled, type: kubernetes.io/service-account-token}}}
      - change: {create: {secret: {metadata: *x}}}
      - change: {create: {secret: {metadata: {<<: *x, labels: {<<: *classLabel, a: b}}}}}
      - change: {create: {secret: {metadata: {<<: *labelled, annotations: {a: b}}}}}
      - change: {create: {secret: {metadata: {<<: *labelled, name: ca}}}}
      - change: &values {patch: {merge: {data: {a: null}}, values: {data: {b: MQ==}}}}
        allowed: *always
        write: {subresource: "", patch: {metadata: {}, data: {a: null, b: MQ==}}}
      - {change: *values, live: {<<: *secret, metadata: *x}}
      - change: {patch: {merge: {metadata: {annotations: {a: b}}}}}
      - {change: *release, allowed: [migrate]}

  - name: Machines are made only in a Restore, and let go only in a Migrate
    object: *worker
    live: &machine {<<: *class, kind: Machine}
    cases:
      - {change: {create: {object: *machine}}, allowed: [restore]}
      - change: {create: {object: {<<: *machine, status: {}}}}
      - {change: *delete, allowed: [delete, migrate], write: {delete: {}}}
      - {change: *release, allowed: [migrate]}
      - change: {patch: {merge: {spec: {providerID: x}}}}
      - {change: {patch: {merge: {metadata: {labels: {force-deletion: "True"}}}}}, allowed: *always}
      - change: {patch: {merge: {metadata: {labels: {force-deletion: "True", node: other}}}}}

  - name: a Worker's state is gardenlet's, except in a Migrate
    object: *worker
    live: *worker
    cases:
      - {change: {patch: {subresource: status, merge: {status: {machineDeployments: []}}}}, allowed: *always}
      - {change: {patch: {subresource: status, merge: {status: {state: {}}}}}, allowed: [migrate]}
      - {change: {patch: {subresource: status, merge: {status: {state: {}}}}}, live: *infrastructure}

  - name: a hold and the notes on a pool go along to another seed, and nothing else does
    object: *worker
    live: {<<: *class, kind: MachineSet}
    cases:
      - {change: &note {patch: {merge: {metadata: {annotations: {trowel/held-class: "{}"}}}}}, allowed: [migrate]}
      - change: {patch: {merge: {metadata: {annotations: {trowel/held-class: "{}", other: x}}}}}
      - change: {patch: {merge: {metadata: {annotations: {trowel/held-class: "{}"}}, spec: {replicas: 0}}}}
      - {change: {patch: {merge: {metadata: {annotations: {trowel/hold-pools: a}}}}}, live: *worker, allowed: [restore]}
      - {change: *note, live: *worker}

  - name: no Deployment but MCM's is scaled, and none is edited
    object: *worker
    live: &mcm {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: own, name: machine-controller-manager}}
    cases:
      - change: &stop {patch: {subresource: scale, merge: {spec: {replicas: 0}}}}
        allowed: *always
        write: {subresource: scale, patch: {metadata: {}, spec: {replicas: 0}}}
      - change: {patch: {subresource: scale, merge: {spec: {replicas: 9}}}}
      - change: {patch: {merge: {spec: {replicas: 0}}}}
      - {change: *stop, live: {<<: *mcm, metadata: {namespace: own, name: kube-apiserver}}}

  - name: of all cluster-scoped objects only the cluster's own webhooks can be deleted
    object: *metalInfrastructure
    cases:
      - change: *delete
        live: *webhook
        allowed: [delete, migrate]
        denial: >-
          the shim's policy does not allow a request to
          delete ValidatingWebhookConfiguration firewall-controller-manager-own
      - {change: *delete, live: {<<: *webhook, metadata: {name: firewall-controller-manager-other}}}
      - read: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadataOnly: true}

  - name: other providers have no webhooks and no firewall
    object: *infrastructure
    cases:
      - {change: *delete, live: *webhook}
      - read: &firewalls {apiVersion: firewall.metal-stack.io/v2, kind: Firewall, namespace: own, metadataOnly: true}

  - name: a Worker on OpenStack only reads its own Infrastructure
    object: *worker
    cases:
      - read: &ownInfrastructure
          {apiVersion: extensions.gardener.cloud/v1alpha1, kind: Infrastructure, namespace: own, name: a}
        allowed: *always
      - read: {<<: *ownInfrastructure, name: b}
      - {change: {patch: {subresource: status, merge: {status: {state: {}}}}}, live: *infrastructure}

  - name: an Infrastructure only asks for the firewall's maintenance
    object: *metalInfrastructure
    live: &deployment
      <<: *firewall
      kind: FirewallDeployment
      metadata: &shoots {namespace: own, name: shoot-firewall}
    cases:
      - change: {patch: {merge: {metadata: {annotations: {firewall.metal-stack.io/maintain: "true"}}}}}
        allowed: [reconcile]
      - change: {patch: {merge: {spec: {replicas: 2}}}}
      - change: *delete
      - {read: *firewalls, allowed: *always}
      - read: {<<: *firewalls, metadataOnly: false}

  - name: a firewall is never deleted in a Reconcile, and loses only FCM's finalizer
    object: *metalWorker
    live: *firewall
    cases:
      - {change: *delete, allowed: [delete, migrate]}
      - {change: &unhold {patch: {merge: {metadata: {finalizers: [orphan]}}}}, allowed: [migrate]}
      - change:
          patch: {merge: {metadata: {finalizers: &swapped [orphan, extensions.gardener.cloud/trowel-disowning]}}}
        allowed: [migrate]
        write: {subresource: "", patch: {metadata: {finalizers: *swapped, resourceVersion: "7"}}}
      - change: {patch: {merge: {metadata: {finalizers: [orphan, foregroundDeletion]}}}}
      - change: {patch: {merge: {metadata: {finalizers: []}}}}
      - {change: {patch: {merge: {metadata: {ownerReferences: null}}}}, allowed: [migrate]}
      - {change: *delete, live: *webhook, allowed: [migrate]}

  - name: a forced deletion does without FCM
    object: *metalWorker
    cluster: *forced
    cases: &withoutFCM
      - {change: *unhold, live: *firewall, allowed: [delete, migrate]}
      - {change: *delete, live: *webhook, allowed: [delete, migrate]}

  - name: so does that of a hibernated Shoot
    object: *metalWorker
    cluster: *hibernating
    cases: *withoutFCM

  - name: the one FirewallDeployment is born with FCM's finalizer
    object: *metalWorker
    cases:
      - change: {create: {object: {<<: *deployment, metadata: {<<: *shoots, finalizers: [*fcm]}}}}
        allowed: [reconcile, restore]
      - change: {create: {object: *deployment}}
      - change: {create: {object: {<<: *deployment, metadata: {<<: *shoots, finalizers: [*fcm, a]}}}}
      - change: {create: {object: {<<: *deployment, metadata: {<<: *x, finalizers: [*fcm]}}}}
      - {change: {create: {object: {<<: *firewall, metadata: *x, distance: 1}}}, allowed: [reconcile, restore]}

  - name: of the SSH key pair only the public half can be read
    object: *metalWorker
    cases:
      - read: &public
          <<: *secrets
          labels: {managed-by: secrets-manager, manager-identity: gardenlet, name: ssh-keypair}
          keys: [id_rsa.pub]
        allowed: *always
      - read: {<<: *public, keys: [id_rsa]}
      - read: {<<: *public, keys: []}
      - read: {<<: *public, labels: {managed-by: secrets-manager}}
