# Recipes for manifests. `{one: [...]}` is any of the choices, and `{some: [...]}` any of the items in any order.
# `~absent` leaves the field out. `NAME` and `GROUP` are replaced.
parts:
  text: &text {one: [plain, other, "", "two\nlines", "1e3", "yes", "a\u0085b\u2028c\u007fd\u0099e\ufefff", " é😀 "]}
  maybeText: &maybeText {one: [~absent, ~absent, null, *text, *text]}
  labels: &labels {one: [~absent, {}, null, {tier: {one: [a, b, ~absent, null]}, team: {one: [x, y, ~absent]}}]}
  metadata: &metadata
    name: NAME
    labels: *labels
    annotations: {one: [~absent, {}, {note: *maybeText, example.com/also: *maybeText}]}
  env: &env
    one:
      - ~absent
      - some:
          - {name: A, value: *maybeText}
          - {name: B, value: "$(A)"}
          - one: [{name: C, value: c}, {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
  probe: &probe
    one:
      - ~absent
      - {httpGet: {port: 80}, periodSeconds: {one: [~absent, 5]}}
      - {tcpSocket: {port: 80}, timeoutSeconds: {one: [~absent, 3]}}
      - {exec: {command: ["true"]}}
  container: &container
    name: main
    image: {one: [example.com/a:1, example.com/a:2, example.com/a:latest, example.com/a]}
    imagePullPolicy: {one: [~absent, ~absent, null, Never]}
    args: {one: [~absent, {some: [--x, --y, --z]}]}
    env: *env
    ports: {one: [~absent, {some: [{containerPort: 80, name: http}, {containerPort: 53, protocol: UDP}, {containerPort: 53}]}]}
    livenessProbe: *probe
    resources:
      one:
        - ~absent
        - {}
        - null
        - limits: {cpu: {one: [~absent, null, 0.5, 1000m, 2]}, memory: {one: [~absent, 1024Mi]}}
    securityContext: {one: [~absent, {}, {allowPrivilegeEscalation: {one: [false, true]}}]}
  pod: &pod
    serviceAccountName: {one: [~absent, ~absent, robot, default]}
    hostNetwork: {one: [~absent, ~absent, false]}
    automountServiceAccountToken: {one: [~absent, false]}
    nodeSelector: {one: [~absent, {}, {disk: {one: [ssd, hdd, null]}, zone: {one: [~absent, a]}}]}
    tolerations: {one: [~absent, {some: [{key: a, operator: Exists}, {key: b, value: c}]}]}
    initContainers: {one: [~absent, {some: [{name: first, image: example.com/i:1}, {name: second, image: example.com/i}]}]}
    containers: {one: [[*container], [*container, {name: side, image: example.com/s:1}], [{name: side, image: example.com/s:2}, *container]]}
    volumes:
      one:
        - ~absent
        - some:
            - one: [{name: v, emptyDir: {}}, {name: v, emptyDir: {medium: Memory}}, {name: v, configMap: {name: c}}, {name: v}]
            - {name: w, secret: {secretName: s}}
  template: &template
    metadata: {labels: {app: a, also: {one: [~absent, b]}}, annotations: {one: [~absent, {}, {a: b}]}, creationTimestamp: {one: [~absent, null]}}
    spec: *pod
  jobTemplate: &jobTemplate {spec: {<<: *pod, restartPolicy: {one: [Never, OnFailure]}}}
  selector: &selector {matchLabels: {app: a}}
  anySelector: &anySelector {one: [{}, {matchLabels: {app: {one: [a, b]}}}, {matchExpressions: [{key: app, operator: Exists}]}]}
  replicas: &replicas {one: [~absent, 0, 2, 3]}
  rules: &rules
    one: [~absent, {some: [{apiGroups: [""], resources: [pods], verbs: {one: [[get], [get, list]]}}, {apiGroups: [apps], resources: [deployments], verbs: [get]}]}]
  subjects: &subjects {one: [~absent, {some: [{kind: User, name: u}, {kind: Group, name: g}, {kind: ServiceAccount, name: s, namespace: n1}]}]}
  peers: &peers {some: [{podSelector: *anySelector}, {namespaceSelector: {}}, {ipBlock: {cidr: 192.0.2.0/24}}]}
  hook: &hook
    name: a.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: {one: [~absent, 5]}
    failurePolicy: {one: [~absent, Ignore]}
    objectSelector: {one: [~absent, *anySelector]}
    rules: {one: [~absent, [], [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [nothings]}]]}
    clientConfig: {one: [{url: "https://127.0.0.1:1/"}, {service: {namespace: n1, name: none}}]}
  widget: &widget
    text: *maybeText
    nullable: *maybeText
    size: {one: [~absent, null, 0, 7]}
    ratio: {one: [~absent, 1.0, 0.25, 1.0e+21]}
    auto: {one: [~absent, {}, {heal: {one: [true, false]}}, null]}
    mode: {one: [~absent, {type: Plain}, {type: Tuned}, {type: Tuned, tuning: {level: {one: [~absent, 9]}}}]}
    source: {one: [~absent, {git: {url: g}}, {oci: {url: o}}, {git: {url: h, ref: dev}}]}
    tags: {one: [~absent, {some: [a, b, c]}]}
    steps: {one: [~absent, {some: [{id: 1}, {id: 2, say: *maybeText}]}]}
    parts: {one: [~absent, {some: [{name: a, weight: {one: [~absent, 3]}}, {name: b, say: *maybeText}, {name: c}]}]}
    names: {one: [~absent, {}, {a: *maybeText, b: *maybeText, LONG: {one: [~absent, ~absent, long]}}]}
    whole: {one: [~absent, {}, {a: {one: [x, y]}, b: {one: [~absent, z]}}]}
    free: {one: [~absent, {}, {a: {one: [~absent, null, 1, [1, null], {}, {b: {one: [null, 2]}}]}, c: *maybeText}]}

kinds:
  - {apiVersion: v1, kind: ConfigMap, metadata: *metadata, data: {one: [~absent, {}, {a: *maybeText, b: *maybeText}]}, binaryData: {one: [~absent, {c: AAEC}]}}
  - apiVersion: v1
    kind: Secret
    metadata: *metadata
    type: {one: [~absent, Opaque]}
    data: {one: [~absent, {a: {one: [eA==, eQ==, ~absent]}, c: eg==}]}
    stringData: {one: [~absent, {b: *text}, {a: over}]}
  - apiVersion: v1
    kind: Service
    metadata: *metadata
    spec:
      type: {one: [~absent, ClusterIP, NodePort, LoadBalancer]}
      selector: {one: [~absent, {app: {one: [a, b]}, also: {one: [~absent, c]}}]}
      sessionAffinity: {one: [~absent, ClientIP, None]}
      externalIPs: {one: [~absent, {some: [192.0.2.1, 192.0.2.2]}]}
      ports: {some: [{name: http, port: {one: [80, 80, 81]}, targetPort: {one: [~absent, 8080, web]}}, {name: dns, port: 53, protocol: {one: [~absent, UDP]}}]}
  - {apiVersion: v1, kind: ServiceAccount, metadata: *metadata, automountServiceAccountToken: {one: [~absent, false, true]}, imagePullSecrets: {one: [~absent, {some: [{name: a}, {name: b}]}]}}
  - {apiVersion: v1, kind: PodTemplate, metadata: *metadata, template: *template}
  - {apiVersion: v1, kind: Pod, metadata: *metadata, spec: {automountServiceAccountToken: false, activeDeadlineSeconds: {one: [~absent, 100]}, containers: [{name: main, image: {one: [example.com/a:1, example.com/a:2]}}]}}
  - {apiVersion: v1, kind: ReplicationController, metadata: *metadata, spec: {replicas: *replicas, selector: {one: [~absent, {app: a}]}, template: *template}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: *metadata
    spec: {accessModes: [ReadWriteOnce], volumeMode: {one: [~absent, Filesystem]}, resources: {requests: {storage: {one: [1Gi, 1024Mi]}}}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: *metadata
    spec: {accessModes: {one: [[ReadWriteOnce], [ReadOnlyMany, ReadWriteOnce]]}, capacity: {storage: {one: [1Gi, 2048Mi]}}, hostPath: {path: /data}, persistentVolumeReclaimPolicy: {one: [~absent, Recycle]}, mountOptions: {one: [~absent, []]}}
  - {apiVersion: v1, kind: LimitRange, metadata: *metadata, spec: {limits: {some: [{type: PersistentVolumeClaim, max: {storage: {one: [8Gi, 9216Mi]}}}, {type: example.com/thing, max: {example.com/a: 1}}]}}}
  - {apiVersion: v1, kind: ResourceQuota, metadata: *metadata, spec: {hard: {one: [{}, {count/nothings.example.com: {one: [1, "2", 3000m, null]}, count/others.example.com: {one: [~absent, 1k]}}]}}}
  - {apiVersion: v1, kind: Namespace, metadata: *metadata}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: *metadata
    spec:
      replicas: *replicas
      paused: {one: [~absent, false, true]}
      selector: *selector
      strategy: {one: [~absent, {}, {type: Recreate}, {type: RollingUpdate}, {rollingUpdate: {maxSurge: {one: [1, 50%]}}}]}
      template: *template
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: *metadata
    spec:
      replicas: *replicas
      serviceName: a
      selector: *selector
      updateStrategy: {one: [~absent, {type: OnDelete}, {type: RollingUpdate}, {rollingUpdate: {partition: 1}}]}
      template: *template
      volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: *metadata
    spec: {selector: *selector, updateStrategy: {one: [~absent, {type: OnDelete}, {rollingUpdate: {maxUnavailable: 2}}]}, template: *template}
  - {apiVersion: apps/v1, kind: ReplicaSet, metadata: *metadata, spec: {replicas: *replicas, selector: *selector, template: *template}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: NAME, labels: {tier: {one: [a, b]}}}
    spec:
      completions: 4
      parallelism: {one: [~absent, 2, 3]}
      suspend: {one: [~absent, true]}
      backoffLimit: {one: [~absent, 1]}
      template: {spec: {restartPolicy: Never, containers: [{name: main, image: {one: [example.com/a:1, example.com/a:1, example.com/a:2]}}]}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: *metadata
    spec: {schedule: {one: ["@daily", "@hourly"]}, suspend: {one: [~absent, false, true]}, jobTemplate: {spec: {template: *jobTemplate}}}
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: *metadata
    spec:
      scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}
      minReplicas: {one: [~absent, 2]}
      maxReplicas: {one: [4, 5]}
      metrics: {one: [~absent, [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}]]}
      behavior: {one: [~absent, {scaleUp: {selectPolicy: Min}}, {scaleDown: {stabilizationWindowSeconds: 0}}]}
  - apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    metadata: *metadata
    spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}, maxReplicas: {one: [4, 5]}, targetCPUUtilizationPercentage: {one: [~absent, 50]}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: *metadata
    spec: {one: [{selector: *anySelector, minAvailable: {one: [1, 50%]}}, {selector: *anySelector, maxUnavailable: 1}]}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: *metadata
    spec:
      podSelector: *anySelector
      policyTypes: {one: [~absent, ~absent, [Ingress], [Ingress, Egress]]}
      ingress: {one: [~absent, [], [{}], [{from: *peers, ports: {one: [~absent, [{port: 80}]]}}]]}
      egress: {one: [~absent, [], [{to: *peers}]]}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: *metadata
    spec:
      ingressClassName: {one: [~absent, ~absent, standard]}
      defaultBackend: {one: [{service: {name: a, port: {one: [{number: 80}, {name: http}]}}}, {resource: {apiGroup: example.com, kind: Bucket, name: b}}]}
      tls: {one: [~absent, {some: [{hosts: [a.example.com]}, {secretName: s}]}]}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: *metadata, rules: *rules}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: *metadata, rules: *rules}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: *metadata, subjects: *subjects, roleRef: {kind: ClusterRole, name: {one: [view, view, view, edit]}}}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: *metadata, subjects: *subjects, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: *metadata, provisioner: example.com/a, allowVolumeExpansion: {one: [~absent, true, false]}, mountOptions: {one: [~absent, {some: [ro, soft]}]}}
  - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: *metadata, value: 5, globalDefault: {one: [~absent, false]}, description: *maybeText}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: *metadata
    webhooks: {one: [~absent, {some: [*hook, {<<: *hook, name: b.example.com}]}]}
  - {apiVersion: GROUP/v1, kind: Widget, metadata: *metadata, spec: *widget}
  - {apiVersion: {one: [GROUP/v1, GROUP/v2]}, kind: Gizmo, metadata: *metadata, spec: *widget}
  - one:
      - {apiVersion: GROUP/v1, kind: Gadget, metadata: *metadata, spec: {size: {one: [~absent, 1, 2]}, text: *maybeText}}
      - {apiVersion: GROUP/v2, kind: Gadget, metadata: *metadata, spec: {capacity: {one: [~absent, 1, 3]}, text: *maybeText}}

