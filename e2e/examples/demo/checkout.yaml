apiVersion: fedsync.io/v1alpha1
kind: FederatedResource
metadata: {name: checkout, namespace: shop}
spec:
  placement: {clusterSelector: {}}
  rollout:
    stages:
      - {name: canary, clusters: [eu-1]}
      - {name: prod}
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: checkout}
      spec:
        progressDeadlineSeconds: 10
        selector: {matchLabels: {app: checkout}}
        template:
          metadata: {labels: {app: checkout}}
          spec: {containers: [{name: checkout, image: "checkout:1.0"}]}
