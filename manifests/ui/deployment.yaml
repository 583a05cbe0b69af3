# The web page. It has no token and no Role: each call carries the viewer's own token.
# Viewers send those tokens to it, so publish the Service only behind TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfagent-ui
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tfagent
      app.kubernetes.io/component: ui
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tfagent
        app.kubernetes.io/component: ui
    spec:
      automountServiceAccountToken: false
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
          args: [ui, --viewer-tokens, "--listen=:8080", --api-ca=/etc/tfagent/api/ca.crt, --namespaces=$(POD_NAMESPACE)]
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: api-ca, mountPath: /etc/tfagent/api, readOnly: true}
      volumes:
        - {name: api-ca, configMap: {name: kube-root-ca.crt}}
---
apiVersion: v1
kind: Service
metadata:
  name: tfagent-ui
spec:
  selector:
    app.kubernetes.io/name: tfagent
    app.kubernetes.io/component: ui
  ports:
    - {name: http, port: 80, targetPort: http}
