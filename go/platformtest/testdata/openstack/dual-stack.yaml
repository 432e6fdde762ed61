# As many kinds of cloud resource as one Infrastructure can have.
shoot:
  spec:
    networking: {ipFamilies: [IPv4, IPv6]}
    provider:
      infrastructureConfig:
        floatingPoolSubnetName: "*-b"
        networks:
          ipv6: {nodeCIDR: "2001:db8:0:1::/64", podCIDR: "2001:db8:0:2::/64", serviceCIDR: "2001:db8:0:3::/64"}
          shareNetwork: {enabled: true}
cloudProfile:
  spec:
    providerConfig:
      dnsServers: [192.0.2.53, "2001:db8::53"]
      useSNAT: true
