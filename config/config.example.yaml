# Every key of the config file. Only `clusters` or `inventories` is required. See docs/reference/configuration.md.

federation: default # tells two hosts apart when they share a member

clusters:
  - name: eu-1
    kubeconfig: eu.kubeconfig # relative to this file
    context: eu-1 # default: the kubeconfig's current context
    labels: {region: eu, tier: prod} # fedsync.io/cluster: <name> is added
    qps: 200
    burst: 400

  - name: us-1
    secretRef: {name: us-1-kubeconfig, namespace: fedsync-system, key: value} # a Secret on the host
    allowExec: false # true lets that kubeconfig run a plugin and read files
    labels: {region: us, tier: prod}
    retry: {initial: 2s, max: 1m30s}
    suspend: false # true stops all writes to the cluster
    drain: false # true takes it out of every placement

  - name: hub
    inCluster: true # the host, with fedsync's own credentials
    labels: {tier: dev}

  - name: edge-1
    agent: true # fetches its orders, so the host holds no credentials; `fedsync join --agent` sets it up
    labels: {tier: edge}

# Lists on the host whose clusters join and leave by themselves. See docs/guides/inventories.md.
inventories:
  - secrets: {namespaces: [fedsync-system]} # labelled fedsync.io/member, as by `fedsync join --register`

  - clusterAPI: {namespaces: [fleet], selector: {matchLabels: {env: prod}}}
    name: capi # default: its type
    namePrefix: capi-
    labels: {tier: prod} # win over an entry's own
    labelKeys: [region] # only these are taken from an entry
    qps: 200
    burst: 400
    retry: {max: 2m}
    allowExec: false # true lets an entry run a plugin

  - argoCD: {namespaces: [argocd]}

  - clusterProfiles: {namespaces: [inventory]} # providersFile: providers.json names the programs that it may run

retry: {initial: 1s, max: 1m}
discoveryInterval: 10m
safety: {maxDeletes: 20}
memoryBudget: 256Mi # default: half of the process's memory limit
statusDetail: Full # Troubled leaves healthy members out of status.clusters
metricsDetail: Full # Active leaves out series by reason until they count

# Times in which new revisions and removals wait.
freezes:
  - name: weekend
    clusterSelector: {matchLabels: {tier: prod}} # or clusters; with neither, all
    schedule: "0 18 * * FRI"
    duration: 62h
    timeZone: Europe/Berlin

# Binds namespaced sources. Leave it out to let every namespace reach every cluster.
tenancy:
  serviceAccountName: tenant # impersonated in members when the source names none
  rules:
    - namespaces: ["team-*"]
      clusterSelector: {matchLabels: {tier: dev}}
      allowAdopt: false
      allowHotfix: false # true lets them pass a freeze by an annotation
    - namespaces: [shop]
      clusters: [eu-1, us-1]
      charts: ["https://charts.example.com/stable", "oci://registry.example.com/shop"] # where its charts may come from
