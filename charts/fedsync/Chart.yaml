apiVersion: v2
name: fedsync
description: Keeps federated resources in sync across Kubernetes clusters
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [multicluster, federation]
