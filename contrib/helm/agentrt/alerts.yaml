# Alert rules for Prometheus. docs/reference/metrics.md describes the metrics.
groups:
  - name: agentrt
    rules:
      - alert: AgentrtPolicyInvalid
        expr: agentrt_policy_valid == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The policy on {{ $labels.instance }} makes agentrt refuse containers
          description: Run `agentrt policy check` there.
      - alert: AgentrtPolicyRejected
        expr: agentrt_policy_rejected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has rejected a change of policy"
          description: The last good policy is in force. The event PolicyRejected says why.
      - alert: AgentrtContainersStale
        expr: agentrt_containers_stale > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Containers on {{ $labels.instance }} still have earlier network rules or credentials
          description: "`agentrt policy reload --all` and the event ReloadFailed name them. Delete those pods."
      - alert: AgentrtAuditEventsLost
        expr: sum without (sink) (increase(agentrt_audit_lost_events_total[15m])) > 0 or agentrt_audit_unreported_events > 0
        labels: {severity: critical}
        annotations:
          summary: The audit log on {{ $labels.instance }} is missing events
          description: Its disk is full, or its socket is not being read.
      - alert: AgentrtHelpersLost
        expr: increase(agentrt_helpers_lost_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Proxies or supervisors keep ending on {{ $labels.instance }}
          description: Look for helper.lost and supervisor.lost in the audit log, and for the kernel's OOM kills.
      - alert: AgentrtHostAccessDenied
        expr: >-
          increase(agentrt_denials_total{rule="metadata-address"}[15m]) > 0
          or increase(agentrt_refusals_total{rule=~"control-socket|host-namespace|host-path"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A container on {{ $labels.instance }} asked for what the rule {{ $labels.rule }} forbids
          description: The audit log names its pod. A cloud's client library also asks the metadata address.
