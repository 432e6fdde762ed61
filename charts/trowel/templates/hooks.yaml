{{- /*
A tool that knows no hooks would run them at once, and in a cluster without nodes they would never run. `lookup` finds
nothing in either case.
*/ -}}
{{- if and (not .Values.gardener) (lookup "v1" "Node" "" "").items }}
  {{- /* Helm deletes everything at once, so a shim would lose its rights and the service in the middle of its work. */}}
  {{- include "trowel.scalingHook" (dict "root" . "name" "stop" "event" "pre-delete" "component" "shim" "replicas" 0) }}
  {{- /* The autoscaler would leave a new Deployment at one replica for a while. */}}
  {{- with .Values.service.autoscaling }}
    {{- if and .enabled (gt (int .minReplicas) 1) }}
      {{- include "trowel.scalingHook"
        (dict "root" $ "name" "start" "event" "post-install" "component" "service" "replicas" .minReplicas) }}
    {{- end }}
  {{- end }}
{{- end }}
