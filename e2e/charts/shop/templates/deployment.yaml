apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    # Twice, as charts that join two helpers often have it.
    app: {{ .Release.Name }}
    app: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum/keys: {{ include (print $.Template.BasePath "/keys.yaml") . | sha256sum }}
    spec:
      containers:
        - name: shop
          image: {{ .Values.image }}
          envFrom:
            - configMapRef: {name: {{ .Release.Name }}-settings}
            - secretRef: {name: {{ .Release.Name }}-keys}
