# Lets the account get a new token for itself, and for no other. `join --token-ttl` applies it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsync-token-renewer
  namespace: fedsync-member
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [fedsync]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedsync-token-renewer
  namespace: fedsync-member
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedsync-token-renewer}
subjects:
  - {kind: ServiceAccount, name: fedsync, namespace: fedsync-member}
