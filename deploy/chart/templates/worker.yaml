apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
data:
  tidegate.toml: |
    {{- include "tidegate.config" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.replicas | int }}
  {{- end }}
  strategy:
    # A spare GPU cannot be counted on.
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 25%, maxUnavailable: 0}" .Values.gpu.enabled }}
  selector:
    matchLabels:
      {{- include "tidegate.workers" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tidegate.workers" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/config" (include "tidegate.config" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      # The worker delivers, commits and leaves its group within 10 s of SIGTERM.
      terminationGracePeriodSeconds: 20
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "tidegate.workers" . | nindent 14 }}
      {{- $container := include "tidegate.worker" . | fromYaml }}
      {{- include "tidegate.pod" (dict "root" . "container" $container "scores" true) | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A worker that is not ready is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "tidegate.workers" . | nindent 4 }}
  ports:
    {{- range $at := until (int .Values.processes) }}
    - {name: metrics-{{ $at }}, port: {{ add 9100 $at }}}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tidegate.workers" . | nindent 6 }}

{{- define "tidegate.worker" }}
args: [run, --processes, {{ int .Values.processes | quote }}, --metrics-port, "9100"]
ports:
  {{- range $at := until (int .Values.processes) }}
  - {name: metrics-{{ $at }}, containerPort: {{ add 9100 $at }}}
  {{- end }}
# The port opens once the model is fetched, loaded and warm.
startupProbe:
  httpGet: {path: /healthz, port: metrics-0}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: metrics-0}
  periodSeconds: 15
  timeoutSeconds: 10
readinessProbe:
  httpGet: {path: /readyz, port: metrics-0}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
