apiVersion: batch/v1
kind: CronJob
metadata:
  name: tfagent
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # Above the workspace's timeout and --lock-timeout together, so that tfagent stops first.
      activeDeadlineSeconds: 4500
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          # Invalid settings, or a Lease that stayed held for --lock-timeout: a retry would not help.
          - action: FailJob
            onExitCodes: {containerName: tfagent, operator: In, values: [3, 4]}
      template:
        metadata:
          labels:
            app.kubernetes.io/name: tfagent
        spec:
          serviceAccountName: tfagent
          restartPolicy: Never
          terminationGracePeriodSeconds: 300
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: tfagent
              image: tfagent:dev
              # --stop-timeout leaves 10 s of the grace period for saving the state.
              args: [run, hello, --work-dir=/work, --stop-timeout=290s]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: work, mountPath: /work}
          volumes:
            - {name: work, emptyDir: {}}
