# The runtime brings the hardening: no user, cap_drop, read_only or security_opt is needed.
services:
  agent:
    image: busybox
    runtime: agentrt
    command: [sh, -c, "echo agent runs as $$(id -u)"]
  builder:
    image: busybox
    runtime: agentrt-dev
    command: [sh, -c, "touch /etc/installed && echo builder runs as $$(id -u)"]
