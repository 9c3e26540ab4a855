{{- if or .Values.service.enabled .Values.serviceMonitor.enabled -}}
apiVersion: v1
kind: Service
{{ include "agent.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  # Each replica has its own metrics, so there is nothing to balance.
  clusterIP: None
  selector: {{ include "agent.selectorLabels" . }}
  ports:
    - name: metrics
      port: {{ toJson .Values.listen.port }}
      targetPort: metrics
{{- end }}
