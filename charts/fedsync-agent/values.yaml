# Required. The member's name on the host, as given to `fedsync join NAME --agent`.
name: ""

image:
  # Required. The same image as on the host.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # "sha256:...". Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# `fedsync join --agent` makes both, in the namespace that this chart must be installed in.
serviceAccountName: fedsync
hostKubeconfig:
  secretName: fedsync-host
  key: kubeconfig

# One replica leads and the others stand by.
replicas: 1

# Serves /metrics, /healthz and /readyz. On an IPv6 cluster the host is "::".
listen:
  host: 0.0.0.0
  port: 8080

log:
  # json or text.
  format: json
  # A level, or a filter such as "info,fedsync::member=debug".
  level: info

# Defaults to the release's name, followed by "-fedsync-agent" unless it contains that.
fullnameOverride: ""
# Added to every object.
commonLabels: {}

# docs/performance.md has what an agent takes. As on the host, half of the limit is the budget for rendering.
resources:
  requests:
    cpu: 10m
    memory: 48Mi
  limits:
    memory: 512Mi

# These two meet the restricted Pod Security Standard. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
# Takes the place of the default, which prefers a different node for each replica.
affinity: {}

# Such as HTTPS_PROXY for the way to the host, and NO_PROXY for the member's own API server.
extraEnv: []

# A headless Service for the metrics. The ServiceMonitor brings it too.
service:
  enabled: false
  annotations: {}

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  # What your Prometheus selects ServiceMonitors by.
  labels: {}
  interval: 30s
