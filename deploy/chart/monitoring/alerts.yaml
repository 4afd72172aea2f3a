# Each process is a job whose name starts with "landscaper-", as the chart's ServiceMonitor has it.
groups:
- name: landscaper
  rules:
  - alert: LandscaperHasNoLeader
    expr: >-
      count by (job) (up{job=~"landscaper-(controller|deployer).*"})
      unless max by (job) (landscaper_leader) == 1
    for: 5m
    labels: {severity: critical}
    annotations: {summary: "No replica of {{ $labels.job }} leads, so its work stands still."}
  - alert: LandscaperWebhookIsDown
    expr: max(up{job="landscaper-webhook"}) == 0
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "Edits are not checked before they are stored."}
  - alert: LandscaperObjectsHaveFailed
    expr: sum by (kind) (landscaper_objects{phase=~"Failed|DeleteFailed", kind!="DeployItem"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "Objects of kind {{ $labels.kind }} have failed. See `landscaper status -A`."}
  - alert: LandscaperObjectsAreDegraded
    expr: sum by (kind) (landscaper_health{state="Degraded", kind!="DeployItem"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "Objects of kind {{ $labels.kind }} are Degraded. See `landscaper status -A`."}
  - alert: LandscaperRolloutIsHalted
    expr: sum(landscaper_fleet_waves{state="Failed"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "A wave of a Fleet has failed."}
  - alert: LandscaperDriftStays
    expr: sum(landscaper_drifted_installations) > 0
    for: 30m
    labels: {severity: warning}
    annotations: {summary: "Deployed objects differ from their blueprints, and are not repaired."}
  - alert: LandscaperApprovalWaits
    expr: sum(landscaper_pending_approvals) > 0
    for: 4h
    labels: {severity: info}
    annotations: {summary: "A step waits for approval. See `landscaper status -A`."}
  - alert: LandscaperQueueIsLong
    expr: max by (job, queue) (landscaper_queue_depth) > 500
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The queue {{ $labels.queue }} of {{ $labels.job }} does not drain. Add shards."}
  - alert: LandscaperRequestsFail
    expr: >-
      sum by (job) (rate(landscaper_api_requests_total{cluster="own", code=~"5..|429|401|403|none"}[5m]))
      / sum by (job) (rate(landscaper_api_requests_total{cluster="own"}[5m])) > 0.2
    for: 15m
    labels: {severity: warning}
    annotations: {summary: "The management cluster refuses many requests of {{ $labels.job }}."}
