{{- $name := print .Release.Name "-keys" }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $authority := genCAWithKey "shop" 365 (genPrivateKey "ecdsa") }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
data:
  ca.crt: {{ $authority.Cert | b64enc }}
stringData:
  password: {{ .Values.password | default ($earlier.password | default "" | b64dec) | default (randAlphaNum 20) | quote }}
