{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "agent.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {{ include "agent.selectorLabels" . }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ toJson .Values.serviceMonitor.interval }}
{{- end }}
