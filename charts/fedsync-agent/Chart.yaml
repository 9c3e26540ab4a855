apiVersion: v2
name: fedsync-agent
description: Runs fedsync's agent in a member that the host cannot reach
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [multicluster, federation]
