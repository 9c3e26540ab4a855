{{- /* Roles for people. Nobody holds them until they are bound or aggregated. */}}
{{- define "fedsync.userRole" -}}
{{- $labels := dict -}}
{{- range .aggregateTo -}}
{{- $_ := set $labels (print "rbac.authorization.k8s.io/aggregate-to-" .) "true" -}}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fedsync.metadata" (dict "root" .root "suffix" .suffix "clusterScoped" true "labels" $labels) }}
rules:
  - apiGroups: [fedsync.io]
    resources: {{ toJson .resources }}
    verbs: {{ toJson .verbs }}
  {{- with .root.Values.rbac.definitionGroups }}
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: {{ toJson $.verbs }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $read := list "get" "list" "watch" -}}
{{ include "fedsync.userRole" (dict
  "root" . "suffix" "-viewer" "aggregateTo" .Values.rbac.aggregateViewerTo "verbs" $read
  "resources" (list "federatedresources" "clusterfederatedresources" "federateddefinitions" "memberclusters" "memberinventories")
) }}
  # By its Lease, `fedsync status` and the page tell whether fedsync is running.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
{{ include "fedsync.userRole" (dict
  "root" . "suffix" "-editor" "aggregateTo" .Values.rbac.aggregateEditorTo
  "verbs" (concat $read (list "create" "update" "patch" "delete"))
  "resources" (list "federatedresources")
) }}
{{- end }}
