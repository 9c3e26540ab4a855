{{- if .Capabilities.APIVersions.Has (print .Values.group "/v1/Widget") }}
apiVersion: {{ .Values.group }}/v1
kind: Widget
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {enabled: true}
{{- end }}
