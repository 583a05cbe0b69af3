# Prometheus rules for `tfagent serve --listen`. With the Prometheus operator, this is a PrometheusRule's spec.
groups:
  - name: tfagent
    rules:
      - alert: TfagentFailing
        # A retry passes through Planning, so the phase is read over a stretch of time.
        expr: max_over_time(tfagent_workspace_phase{phase="Failed"}[15m]) and ignoring (phase) (time() - tfagent_last_success_timestamp_seconds > 900)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Workspace {{ $labels.workspace }} keeps failing"
          description: "Run `tfagent status {{ $labels.workspace }}` for the cause and what to do."
      - alert: TfagentDrifted
        expr: tfagent_drifted_resources > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Workspace {{ $labels.workspace }} has resources that were changed outside"
      - alert: TfagentLocked
        expr: tfagent_lease_waiting_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "Workspace {{ $labels.workspace }} has waited over an hour for its Lease"
      - alert: TfagentStateLarge
        expr: tfagent_state_size_bytes > 32 * 1024 * 1024
        labels: {severity: warning}
        annotations:
          summary: "The state of workspace {{ $labels.workspace }} is past half of its limit"
      - alert: TfagentWatchFailing
        expr: tfagent_watch_failing_timestamp_seconds > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A server cannot watch the API server, so it misses edits and annotations"
      - alert: TfagentForgeFailing
        expr: count without (workspace) (tfagent_forge_failing > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pull requests are not followed"
          description: "Run `tfagent status` for the cause and what to do."
      - alert: TfagentBackupOwed
        expr: tfagent_backup_owed_timestamp_seconds > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The state of workspace {{ $labels.workspace }} is not backed up"
          description: "Run `tfagent status {{ $labels.workspace }}` for the cause and what to do."
