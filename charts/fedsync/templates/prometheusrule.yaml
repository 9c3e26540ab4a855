{{- /* files/alerts.yaml is an ordinary rule file; this fits it to the release. */}}
{{- $values := .Values.prometheusRule }}
{{- if $values.enabled }}
{{- $group := first (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $job := $values.job | default (include "fedsync.fullname" .) }}
{{- $rules := list }}
{{- range $group.rules }}
{{- $change := get ($values.alerts | default dict) .alert | default dict }}
{{- if dig "enabled" true $change }}
{{- $_ := set . "expr" (replace `job="fedsync"` (printf "job=%q" $job) .expr) }}
{{- if $change.age }}
{{- $unit := get (dict "s" 1 "m" 60 "h" 3600 "d" 86400) (trunc -1 $change.age) }}
{{- $seconds := mul (atoi (trimAll "smhd" $change.age)) $unit }}
{{- $_ := set . "expr" (regexReplaceAll `time\(\) - [0-9]+` .expr (printf "time() - %d" $seconds)) }}
{{- end }}
{{- $_ := set . "for" ($change.for | default .for) }}
{{- $_ := mergeOverwrite .labels (dict "namespace" $.Release.Namespace) ($values.alertLabels | default dict) ($change.labels | default dict) }}
{{- $_ := set .annotations "runbook_url" (replace "docs/runbook.md" $values.runbookUrl .annotations.runbook_url) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "fedsync.metadata" (dict "root" . "labels" $values.labels) }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- range $rules }}
        - {{ toRawJson . }}
        {{- else }} []
        {{- end }}
{{- end }}
