# What the service may read and write through a Gardener shim, in one call about one Infrastructure or Worker.
# Whatever no rule allows is denied. The Rust shim and the Go shim both embed this file.
#
# when       A section applies if the call matches any one entry in all that the entry states:
#              actuator, type   the object's kind and its spec.type
#              operations       any of reconcile, restore, delete, migrate
#              forced           the Shoot's deletion is forced
#              hibernating      the Shoot's spec asks for hibernation
#              localSecret      spec.secretRef is in the object's own namespace
#
# objects    Which ones of the kinds. All but clusterScoped are in the object's own namespace.
#              any
#              named            the one with this name
#              labelled         those whose live labels include these. A read must list by exactly these
#              clusterScoped    the one with this name
#
# allow        read, readMetadata, delete
#              readKeys         these values of a Secret
#              create           a body of this shape. Its metadata hold only a namespace, a name (which begins
#                               with namePrefix), labels, annotations and, if one is stated, that finalizer
#              patch            a merge patch of this shape. Of the metadata, only labels and annotations
#              patchStatus      these fields of the status
#              recordPendingCreates   set and remove the annotations that begin with trowel/pending-create.
#              scale            to 0 or 1
#              removeFinalizers, swapFinalizer, removeAllFinalizers
#              disown           remove the owner references
#
# A shape      only             a map with no other keys
#              is               exactly this
#              partOf           missing, or a map with some of exactly these entries
#              unset            missing or null
#              fields           a shape for each of these fields
#
# Variables are replaced once, so one in a value that was put in stays plain text.
#              <namespace>, <name>                 the call's object
#              <secret.namespace>, <secret.name>   its spec.secretRef
#              <cluster>                           the Shoot's technical ID, or else <namespace>
#              <userData.name>, <userData.key>     in a rule that is perPool: the pool's userDataSecretRef
#              <target>                            in a shape: the name of the object being written

# The kinds that the rules may name, each with the plural by which the API server knows it.
apiVersions:
  v1: {ConfigMap: configmaps, Pod: pods, Secret: secrets}
  apps/v1: {Deployment: deployments}
  admissionregistration.k8s.io/v1:
    MutatingWebhookConfiguration: mutatingwebhookconfigurations
    ValidatingWebhookConfiguration: validatingwebhookconfigurations
  extensions.gardener.cloud/v1alpha1: {Infrastructure: infrastructures, Worker: workers}
  firewall.metal-stack.io/v2: {FirewallDeployment: firewalldeployments, FirewallSet: firewallsets, Firewall: firewalls}
  machine.sapcloud.io/v1alpha1:
    MachineDeployment: machinedeployments
    MachineClass: machineclasses
    MachineSet: machinesets
    Machine: machines

# By spec.type: the further kinds that a Worker must keep a record of, even after its reconcile has ended. The shim
# watches them once it has seen such a Worker. It makes a status-only call for each change, unless only a status changed.
follows:
  metal: [Firewall]

# The types whose Go extension patches the Infrastructure's status in each pass over the Worker, even if nothing has
# changed. The admission policy must admit an empty patch there, so the shim is more careful in taking such an object.
workerPatchesInfrastructure: [metal]

