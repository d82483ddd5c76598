# Each handler is one that `agentrt install containerd` registers. Whoever can create a pod can choose
# any class, so list only the profiles that every user of the cluster may have.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentrt
handler: agentrt
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentrt-strict
handler: agentrt-strict
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: agentrt-dev
handler: agentrt-dev
