apiVersion: v2
name: agentrt
description: Installs agentrt, the OCI container runtime for AI agents, on a cluster's nodes
type: application
version: 0.2.0
appVersion: 0.2.0
# For ValidatingAdmissionPolicy, and for tokens that name their node.
kubeVersion: ">=1.30.0-0"
