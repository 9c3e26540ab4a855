# fedsync's identity in a member, with a token that does not expire. Not needed where a cloud
# identity signs in; see docs/guides/cloud-identity.md.
apiVersion: v1
kind: Namespace
metadata:
  name: fedsync-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedsync
  namespace: fedsync-member
automountServiceAccountToken: false
---
# Kubernetes fills this in. Deleting it revokes the token.
apiVersion: v1
kind: Secret
metadata:
  name: fedsync-token
  namespace: fedsync-member
  annotations:
    kubernetes.io/service-account.name: fedsync
type: kubernetes.io/service-account-token
