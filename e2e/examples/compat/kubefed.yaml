# An export from KubeFed, for `fedsync import kubefed`.
apiVersion: types.kubefed.io/v1beta1
kind: FederatedNamespace
metadata: {name: shop, namespace: shop}
spec:
  placement:
    clusterSelector: {}
---
apiVersion: types.kubefed.io/v1beta1
kind: FederatedConfigMap
metadata: {name: settings, namespace: shop}
spec:
  template:
    data: {currency: USD}
  placement:
    clusters: [{name: eu-1}, {name: us-1}]
  overrides:
    - clusterName: eu-1
      clusterOverrides: [{path: /data/currency, value: EUR}]
