# What an agent needs in its member, beside the account and the roles of config/member. It needs no token
# Secret. `fedsync join NAME --agent` applies this, and adds the Secret fedsync-host: its key `kubeconfig`
# leads to the host, as the account `agent` of host.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsync-agent
  namespace: fedsync-member
rules:
  # Its last orders, and its renewed token.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedsync-agent
  namespace: fedsync-member
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedsync-agent}
subjects:
  - {kind: ServiceAccount, name: fedsync, namespace: fedsync-member}
