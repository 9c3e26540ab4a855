# What an ordinary namespaced application ships besides the kinds of writer.yaml. `join --role apps` applies both.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-apps
rules:
  - apiGroups: [""]
    resources: [secrets, serviceaccounts, persistentvolumeclaims, pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  # A Role can grant only what its writer holds. These are what applications' Roles usually ask for, to find their
  # peers and to elect a leader. For more, `fedsync rbac` prints what is missing.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [update]
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedsync-apps
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fedsync-apps}
subjects:
  - {kind: ServiceAccount, name: fedsync, namespace: fedsync-member}
