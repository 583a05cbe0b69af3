rule_files: [../../manifests/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tfagent_workspace_phase{workspace="broken", phase="Failed"}', values: "1x10 stale 1x60"}
      - {series: 'tfagent_last_success_timestamp_seconds{workspace="broken"}', values: "0x70"}
      - {series: 'tfagent_workspace_phase{workspace="mended", phase="Failed"}', values: "1x20 stale"}
      - {series: 'tfagent_last_success_timestamp_seconds{workspace="mended"}', values: "0x20 1260x50"}
      - {series: 'tfagent_drifted_resources{workspace="edited"}', values: "2x70"}
      - {series: 'tfagent_lease_waiting_seconds{workspace="held"}', values: "0+60x70"}
      - {series: 'tfagent_state_size_bytes{workspace="large"}', values: "40000000x70"}
    alert_rule_test:
      - {eval_time: 30m, alertname: TfagentLocked, exp_alerts: []}
      - eval_time: 40m
        alertname: TfagentFailing
        exp_alerts:
          - exp_labels: {workspace: broken, phase: Failed, severity: warning}
            exp_annotations:
              summary: Workspace broken keeps failing
              description: Run `tfagent status broken` for the cause and what to do.
      - eval_time: 65m
        alertname: TfagentDrifted
        exp_alerts:
          - exp_labels: {workspace: edited, severity: warning}
            exp_annotations: {summary: Workspace edited has resources that were changed outside}
      - eval_time: 65m
        alertname: TfagentLocked
        exp_alerts:
          - exp_labels: {workspace: held, severity: warning}
            exp_annotations: {summary: Workspace held has waited over an hour for its Lease}
      - eval_time: 1m
        alertname: TfagentStateLarge
        exp_alerts:
          - exp_labels: {workspace: large, severity: warning}
            exp_annotations: {summary: The state of workspace large is past half of its limit}
