{{- if has .Values.mode (list "deployment" "fleet" "jobs") }}
{{- $name := include "tfagent.fullname" . }}
{{- $pod := dict "root" . "account" (include "tfagent.serviceAccountName" .) "resources" .Values.resources }}
{{- if eq .Values.mode "deployment" }}
{{- $_ := set $pod "component" "server" }}
{{- $_ = set $pod "args" (list "serve" (print "--workspace=" (include "tfagent.workspace" .))) }}
{{- else }}
{{- $args := list "serve" (printf "--concurrency=%d" (int .Values.fleet.concurrency)) }}
{{- if eq .Values.mode "jobs" }}
{{- $args = append $args (printf "--job-template=%s-run" $name) }}
{{- with concat .Values.jobs.serviceAccounts .Values.jobs.previewServiceAccounts }}
{{- $args = append $args (print "--job-service-accounts=" (join "," .)) }}
{{- end }}
{{- $_ := set $pod "account" (print $name "-dispatcher") }}
{{- $_ = set $pod "resources" .Values.jobs.serverResources }}
{{- end }}
{{- $_ := set $pod "component" "fleet" }}
{{- $_ = set $pod "args" (concat $args .Values.fleet.extraArgs) }}
{{- $name = print $name "-fleet" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tfagent.metadata" (list . $name) | nindent 2 }}
spec:
  {{- if include "tfagent.isFleet" . }}
  replicas: {{ int .Values.fleet.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "tfagent.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ $pod.component }}
  template: {{- include "tfagent.pod" $pod | nindent 4 }}
{{- end }}
