{{- /* fedsync would refuse this file, but only after the upgrade had reported success. */}}
{{- $seen := dict }}
{{- range .Values.config.clusters }}
{{- if hasKey $seen .name }}
{{- fail (printf "config.clusters: the name %q is used twice" .name) }}
{{- end }}
{{- $_ := set $seen .name true }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
{{ include "fedsync.metadata" (dict "root" .) }}
data:
  config.yaml: {{ print (include "fedsync.config" .) "\n" | toJson }}
  {{- with .Values.providers }}
  providers.json: {{ dict "providers" . | toJson | toJson }}
  {{- end }}
