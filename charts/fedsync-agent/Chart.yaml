apiVersion: v2
name: fedsync-agent
description: Runs fedsync's agent in a member that the host cannot reach
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
keywords: [multicluster, federation]
