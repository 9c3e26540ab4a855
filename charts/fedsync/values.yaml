image:
  # Required. Where the cluster pulls the image from.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # "sha256:...". Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# fedsync's config file, as docs/reference/configuration.md describes it. A change restarts no pod.
# The chart lets fedsync read each Secret that a `secretRef` names, and what each inventory needs.
config:
  clusters: []
  # - name: eu-1
  #   secretRef: {name: eu-1-kubeconfig}
  #   labels: {region: eu, tier: prod}
  # - name: edge-1
  #   agent: true
  # inventories:
  #   - clusterAPI: {namespaces: [fleet]}

# The `providers` of a ClusterProfile providers file. They become the file providers.json, beside the config.
providers: []

# One replica leads and the others stand by.
replicas: 2

# Serves /metrics, /healthz and /readyz. On an IPv6 cluster the host is "::".
listen:
  host: 0.0.0.0
  port: 8080

log:
  # json or text.
  format: json
  # A level, or a filter such as "info,fedsync::member=debug".
  level: info

# Defaults to the release's name, followed by "-fedsync" unless it contains that word.
fullnameOverride: ""
# Added to every object.
commonLabels: {}

crds:
  # Install and upgrade the CRDs with the release. They are never deleted with it.
  install: true

serviceAccount:
  create: true
  # Defaults to the full name. Required when `create` is false.
  name: ""
  # For cloud identities, such as eks.amazonaws.com/role-arn.
  annotations: {}

rbac:
  create: true
  # The kinds that `spec.from` and `spec.content` may read, in every namespace of the host. Whoever
  # may write a source can copy these out of its namespace. A chart's credentials, and values or an
  # archive in a Secret, need `secrets`. RBAC cannot select by label, so adding it lets fedsync's
  # account list all of them.
  templates:
    - apiGroups: [""]
      resources: [configmaps]
    - apiGroups: [source.toolkit.fluxcd.io]
      resources: [gitrepositories, ocirepositories, buckets, helmcharts, externalartifacts]
  # The API groups of the kinds that FederatedDefinitions serve. With none, fedsync may not
  # write CRDs.
  definitionGroups: [apps.fedsync.io]
  # Lets fedsync store revisions, as Secrets in the release's namespace, and so read all Secrets
  # there. Without it there is no rollback, and a member that waits is not repaired.
  history: true
  # Adds a `secrets` inventory for the release's namespace, so that `fedsync join --register` is all
  # that a cluster needs. fedsync may then read all Secrets there, and patch them to renew tokens.
  join: true
  # Further cluster-wide rules, such as what fedsync writes to a host that is also a member.
  extraRules: []
  # Built-in roles (view, edit, admin) that gain the right to read sources. A source may hold a
  # Secret inline, which `view` could otherwise not read.
  aggregateViewerTo: []
  # Built-in roles (edit, admin) that gain the right to write namespaced sources, and with it to
  # write to that namespace in the members.
  aggregateEditorTo: []

# The request covers 10,000 sources of 1 KB in three members, and the limit 300,000 copies in 1,000
# members. For a large fleet, raise the request: see "Sizing" in docs/performance.md.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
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
# Also given to each init container that has none of its own.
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

# For kubeconfig files and exec plugins; see docs/guides/cloud-identity.md.
initContainers: []
extraVolumes: []
extraVolumeMounts: []
extraEnv: []

podDisruptionBudget:
  # Left out with one replica.
  enabled: true
  maxUnavailable: 1

service:
  annotations: {}

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  # What your Prometheus selects ServiceMonitors by.
  labels: {}
  interval: 30s

# Needs the Prometheus Operator's CRDs. The rules are in files/alerts.yaml.
prometheusRule:
  enabled: false
  # What your Prometheus selects PrometheusRules by.
  labels: {}
  # The `job` label of fedsync's series. Defaults to the one that the ServiceMonitor gives them.
  job: ""
  # Where your team reads docs/runbook.md. Each alert links to its section there.
  runbookUrl: docs/runbook.md
  # Added to every alert.
  alertLabels: {}
  # Changes to single alerts, by name.
  alerts: {}
  #   FedsyncCopiesBlocked: {for: 1h, labels: {severity: info}}
  #   FedsyncSourcesUnhealthy: {age: 2h}
  #   FedsyncDeletesHeld: {enabled: false}

# A ConfigMap with files/dashboard.json, for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  # Defaults to the release's namespace.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may reach the metrics port. With none, nobody may.
  ingressFrom:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Egress rules, which must allow DNS, the API servers of the host and of every member, and what
  # `spec.content` names: chart repositories, registries, Flux's source-controller.
  # With none, egress is not limited.
  egress: []
