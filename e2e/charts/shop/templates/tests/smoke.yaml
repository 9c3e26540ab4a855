apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-smoke-{{ randAlpha 5 | lower }}
  annotations:
    helm.sh/hook: test
spec:
  containers:
    - {name: smoke, image: {{ .Values.image | quote }}}
