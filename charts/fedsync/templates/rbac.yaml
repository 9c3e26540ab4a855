{{- if .Values.rbac.create }}
{{- $cluster := dict "root" . "clusterScoped" true -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "fedsync.metadata" $cluster }}
rules:
  # Sources and definitions. The patch sets the finalizer and records the members.
  - apiGroups: [fedsync.io]
    resources: [federatedresources, clusterfederatedresources, federateddefinitions]
    verbs: [list, watch, patch]
  - apiGroups: [fedsync.io]
    resources: [memberclusters, memberinventories]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [fedsync.io]
    resources:
      - federatedresources/status
      - clusterfederatedresources/status
      - federateddefinitions/status
      - memberclusters/status
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # A source that goes because its CRD is being deleted leaves its copies in place.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Its UID tells whether a member is the host itself.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  {{- with .Values.rbac.definitionGroups }}
  # The kinds that definitions serve, and their instances.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, patch]
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [list, watch, patch]
  {{- end }}
  {{- range .Values.rbac.templates }}
  - {{ merge (dict "verbs" (list "list" "watch")) . | toJson }}
  {{- end }}
  {{- range .Values.rbac.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
{{ include "fedsync.binding" $cluster }}
---
{{- $lease := dict "root" . "suffix" "-lease" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fedsync.metadata" $lease }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ print "fedsync-" (.Values.config.federation | default "default") | toJson }}]
    verbs: [get, update]
---
{{ include "fedsync.binding" $lease }}
{{- /* Values that are reused from an earlier release lack the key. */}}
{{- if ne (toString .Values.rbac.history) "false" }}
---
{{- $history := dict "root" . "suffix" "-history" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fedsync.metadata" $history }}
rules:
  # Stored revisions. RBAC can limit none of this by label or type.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
---
{{ include "fedsync.binding" $history }}
{{- end }}

{{- /* The Secrets that hold kubeconfigs, by namespace. */}}
{{- $secrets := dict }}
{{- range .Values.config.clusters }}
{{- with .secretRef }}
{{- $namespace := .namespace | default $.Release.Namespace }}
{{- $_ := set $secrets $namespace (append (get $secrets $namespace | default list) .name) }}
{{- end }}
{{- end }}
{{- range $namespace, $names := $secrets }}
{{- $kubeconfigs := dict "root" $ "suffix" "-kubeconfigs" "namespace" $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fedsync.metadata" $kubeconfigs }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ $names | uniq | sortAlpha | toJson }}
    verbs: [list, watch]
---
{{ include "fedsync.binding" $kubeconfigs }}
{{- end }}

{{- /* What the inventories read, by namespace. RBAC cannot select Secrets by label. */}}
{{- $read := list "list" "watch" }}
{{- $readSecrets := dict "apiGroups" (list "") "resources" (list "secrets") "verbs" $read }}
{{- $needs := dict
  "secrets" (list $readSecrets (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "patch")))
  "argoCD" (list $readSecrets)
  "clusterAPI" (list $readSecrets (dict "apiGroups" (list "cluster.x-k8s.io") "resources" (list "clusters") "verbs" $read))
  "clusterProfiles" (list (dict "apiGroups" (list "multicluster.x-k8s.io") "resources" (list "clusterprofiles") "verbs" $read))
}}
{{- $rules := dict }}
{{- range $inventory := (include "fedsync.config" . | fromYaml).inventories }}
{{- range $type, $own := $needs }}
{{- if hasKey $inventory $type }}
{{- $place := get $inventory $type }}
{{- if and (eq $type "clusterProfiles") (not $place.providersFile) }}
{{- $own = append $own $readSecrets }}
{{- end }}
{{- range $place.namespaces | default (list $.Release.Namespace) }}
{{- $_ := set $rules . (concat (get $rules . | default list) $own | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $namespace, $own := $rules }}
{{- $inventories := dict "root" $ "suffix" "-inventories" "namespace" $namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "fedsync.metadata" $inventories }}
rules: {{ toJson $own }}
---
{{ include "fedsync.binding" $inventories }}
{{- end }}
{{- end }}
