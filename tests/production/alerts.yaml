rule_files: [../../deploy/chart/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'up{job="landscaper-controller", instance="a"}', values: 1x30}
  - {series: 'up{job="landscaper-controller", instance="b"}', values: 1x30}
  - {series: 'landscaper_leader{job="landscaper-controller", instance="a"}', values: 1x10 0x20}
  - {series: 'landscaper_leader{job="landscaper-controller", instance="b"}', values: 0x30}
  - {series: 'landscaper_objects{kind="Fleet", phase="Failed"}', values: 1x30}
  - {series: 'landscaper_objects{kind="Installation", phase="Failed"}', values: 0x30}
  - {series: 'landscaper_health{kind="Installation", state="Degraded"}', values: 1x30}
  - {series: 'landscaper_health{kind="Fleet", state="Unknown"}', values: 1x30}
  alert_rule_test:
  - eval_time: 6m
    alertname: LandscaperObjectsAreDegraded
    exp_alerts:
    - exp_labels: {kind: Installation, severity: warning}
      exp_annotations: {summary: "Objects of kind Installation are Degraded. See `landscaper status -A`."}
  - {eval_time: 9m, alertname: LandscaperHasNoLeader, exp_alerts: []}
  - eval_time: 20m
    alertname: LandscaperHasNoLeader
    exp_alerts:
    - exp_labels: {job: landscaper-controller, severity: critical}
      exp_annotations: {summary: "No replica of landscaper-controller leads, so its work stands still."}
  - eval_time: 20m
    alertname: LandscaperObjectsHaveFailed
    exp_alerts:
    - exp_labels: {kind: Fleet, severity: warning}
      exp_annotations: {summary: "Objects of kind Fleet have failed. See `landscaper status -A`."}
