{{- /* `helm upgrade --reuse-values` from a release without the page leaves .Values.ui unset. */}}
{{- if (.Values.ui | default dict).enabled }}
{{- $name := print (include "tfagent.fullname" .) "-ui" }}
{{- $labels := set (include "tfagent.selector" . | fromYaml) "app.kubernetes.io/component" "ui" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tfagent.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ int .Values.ui.replicas }}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) .Values.podLabels | toYaml | nindent 8 }}
    spec:
      # It gets none of the agent's account, annotations, variables and volumes, which can hold credentials.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- include "tfagent.podSecurityContext" . | nindent 8 }}
      {{- include "tfagent.placement" . | nindent 6 }}
      containers:
        - name: tfagent
          {{- include "tfagent.image" . | nindent 10 }}
          args:
            - ui
            - --viewer-tokens
            - --listen=:8080
            - --api-ca=/etc/tfagent/api/ca.crt
            - {{ print "--namespaces=" (join "," .Values.ui.namespaces | default "$(POD_NAMESPACE)") | quote }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources: {{- toYaml .Values.ui.resources | nindent 12 }}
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
metadata: {{- include "tfagent.metadata" (list . $name) | nindent 2 }}
spec:
  selector: {{- toYaml $labels | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
{{- end }}
