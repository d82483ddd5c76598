# An agent's pod. It needs no securityContext: the runtime class brings the hardening.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  labels:
    app: agent
spec:
  runtimeClassName: agentrt
  terminationGracePeriodSeconds: 1
  containers:
    - name: agent
      image: busybox:stable
      command: [sh, -c, "echo started as $(id -u); exec sleep 3600"]
      workingDir: /workspace
      resources:
        limits:
          cpu: 500m
          memory: 256Mi
      volumeMounts:
        - name: workspace
          mountPath: /workspace
  volumes:
    - name: workspace
      emptyDir:
        sizeLimit: 1Gi
---
# A second wall, kept by the cluster's network plugin: nothing comes in, and only DNS and HTTPS to
# public addresses go out. Which hosts the agent may reach is for the profile to say.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels:
      app: agent
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - {protocol: TCP, port: 443}
