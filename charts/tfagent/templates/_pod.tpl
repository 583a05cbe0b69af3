{{/* A pod template. Takes root, component, account, args and resources. */}}
{{- define "tfagent.pod" -}}
{{- $values := .root.Values -}}
metadata:
  labels:
    {{- $own := set (include "tfagent.selector" .root | fromYaml) "app.kubernetes.io/component" .component }}
    {{- merge $own $values.podLabels | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ quote .account }}
  {{- if eq .component "run" }}
  restartPolicy: Never
  {{- end }}
  terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
  enableServiceLinks: false
  securityContext: {{- include "tfagent.podSecurityContext" .root | nindent 4 }}
  {{- include "tfagent.placement" .root | nindent 2 }}
  containers:
    {{- $_ := set . "stopTimeout" (sub $values.terminationGracePeriodSeconds 10) }}
    {{- $_ = set . "mounts" (list (dict "name" "work" "mountPath" "/work")) }}
    {{- include "tfagent.container" . | nindent 4 }}
  volumes:
    - {name: work, emptyDir: {}}
    {{- include "tfagent.extraVolumes" .root | nindent 4 }}
{{- end -}}

{{- define "tfagent.placement" -}}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "tfagent.image" -}}
{{- $version := print ":" (.Values.image.tag | default .Chart.AppVersion) -}}
{{- with .Values.image.digest }}{{ $version = print "@" . }}{{ end -}}
image: {{ print .Values.image.repository $version | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "tfagent.podSecurityContext" -}}
runAsNonRoot: true
seccompProfile: {type: RuntimeDefault}
{{- range $key, $id := .Values.podSecurityContext }}
{{- if $id }}
{{ $key }}: {{ int $id }}
{{- end }}
{{- end }}
{{- end -}}

{{/* An item of a list of containers. Takes root, component, args, resources, stopTimeout and mounts. */}}
{{- define "tfagent.container" -}}
{{- $values := .root.Values -}}
- name: tfagent
  {{- include "tfagent.image" .root | nindent 2 }}
  args:
    {{- range concat .args (list "--work-dir=/work" (printf "--stop-timeout=%ds" .stopTimeout)) $values.extraArgs }}
    - {{ quote . }}
    {{- end }}
  {{- if ne .component "run" }}
    - --listen=:9402
  ports:
    - {name: tfagent, containerPort: 9402}
  livenessProbe:
    httpGet: {path: /healthz, port: tfagent}
    timeoutSeconds: 10
    failureThreshold: 30
  {{- end }}
  {{- if eq .component "fleet" }}
  readinessProbe:
    httpGet: {path: /readyz, port: tfagent}
  {{- end }}
  {{- with include "tfagent.env" .root | trim }}
  env: {{- . | nindent 4 }}
  {{- end }}
  {{- with $values.envFrom }}
  envFrom: {{- toYaml . | nindent 4 }}
  {{- end }}
  resources: {{- toYaml .resources | nindent 4 }}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  volumeMounts:
    {{- concat .mounts $values.volumeMounts | toYaml | nindent 4 }}
    {{- if $values.ca.configMapName }}
    - {name: tfagent-ca, mountPath: /etc/tfagent/ca, readOnly: true}
    {{- end }}
{{- end -}}

{{- define "tfagent.env" -}}
{{- if .Values.ca.configMapName }}
{{- /* Both add to the image's bundle: the first for Go programs, the second for git. */}}
- {name: SSL_CERT_DIR, value: /etc/tfagent/ca}
- {name: GIT_SSL_CAPATH, value: /etc/tfagent/ca}
{{- end }}
{{- with .Values.proxy.url }}
{{- range $name := list "HTTPS_PROXY" "https_proxy" "HTTP_PROXY" "http_proxy" }}
- {name: {{ $name }}, value: {{ quote $.Values.proxy.url }}}
{{- end }}
{{- end }}
{{- if or .Values.proxy.url .Values.proxy.noProxy }}
{{- $direct := concat (list "$(KUBERNETES_SERVICE_HOST)" "localhost" ".svc") .Values.proxy.noProxy | join "," }}
- {name: NO_PROXY, value: {{ quote $direct }}}
- {name: no_proxy, value: {{ quote $direct }}}
{{- end }}
{{- with (.Values.ui | default dict).url }}
- {name: TFAGENT_UI_URL, value: {{ quote . }}}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "tfagent.extraVolumes" -}}
{{- with .Values.ca.configMapName -}}
- name: tfagent-ca
  configMap: {name: {{ quote . }}, items: [{key: {{ quote $.Values.ca.key }}, path: ca.crt}]}
{{ end -}}
{{- with .Values.volumes }}{{ toYaml . }}{{ end -}}
{{- end -}}