# The spec of each custom kind. A Gizmo has one more defaulted field in v2, and a Gadget's `size` is `capacity` there.
schema:
  type: object
  properties:
    text: {type: string}
    nullable: {type: string, nullable: true}
    size: {type: integer, default: 1}
    ratio: {type: number}
    auto: {type: object, properties: {heal: {type: boolean}}}
    mode:
      type: object
      x-kubernetes-validations: [{rule: "self.type == 'Tuned' || !has(self.tuning)"}]
      properties:
        type: {type: string, default: Tuned}
        tuning: {type: object, properties: {level: {type: integer, default: 5}}}
    source:
      type: object
      x-kubernetes-validations: [{rule: "has(self.git) != has(self.oci)"}]
      properties:
        git: {type: object, required: [url], properties: {url: {type: string}, ref: {type: string, default: main}}}
        oci: {type: object, properties: {url: {type: string}}}
    tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
    steps: {type: array, items: {type: object, properties: {id: {type: integer}, say: {type: string}, wait: {type: integer, default: 2}}}}
    parts:
      type: array
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name]
      items: {type: object, required: [name], properties: {name: {type: string}, say: {type: string}, weight: {type: integer, default: 1}}}
    names: {type: object, additionalProperties: {type: string}}
    whole: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}
    free: {type: object, x-kubernetes-preserve-unknown-fields: true}
