# docs/guides/kubernetes.md is the guide.

# NAME:TAG of the image that contrib/helm/make-image has made. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The policy file: its text, as with --set-file policy=policy.json, or the same as YAML. null for the built-in one.
policy: null
# A Secret of this name in the release's namespace, if there is one. Each key becomes /etc/agentrt/secrets/KEY.
secret: agentrt-secrets

# The profiles that get a RuntimeClass, each with its tier. `default` gets the class agentrt, and NAME gets agentrt-NAME.
runtimeClasses:
  default: native
  strict: native
  dev: native
  workbench: native

# What a pod costs beyond its workload, by tier. docs/performance.md has the measurements.
overhead:
  native: {cpu: 1m, memory: 4Mi}
  gvisor: {cpu: 50m, memory: 32Mi}
  microvm: {cpu: 50m, memory: 200Mi}

engine:
  # containerd or k3s
  name: containerd
  # The file to change, if it is not the engine's usual one.
  config: ""
  # For the node's /bin/sh. It must return once the engine is up again. Empty to use systemctl.
  restartCommand: ""

admission:
  # Refuses a pod without one of the classes in each namespace that has the label agentrt.io/required=true.
  requireClass: true

audit:
  # Each node keeps two files of about this size.
  rotateAtMiB: 100

metrics:
  port: 9464
  # A PodMonitor and a PrometheusRule with alerts.yaml, which need the Prometheus Operator.
  prometheusOperator: false
  labels: {}

# Which nodes get agentrt, and how many are upgraded at once.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
maxUnavailable: 10%
priorityClassName: system-node-critical
# Of each of the DaemonSet's containers. A limit would also bind the containers that doctor starts.
resources:
  requests: {cpu: 5m, memory: 16Mi}
