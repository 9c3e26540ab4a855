{{/*
Every template writes a value through toJson. JSON is YAML that stays on one line, so no text in
a value can become a key, a document or a number.
*/}}

{{- define "agent.fullname" -}}
{{- $default := ternary .Release.Name (printf "%s-fedsync-agent" .Release.Name) (contains "fedsync-agent" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "agent.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "image.repository is required: name the image that the host runs" $image.repository -}}
{{- if $image.digest -}}
{{ $repository }}@{{ $image.digest }}
{{- else -}}
{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "agent.selectorLabels" -}}
{{- dict "app.kubernetes.io/name" "fedsync-agent" "app.kubernetes.io/instance" .Release.Name | toJson -}}
{{- end }}

{{/* Takes `root` and, optionally, further `labels`. The chart's own win, since selectors read them. */}}
{{- define "agent.labels" -}}
{{- $root := .root -}}
{{- $own := dict "app.kubernetes.io/version" $root.Chart.AppVersion "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $selector := include "agent.selectorLabels" $root | fromJson -}}
{{- mergeOverwrite (dict) ($root.Values.commonLabels | default dict) (.labels | default dict) $own $selector | toJson -}}
{{- end }}

{{/* The metadata of an object. Takes `root` and, optionally, `labels` and `annotations`. */}}
{{- define "agent.metadata" -}}
metadata:
  name: {{ include "agent.fullname" .root | toJson }}
  namespace: {{ toJson .root.Release.Namespace }}
  labels: {{ include "agent.labels" . }}
  {{- with .annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
