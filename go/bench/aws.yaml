# AWS's parts of shoot.yaml. Each is indented for its place there.

{{define "credentials"}}
    {accessKeyID: "{{.AccessKey.ID}}", secretAccessKey: "{{.AccessKey.Secret}}"}
{{end}}

{{define "infrastructureConfig"}}
      apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
      kind: InfrastructureConfig
      networks:
        vpc: {cidr: 10.250.0.0/16}
        zones:
          {{- range $i, $letter := .Zones}}
          - {name: {{$.ZonePrefix}}{{$letter}}, workers: 10.250.{{$i}}.0/24, public: 10.250.10{{$i}}.0/24, internal: 10.250.20{{$i}}.0/24}
          {{- end}}
{{end}}

{{define "poolVolume"}}
        volume: {type: gp3, size: 50Gi}
{{end}}

{{define "cloudProfileConfig"}}
          apiVersion: aws.provider.extensions.gardener.cloud/v1alpha1
          kind: CloudProfileConfig
          machineImages:
            {{- range 3}}
            - name: image-{{.}}
              versions:
                {{- range 8}}
                - version: 1.{{.}}.0
                  regions:
                    - {name: {{$.Region}}, ami: ami-0000000000000000{{.}}, architecture: amd64}
                    {{- range 8}}
                    - {name: region-{{.}}, ami: ami-0000000000000000{{.}}, architecture: amd64}
                    {{- end}}
                {{- end}}
            {{- end}}
{{end}}
