apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfagent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tfagent
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfagent
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: tfagent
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
          args: [serve, --workspace=hello, --work-dir=/work, --stop-timeout=290s, "--listen=:9402"]
          ports:
            - {name: tfagent, containerPort: 9402}
          livenessProbe:
            httpGet: {path: /healthz, port: tfagent}
            timeoutSeconds: 10
            failureThreshold: 30
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - {name: work, emptyDir: {}}
