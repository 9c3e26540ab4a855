# The host's side of a member with an agent. `fedsync join NAME --agent` applies it. By hand, replace
# MEMBER_NAME, and MEMBER_UID by the UID of the member's namespace kube-system.
#
# Put nothing else into this namespace: the agent reads every Secret in it.
apiVersion: v1
kind: Namespace
metadata:
  name: fedsync-member-MEMBER_NAME
  annotations:
    # Without it, `fedsync unjoin` leaves the namespace.
    fedsync.io/made-for: "MEMBER_NAME"
---
# fedsync refuses reports from any other cluster.
apiVersion: v1
kind: Secret
metadata:
  name: joined
  namespace: fedsync-member-MEMBER_NAME
  labels:
    fedsync.io/agent-part: joined
  annotations:
    fedsync.io/joined-cluster: "MEMBER_UID"
---
# Deleting it revokes the agent's tokens.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent
  namespace: fedsync-member-MEMBER_NAME
automountServiceAccountToken: false
---
# The agent creates nothing, so it can neither fill the host nor get a token that does not expire.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsync-agent
  namespace: fedsync-member-MEMBER_NAME
rules:
  # Its orders.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # Its reports.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [summary, report-0, report-1, report-2, report-3, report-4, report-5, report-6, report-7]
    verbs: [patch]
  # Its heartbeat.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [agent]
    verbs: [get, patch]
  # Its next token.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [agent]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedsync-agent
  namespace: fedsync-member-MEMBER_NAME
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedsync-agent}
subjects:
  - {kind: ServiceAccount, name: agent, namespace: fedsync-member-MEMBER_NAME}
---
# The daemon creates the orders, the reports and the Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsync-daemon
  namespace: fedsync-member-MEMBER_NAME
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedsync-daemon
  namespace: fedsync-member-MEMBER_NAME
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedsync-daemon}
subjects:
  # Whoever the daemon runs as.
  - {kind: ServiceAccount, name: fedsync, namespace: fedsync-system}
