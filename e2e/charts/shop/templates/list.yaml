---
# Nothing but a comment.
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ .Release.Name }}-settings
    data:
      zone: {{ .Values.zone | quote }}
      kubernetes: {{ .Capabilities.KubeVersion.Version | quote }}
      namespace: {{ .Release.Namespace }}
  - apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: {{ .Release.Name }}
---
