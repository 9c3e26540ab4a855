{{/*
Every template writes a value through toJson. JSON is YAML that stays on one line, so no text in
a value can become a key, a document or a number.
*/}}

{{- define "fedsync.fullname" -}}
{{- $default := ternary .Release.Name (printf "%s-fedsync" .Release.Name) (contains "fedsync" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "fedsync.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "fedsync.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{- define "fedsync.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "image.repository is required: push the image to a registry, and name it here" $image.repository -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "fedsync.selectorLabels" -}}
{{- dict "app.kubernetes.io/name" "fedsync" "app.kubernetes.io/instance" .Release.Name | toJson -}}
{{- end }}

{{/* Takes `root` and, optionally, further `labels`. The chart's own win, since selectors read them. */}}
{{- define "fedsync.labels" -}}
{{- $root := .root -}}
{{- $own := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
-}}
{{- $selector := include "fedsync.selectorLabels" $root | fromJson -}}
{{- mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (.labels | default dict) $own $selector | toJson -}}
{{- end }}

{{/*
The metadata of an object. Takes `root` and, optionally, `name`, a `suffix` to it, `namespace` or
`clusterScoped`, `labels` and `annotations`.
*/}}
{{- define "fedsync.metadata" -}}
metadata:
  name: {{ print (.name | default (include "fedsync.fullname" .root)) (.suffix | default "") | toJson }}
  {{- if not .clusterScoped }}
  namespace: {{ .namespace | default .root.Release.Namespace | toJson }}
  {{- end }}
  labels: {{ include "fedsync.labels" . }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Binds fedsync's account to the role of the same name. Takes what "fedsync.metadata" takes. */}}
{{- define "fedsync.binding" -}}
{{- $kind := ternary "Role" "ClusterRole" (not .clusterScoped) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "fedsync.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print (include "fedsync.fullname" .root) (.suffix | default "") | toJson }}
subjects:
  - kind: ServiceAccount
    name: {{ include "fedsync.serviceAccountName" .root | toJson }}
    namespace: {{ toJson .root.Release.Namespace }}
{{- end }}

{{/* The config file: the values' own, with an inventory for the Secrets that `fedsync join --register` makes. */}}
{{- define "fedsync.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $listed := $config.inventories | default list -}}
{{- /* Values that are reused from an earlier release lack the key. */ -}}
{{- $isWanted := and .Values.rbac.create (ne (toString .Values.rbac.join) "false") -}}
{{- $names := dict -}}
{{- range $inventory := $listed -}}
{{- $type := pick $inventory "secrets" "clusterAPI" "argoCD" "clusterProfiles" | keys | first -}}
{{- $name := $inventory.name | default $type | lower -}}
{{- if hasKey $names $name -}}
{{- fail (printf "config.inventories: the name %q is used twice" ($inventory.name | default $type)) -}}
{{- end -}}
{{- $_ := set $names $name true -}}
{{- if and (eq $type "secrets") (has $.Release.Namespace ((get $inventory $type).namespaces | default (list $.Release.Namespace))) -}}
{{- $isWanted = false -}}
{{- end -}}
{{- end -}}
{{- if $isWanted -}}
{{- $own := dict "secrets" (dict "namespaces" (list .Release.Namespace)) -}}
{{- if hasKey $names "secrets" -}}
{{- if hasKey $names "joined" -}}
{{- fail "config.inventories: leave one of the names secrets and joined to the chart, or set rbac.join to false" -}}
{{- end -}}
{{- $_ := set $own "name" "joined" -}}
{{- end -}}
{{- $_ := set $config "inventories" (append $listed $own) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}
