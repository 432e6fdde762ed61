# OpenStack's parts of shoot.yaml. Each is indented for its place there.

{{define "credentials"}}
    {authURL: "{{.Keystone}}", domainName: Default, tenantName: {{.Project}}, username: {{.Project}}, password: {{.Project}}}
{{end}}

{{define "infrastructureConfig"}}
      apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
      kind: InfrastructureConfig
      floatingPoolName: public
      networks: {workers: 10.250.0.0/19}
{{end}}

{{define "cloudProfileConfig"}}
          apiVersion: openstack.provider.extensions.gardener.cloud/v1alpha1
          kind: CloudProfileConfig
          keystoneURL: "{{.Keystone}}"
          dnsServers: [192.0.2.53, 192.0.2.54]
          machineImages:
            {{- range 3}}
            - name: image-{{.}}
              versions:
                {{- range 8}}
                - version: 1.{{.}}.0
                  regions:
                    - {name: RegionOne, id: 00000000-0000-4000-8000-00000000000{{.}}}
                    {{- range 8}}
                    - {name: region-{{.}}, id: 00000000-0000-4000-8000-00000000000{{.}}}
                    {{- end}}
                {{- end}}
            {{- end}}
{{end}}
