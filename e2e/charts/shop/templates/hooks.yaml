{{- if .Values.hooks }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-hooks
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-5"
{{- $jobs := dict "prepare" "pre-install" "migrate" "pre-install, pre-upgrade" "announce" "post-install,post-upgrade" "wipe" "pre-delete" }}
{{- range $name, $events := $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ $events | quote }}
    helm.sh/hook-weight: {{ eq $name "migrate" | ternary 1 0 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  ttlSecondsAfterFinished: 0
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $.Release.Name }}-hooks
      containers:
        - {name: {{ $name }}, image: {{ $.Values.image | quote }}}
{{- end }}
{{- end }}