sections:
  # The cloud's credentials.
  - when: [{localSecret: true}]
    rules:
      - kinds: [Secret]
        objects: {named: <secret.name>}
        allow: [read]

  - when: [{actuator: Infrastructure}]
    rules:
      # Not `resources`: gardenlet would copy whatever that names to the garden cluster.
      - kinds: [Infrastructure]
        objects: {named: <name>}
        allow:
          - patchStatus: [state, providerStatus, networking, egressCIDRs, nodesCIDR]
          - recordPendingCreates

  # What Terraformer has left, for the types whose Go extension once ran it.
  - when: [{actuator: Infrastructure, type: openstack}, {actuator: Infrastructure, type: aws}]
    rules:
      - kinds: [ConfigMap]
        objects: {named: <name>.infra.tf-state}
        allow: [read, {removeFinalizers: [gardener.cloud/terraformer]}, delete]
      - kinds: [ConfigMap]
        objects: {named: <name>.infra.tf-config}
        allow: [readMetadata, {removeFinalizers: [gardener.cloud/terraformer]}, delete]
      - kinds: [Secret]
        objects: {named: <name>.infra.tf-vars}
        allow: [readMetadata, {removeFinalizers: [gardener.cloud/terraformer]}, delete]
      - kinds: [Pod]
        objects:
          labelled: {terraformer.gardener.cloud/name: <name>, terraformer.gardener.cloud/purpose: infra}
        allow: [readMetadata, delete]

  # The machine objects, and the few things around them. MCM is the machine-controller-manager.
  - when: [{actuator: Worker}]
    rules:
      # Not `state`, which is gardenlet's.
      - kinds: [Worker]
        objects: {named: <name>}
        allow:
          - patchStatus: [providerStatus, machineDeployments, machineDeploymentsLastUpdateTime, inPlaceUpdates]
          - recordPendingCreates
      - kinds: [Secret]
        perPool: true
        objects: {named: <userData.name>}
        allow:
          - readKeys: [<userData.key>]
      - kinds: [MachineDeployment]
        objects: any
        allow:
          - read
          - create:
              body: &noStatus {only: [apiVersion, kind, metadata, spec]}
          - patch: *noStatus
          - delete
      # MCM reads whatever Secret a class names, and puts it into a server. A class's Secret has the
      # class's name, which therefore must not be free to be any Secret's.
      - kinds: [MachineClass]
        objects: any
        allow:
          - read
          - create:
              namePrefix: <cluster>-
              body: &ownSecrets
                fields:
                  secretRef: {partOf: {namespace: <namespace>, name: <target>}}
                  credentialsSecretRef: {partOf: {namespace: <secret.namespace>, name: <secret.name>}}
          - patch: *ownSecrets
          - delete
      # Another type, label or annotation could make some controller fill the Secret with a token.
      - kinds: [Secret]
        objects: &classSecrets {labelled: {gardener.cloud/purpose: machineclass}}
        allow:
          - read
          - create:
              namePrefix: <cluster>-
              body: &plainSecret
                fields:
                  type: {is: Opaque}
                  metadata:
                    fields:
                      labels: {only: [gardener.cloud/purpose, garden.sapcloud.io/purpose]}
                      annotations: {unset: true}
          - patch: {only: [data]}
          - delete
      - kinds: [MachineSet]
        objects: any
        allow: [read, delete]
      - kinds: [Machine]
        objects: any
        allow:
          - read
          - patch: {is: {metadata: {labels: {force-deletion: "True"}}}}
      - kinds: [Deployment]
        objects: {named: machine-controller-manager}
        allow: [read, scale]
      - kinds: [Pod]
        objects: {labelled: {role: machine-controller-manager}}
        allow: [readMetadata, delete]

  # Before v1.67, the Go extension for AWS began its names with the namespace. A deployment keeps such a name, and so
  # its next class has one too.
  - when: [{actuator: Worker, type: aws}]
    rules:
      - kinds: [MachineClass]
        objects: any
        allow:
          - create: {namePrefix: <namespace>-, body: *ownSecrets}
      - kinds: [Secret]
        objects: *classSecrets
        allow:
          - create: {namePrefix: <namespace>-, body: *plainSecret}

  # Its state says which project the cluster is in.
  - when: [{actuator: Worker, type: openstack}]
    rules:
      - kinds: [Infrastructure]
        objects: {named: <name>}
        allow: [read]

  - when: [{actuator: Worker, operations: [restore]}]
    rules:
      - kinds: [MachineSet, Machine]
        objects: any
        allow:
          - create: {body: *noStatus}
      # The hold that the Worker had on the other seed.
      - kinds: [Worker]
        objects: {named: <name>}
        allow:
          - patch:
              only: [metadata]
              fields: {metadata: {only: [annotations], fields: {annotations: {only: [trowel/hold-pools]}}}}

  - when: [{actuator: Worker, operations: [delete]}]
    rules:
      - kinds: [Machine]
        objects: any
        allow: [delete]

  # The objects go, and the servers stay.
  - when: [{actuator: Worker, operations: [migrate]}]
    rules:
      - kinds: [MachineDeployment, MachineClass, MachineSet, Machine]
        objects: any
        allow: [removeAllFinalizers, delete]
      # gardenlet takes the sets along, and with them what keeps a pool from rolling on the next seed.
      - kinds: [MachineSet]
        objects: any
        allow:
          - patch:
              only: [metadata]
              fields:
                metadata:
                  only: [annotations]
                  fields:
                    annotations:
                      only: [trowel/kept-class, trowel/held-class, trowel/worker-hold, trowel/outside-server-group]
      - kinds: [Secret]
        objects: *classSecrets
        allow: [removeAllFinalizers]
      - kinds: [Secret]
        objects: {named: <secret.name>}
        allow:
          - removeFinalizers: &mcmFinalizers
              - machine.sapcloud.io/machine-controller-manager
              - machine.sapcloud.io/machine-controller
      # An older gardenlet expects the extension to save the machines here.
      - kinds: [Worker]
        objects: {named: <name>}
        allow:
          - patchStatus: [state]

  # The rest is metal-stack's firewall. FCM is the firewall-controller-manager.
  - when: [{type: metal}]
    rules:
      - kinds: [Deployment]
        objects: {named: firewall-controller-manager}
        allow: [read]
      - kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
        objects: {clusterScoped: firewall-controller-manager-<namespace>}
        allow: [readMetadata]
      - kinds: [FirewallDeployment, FirewallSet, Firewall]
        objects: {labelled: {}}
        allow: [readMetadata]

  # The cluster leaves the seed, and FCM's webhooks would outlast FCM.
  - when:
      - {type: metal, operations: [migrate]}
      - {type: metal, operations: [delete], actuator: Infrastructure}
      - {type: metal, operations: [delete], forced: true}
      - {type: metal, operations: [delete], hibernating: true}
    rules:
      - kinds: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]
        objects: {clusterScoped: firewall-controller-manager-<namespace>}
        allow: [delete]

  - when: [{type: metal, actuator: Infrastructure, operations: [reconcile]}]
    rules:
      - kinds: [FirewallDeployment]
        objects: {named: shoot-firewall}
        allow:
          - patch: {is: {metadata: {annotations: {firewall.metal-stack.io/maintain: "true"}}}}

  - when: [{type: metal, actuator: Infrastructure, operations: [migrate]}]
    rules:
      - kinds: [Secret]
        objects: &metalClassSecrets {labelled: {garden.sapcloud.io/purpose: machineclass}}
        allow: [readMetadata, {removeFinalizers: *mcmFinalizers}]

  - when: [{type: metal, actuator: Worker}]
    rules:
      - kinds: [FirewallDeployment, FirewallSet, Firewall]
        objects: {labelled: {}}
        allow: [read]
      # The firewalls are saved here for a migration.
      - kinds: [Infrastructure]
        objects: {named: <name>}
        allow: [read, {patchStatus: [state]}]
      - kinds: [Secret]
        objects: {labelled: {managed-by: secrets-manager, manager-identity: gardenlet, name: ssh-keypair}}
        allow:
          - readKeys: [id_rsa.pub]
      - kinds: [Secret]
        objects: *metalClassSecrets
        allow: [read, {patch: {only: [data]}}, delete]

  - when: [{type: metal, actuator: Worker, operations: [reconcile, restore]}]
    rules:
      - kinds: [FirewallDeployment]
        objects: {named: shoot-firewall}
        allow:
          - create:
              finalizer: &fcmFinalizer firewall.metal-stack.io/firewall-controller-manager
              body: *noStatus
          - patch: *noStatus
      - kinds: [Firewall]
        objects: {labelled: {}}
        allow:
          - create:
              body: {only: [apiVersion, kind, metadata, distance, spec]}

  - when: [{type: metal, actuator: Worker, operations: [delete, migrate]}]
    rules:
      - kinds: [FirewallDeployment, FirewallSet, Firewall]
        objects: {labelled: {}}
        allow: [delete]

  # FCM must not free the machines, or is not there to do it.
  - when:
      - {type: metal, actuator: Worker, operations: [migrate]}
      - {type: metal, actuator: Worker, operations: [delete], forced: true}
      - {type: metal, actuator: Worker, operations: [delete], hibernating: true}
    rules:
      - kinds: [FirewallDeployment, FirewallSet, Firewall]
        objects: {labelled: {}}
        allow:
          - removeFinalizers: [*fcmFinalizer, extensions.gardener.cloud/trowel-disowning]
          - swapFinalizer: {from: *fcmFinalizer, to: extensions.gardener.cloud/trowel-disowning}
          - disown
      - kinds: [Secret]
        objects: *metalClassSecrets
        allow: [removeAllFinalizers]
