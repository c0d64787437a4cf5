{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $ports := list }}
{{- range splitList "," .Values.kafka.brokers }}
{{- $ports = append $ports (splitList ":" . | last) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tidegate.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $policy.metricsFrom }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: 9100, endPort: {{ add 9099 $.Values.processes }}}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: {{ toJson $policy.kafkaTo }}
      ports:
        {{- range $policy.kafkaPorts | default (uniq $ports) }}
        - port: {{ int . }}
        {{- end }}
    {{- if .Values.model.hub }}
    - ports: [{port: 443}]
    {{- end }}
{{- end }}
