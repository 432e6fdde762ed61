# The fields that a manifest may have, for fields.rs. Those that Trowel does not read are here too.
#
#   name                  A field with nothing below it may hold anything. A list has the fields of its items.
#   "*"                   Any other field. One that is nearly a listed name still counts as misspelt.
#   providerConfig metal  Takes the place of providerConfig where spec.type is metal.
#
# The InfrastructureConfig and WorkerConfig of OpenStack and AWS are not spelled out, since the service refuses what it
# does not know.

Secret:
  apiVersion:
  kind:
  metadata: &metadata
    {name, generateName, namespace, labels, annotations, finalizers, ownerReferences, uid, resourceVersion, generation,
     creationTimestamp, deletionTimestamp, deletionGracePeriodSeconds, managedFields, selfLink}
  type:
  immutable:
  data:
  stringData:

# The metal-stack extension's own file, for --metal-config.
ControllerConfiguration:
  "*":
  machineImages: {name, version, image}
  firewallInternalPrefixes:

Infrastructure:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  spec:
    type:
    class:
    region:
    secretRef: {name, namespace}
    sshPublicKey:
    providerConfig:
    providerConfig metal:
      apiVersion:
      kind:
      projectID:
      partitionID:
      firewall:
        size:
        image:
        networks:
        rateLimits: {networkID, rateLimit}
        egressRules: {networkID, ips}
        logAcceptedConnections:
        controllerVersion:
        autoUpdateMachineImage:
        firewallHealthTimeout:
        firewallCreateTimeout:

Worker:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  spec:
    type:
    class:
    region:
    secretRef: {name, namespace}
    sshPublicKey:
    providerConfig:
    infrastructureProviderStatus:
    infrastructureProviderStatus openstack:
      "*":
      node: {keyName, "*"}
      securityGroups: {purpose, id, name, "*"}
      networks:
        "*":
        id:
        name:
        floatingPool:
        router:
        shareNetwork:
        subnets: {purpose, id, cidr, "*"}
    infrastructureProviderStatus aws:
      "*":
      ec2: {keyName, "*"}
      iam:
        "*":
        instanceProfiles: {purpose, name, "*"}
        roles:
      vpc:
        "*":
        id:
        subnets: {purpose, id, zone, "*"}
        securityGroups: {purpose, id, "*"}
    pools:
      name:
      machineType:
      machineImage: {name, version}
      architecture:
      minimum:
      maximum:
      maxSurge:
      maxUnavailable:
      priority:
      zones:
      labels:
      annotations:
      taints: {key, value, effect, timeAdded}
      volume: &volume {name, type, size, encrypted}
      dataVolumes: *volume
      kubeletDataVolumeName:
      kubernetesVersion:
      nodeAgentSecretName:
      updateStrategy:
      userData:
      userDataSecretRef: {name, key, optional}
      nodeTemplate: &nodeTemplate {capacity, virtualCapacity}
      providerConfig:
      providerConfig openstack: {nodeTemplate: *nodeTemplate, "*"}
      clusterAutoscaler:
        {scaleDownUtilizationThreshold, scaleDownGpuUtilizationThreshold, scaleDownUnneededTime, scaleDownUnreadyTime,
         maxNodeProvisionTime}
      machineControllerManager:
        {machineDrainTimeout, machineHealthTimeout, machineCreationTimeout, machinePreserveTimeout, inPlaceUpdateTimeout,
         disableHealthTimeout, maxEvictRetries, nodeConditions, autoPreserveFailedMachineMax}
      kubeletConfig:
        kubeReserved: &reserved {cpu, memory, ephemeralStorage, pid}
        systemReserved: *reserved
        evictionHard: &signals {memoryAvailable, imageFSAvailable, imageFSInodesFree, nodeFSAvailable, nodeFSInodesFree}
        evictionSoft: *signals
        evictionSoftGracePeriod: *signals
        evictionMinimumReclaim: *signals
        evictionMaxPodGracePeriod:
        evictionPressureTransitionPeriod:
        containerLogMaxFiles:
        containerLogMaxSize:
        cpuCFSQuota:
        cpuManagerPolicy:
        failSwapOn:
        featureGates:
        imageGCHighThresholdPercent:
        imageGCLowThresholdPercent:
        imageMaximumGCAge:
        imageMinimumGCAge:
        imagePullCredentialsVerificationPolicy:
        maxParallelImagePulls:
        maxPods:
        memorySwap: {swapBehavior}
        podPidsLimit:
        preloadedImagesVerificationAllowlist:
        protectKernelDefaults:
        registryBurst:
        registryPullQPS:
        seccompDefault:
        serializeImagePulls:
        singleProcessOOMKill:
        streamingConnectionIdleTimeout:

# Kubermatic's. Where a provider's field was spelled otherwise in 2020, Trowel reads both spellings.
Cluster:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  address:
  spec:
    <<:
      {admissionPlugins, apiServerAllowedIPRanges, applicationSettings, auditLogging, authenticationConfiguration,
       authorizationConfig, backupConfig, cniPlugin, containerRuntime, containerRuntimeOpts, debugLog, disableCsiDriver,
       enableOperatingSystemManager, enableUserSSHKeyAgent, encryptionConfiguration, eventRateLimitConfig, exposeStrategy,
       features, humanReadableName, imagePullSecret, kubelb, kubernetesDashboard, kyverno, machineNetworks, mla, oidc,
       opaIntegration, pause, pauseReason, podNodeSelectorAdmissionPluginConfig, serviceAccount, updateWindow,
       useEventRateLimitAdmissionPlugin, usePodNodeSelectorAdmissionPlugin, usePodSecurityPolicyAdmissionPlugin, version}
    componentsOverride:
      "*":
      apiserver: {nodePortRange, "*"}
    clusterNetwork:
      <<:
        {coreDNSReplicas, dnsDomain, ipFamily, konnectivityEnabled, nodeCidrMaskSizeIPv4, nodeCidrMaskSizeIPv6,
         nodeLocalDNSCacheEnabled, proxyMode, tunnelingAgentIP}
      ipvs: {strictArp}
      pods: &ranges {cidrBlocks}
      services: *ranges
    cloud:
      <<: &otherProviders
        {alibaba, anexia, baremetal, bringyourown, digitalocean, edge, fake, gcp, hetzner, kubevirt, nutanix, packet,
         vmwareclouddirector, vsphere}
      dc:
      providerName:
      aws:
        <<:
          {accessKeyID, accessKeyId, secretAccessKey, assumeRoleARN, assumeRoleExternalID, vpcID, vpcId, routeTableID,
           routeTableId, securityGroupID, roleARN, instanceProfileName, disableIAMReconciling, nodePortsAllowedIPRange}
        nodePortsAllowedIPRanges: *ranges
        credentialsReference: &reference {apiVersion, kind, namespace, name, key, uid, resourceVersion, fieldPath}
      azure:
        <<:
          {tenantID, subscriptionID, clientID, clientSecret, resourceGroup, vnetResourceGroup, vnet, subnet, routeTable,
           securityGroup, availabilitySet, assignAvailabilitySet, loadBalancerSKU, nodePortsAllowedIPRange}
        nodePortsAllowedIPRanges: *ranges
        credentialsReference: *reference
      openstack:
        <<:
          {domain, project, projectID, tenant, tenantID, username, password, token, useToken, applicationCredentialID,
           applicationCredentialSecret, network, subnetID, subnetCidr, subnetAllocationPool, ipv6SubnetID, ipv6SubnetCidr,
           ipv6SubnetPool, routerID, securityGroups, floatingIPPool, floatingIpPool, loadBalancerFloatingIPPool, useOctavia,
           cinderTopologyEnabled, enableIngressHostname, ingressHostnameSuffix, nodeVolumeAttachLimit, nodePortsAllowedIPRange}
        nodePortsAllowedIPRanges: *ranges
        credentialsReference: *reference
        loadBalancerClasses:
          name:
          config:
            {floatingNetworkID, floatingSubnet, floatingSubnetID, floatingSubnetTags, memberSubnetID, networkID, subnetID}

# Kubermatic's. Only the way to what Trowel reads is spelled out.
Seed:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  spec:
    "*":
    datacenters:
      "*":
        country:
        location:
        node:
        spec:
          <<: *otherProviders
          "*":
          providerReconciliationInterval:
          aws: {region, images}
          azure: {location, images}
          openstack:
            {authURL, auth_url, region, dnsServers, dns_servers, nodePortsAllowedIPRange, availabilityZone,
             csiCinderTopologyEnabled, enableConfigDrive, enabledFlavors, enforceFloatingIP, ignoreVolumeAZ, images,
             ipv6Enabled, loadBalancerClasses, loadBalancerMethod, loadBalancerProvider, manageSecurityGroups,
             nodeSizeRequirements, nodeVolumeAttachLimit, trustDevicePath, useOctavia}

# Of these two, only the fields that a plan reads are listed. One that is misspelt would pass for one that is left out.
Shoot:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  spec:
    "*":
    region:
    cloudProfile: {kind, name}
    cloudProfileName:
    hibernation: {enabled, schedules}
    networking:
    maintenance: {"*": , autoUpdate: {kubernetesVersion, machineImageVersion}}
    systemComponents: {"*": , nodeLocalDNS: {"*": , enabled}}
    kubernetes:
      "*":
      version:
      kubeProxy:
      kubelet: &shootsKubelet
        "*":
        kubeReserved: {cpu, memory, ephemeralStorage, pid}
        evictionHard: {memoryAvailable, imageFSAvailable, imageFSInodesFree, nodeFSAvailable, nodeFSInodesFree}
        cpuManagerPolicy:
    provider:
      type:
      controlPlaneConfig:
      infrastructureConfig:
      workersSettings:
      workers:
        "*":
        name:
        machine: {type, architecture, image: {name, version, providerConfig}}
        volume: {name, type, size, encrypted}
        kubernetes: {version, kubelet: *shootsKubelet}
        cri: {name, containerRuntimes}
        minimum:
        maximum:
        maxSurge:
        maxUnavailable:
        zones:
        labels:
        annotations:
        taints:
        dataVolumes:
        providerConfig:
        updateStrategy:
        machineControllerManager:
        clusterAutoscaler:
        systemComponents:
        priority:

CloudProfile:
  apiVersion:
  kind:
  metadata: *metadata
  status:
  spec:
    "*":
    providerConfig:
    machineCapabilities:
    machineTypes:
    kubernetes: {versions: {"*": , version, classification, expirationDate, lifecycle}}
    machineImages:
      "*":
      name:
      updateStrategy:
      versions: {"*": , version, classification, expirationDate, lifecycle, architectures, cri, capabilityFlavors}
