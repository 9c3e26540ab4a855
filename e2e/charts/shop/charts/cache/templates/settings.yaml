apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-cache
  annotations:
    helm.sh/resource-policy: keep
data:
  size: {{ .Values.size | default 64 | quote }}
