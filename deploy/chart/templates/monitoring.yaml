{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "tidegate.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "tidegate.selector" . | nindent 6 }}
  endpoints:
    {{- range $at := until (int .Values.processes) }}
    - {port: metrics-{{ $at }}, interval: {{ quote $.Values.serviceMonitor.interval }}}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "tidegate.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  {{- $ours := printf "job=%q, namespace=%q" (include "tidegate.name" .) .Release.Namespace }}
  {{- .Files.Get "files/rules.yaml" | replace `job=~".*tidegate.*"` $ours | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $own := dict "name" (printf "%s-dashboard" (include "tidegate.name" .)) "labels" (deepCopy .Values.dashboard.labels) }}
  {{- merge $own (include "tidegate.metadata" . | fromYaml) | toYaml | nindent 2 }}
data:
  tidegate.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
