{{- if .Values.keda.enabled }}
{{- $kafka := .Values.kafka }}
{{- $useful := div $kafka.partitions .Values.processes | max 1 }}
{{- $most := min (.Values.keda.maxReplicas | default $useful) $useful }}
{{- $secured := or $kafka.sasl.secret $kafka.tls.caSecret $kafka.tls.clientSecret }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "tidegate.name" . }}}
  minReplicaCount: {{ min .Values.keda.minReplicas $most }}
  maxReplicaCount: {{ $most }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Workers that keep up have no lag, however busy. So they go one at a time.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ nospace $kafka.brokers | quote }}
        consumerGroup: {{ quote $kafka.group }}
        topic: {{ quote $kafka.topic }}
        lagThreshold: {{ int .Values.keda.lagThreshold | quote }}
        offsetResetPolicy: earliest
        tls: {{ ternary "enable" "disable" (eq (include "tidegate.tls" .) "true") }}
        {{- with $kafka.sasl.mechanism }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") . }}
        {{- end }}
      {{- if $secured }}
      authenticationRef: {name: {{ include "tidegate.name" . }}}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  secretTargetRef:
    {{- with $kafka.sasl.secret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    - {parameter: password, name: {{ quote . }}, key: password}
    {{- end }}
    {{- with $kafka.tls.caSecret }}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
    {{- with $kafka.tls.clientSecret }}
    - {parameter: cert, name: {{ quote . }}, key: tls.crt}
    - {parameter: key, name: {{ quote . }}, key: tls.key}
    {{- end }}
      {{- end }}
{{- end }}
