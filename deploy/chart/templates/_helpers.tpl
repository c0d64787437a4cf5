{{/* Short enough for a Job's suffix, and then its pods'. It always holds "tidegate", which the dashboard looks for. */}}
{{- define "tidegate.name" -}}
{{- $short := .Release.Name | trunc 32 | trimSuffix "-" -}}
{{- ternary $short (printf "%s-tidegate" $short) (contains "tidegate" $short) -}}
{{- end -}}

{{- define "tidegate.selector" -}}
app.kubernetes.io/name: tidegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tidegate.workers" -}}
{{ include "tidegate.selector" . }}
app.kubernetes.io/component: worker
{{- end -}}

{{- define "tidegate.labels" -}}
{{ include "tidegate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "tidegate.metadata" -}}
name: {{ include "tidegate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tidegate.labels" . | nindent 2 }}
{{- end -}}

{{- define "tidegate.tls" -}}
{{- $kafka := .Values.kafka -}}
{{- if kindIs "bool" $kafka.tls.enabled -}}
{{- $kafka.tls.enabled -}}
{{- else -}}
{{- or $kafka.tls.caSecret $kafka.tls.clientSecret $kafka.sasl.mechanism | empty | not -}}
{{- end -}}
{{- end -}}

{{- define "tidegate.config" -}}
{{- $kafka := .Values.kafka -}}
{{- $model := .Values.model -}}
{{- $config := dict "brokers" $kafka.brokers "topic" $kafka.topic "group" $kafka.group "host" "0.0.0.0" -}}
{{- $_ := set $config "tls" (eq (include "tidegate.tls" .) "true") -}}
{{- $_ := set $config "device" (ternary (ternary "auto" "cuda" .Values.gpu.fallback) "cpu" .Values.gpu.enabled) -}}
{{- if $kafka.tls.caSecret -}}
{{- $_ := set $config "tls_ca_file" "/secrets/ca/ca.crt" -}}
{{- end -}}
{{- if $kafka.tls.clientSecret -}}
{{- $_ := merge $config (dict "tls_cert_file" "/secrets/client/tls.crt" "tls_key_file" "/secrets/client/tls.key") -}}
{{- end -}}
{{- if or $kafka.sasl.mechanism $kafka.sasl.secret -}}
{{- $_ := required "kafka.sasl.mechanism needs kafka.sasl.secret" $kafka.sasl.secret -}}
{{- $_ := set $config "sasl_mechanism" (required "kafka.sasl.secret needs kafka.sasl.mechanism" $kafka.sasl.mechanism) -}}
{{- $_ := set $config "sasl_password_file" "/secrets/sasl/password" -}}
{{- end -}}
{{- if and $model.hub $model.volume $model.path -}}
{{- fail "Set model.hub or model.volume, not both; or set model.path to null" -}}
{{- else if $model.hub -}}
{{- $_ := set $config "model" $model.hub -}}
{{- else if and $model.volume $model.path -}}
{{- $_ := set $config "model" (printf "/models/%s" $model.path | clean) -}}
{{- end -}}
{{- mergeOverwrite (deepCopy .Values.settings) $config | toToml -}}
{{- end -}}

{{/*
A pod that runs one command. Takes root and container, which holds what is particular to it; and optionally scores,
env and claim.
*/}}
{{- define "tidegate.pod" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $gpu := and .scores $values.gpu.enabled -}}
{{- $resources := deepCopy $values.resources -}}
{{- if $gpu -}}
{{- $_ := merge $resources (dict "limits" (dict $values.gpu.resource 1)) -}}
{{- else if not .scores -}}
{{- $resources = dict "requests" (dict "cpu" "100m" "memory" "128Mi") "limits" (dict "cpu" "1" "memory" "256Mi") -}}
{{- end -}}
{{- $secrets := dict "ca" $values.kafka.tls.caSecret "client" $values.kafka.tls.clientSecret "sasl" $values.kafka.sasl.secret -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- if and $gpu $values.gpu.runtimeClassName }}
runtimeClassName: {{ $values.gpu.runtimeClassName | quote }}
{{- end }}
{{- range $key, $value := dict "imagePullSecrets" $values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "affinity" $values.affinity }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
containers:
  - name: tidegate
    {{- $tag := $values.image.tag | default (print $root.Chart.AppVersion (ternary "-gpu" "" $values.gpu.enabled)) }}
    image: {{ printf "%s:%s" $values.image.repository $tag | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    {{- toYaml .container | nindent 4 }}
    resources: {{ toJson $resources }}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    env:
      - {name: TIDEGATE_CONFIG, value: /config/tidegate.toml}
      {{- $limited := hasKey ($resources.limits | default dict) "cpu" }}
      {{- if and (not $values.settings.threads) (or $limited (hasKey ($resources.requests | default dict) "cpu")) }}
      - name: TIDEGATE_THREADS
        valueFrom:
          resourceFieldRef: {resource: {{ ternary "limits.cpu" "requests.cpu" $limited }}}
      {{- end }}
      {{- with $values.kafka.sasl.secret }}
      - name: TIDEGATE_SASL_USERNAME
        valueFrom:
          secretKeyRef: {name: {{ quote . }}, key: username}
      {{- end }}
      {{- if and .scores $values.model.hubSecret }}
      - name: HF_TOKEN
        valueFrom:
          secretKeyRef: {name: {{ quote $values.model.hubSecret }}, key: token}
      {{- end }}
      {{- range concat (.env | default list) $values.env }}
      - {{ toJson . }}
      {{- end }}
    volumeMounts:
      - {name: config, mountPath: /config, readOnly: true}
      - {name: tmp, mountPath: /tmp}
      {{- range $name, $secret := $secrets }}
      {{- if $secret }}
      - {name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true}
      {{- end }}
      {{- end }}
      {{- if and .scores $values.model.volume }}
      - {name: models, mountPath: /models, readOnly: true}
      {{- end }}
      {{- if .claim }}
      - {name: output, mountPath: /output}
      {{- end }}
volumes:
  - name: config
    configMap: {name: {{ include "tidegate.name" $root }}}
  - name: tmp
    emptyDir: {}
  {{- range $name, $secret := $secrets }}
  {{- if $secret }}
  - name: {{ $name }}
    secret: {secretName: {{ quote $secret }}, defaultMode: 288}
  {{- end }}
  {{- end }}
  {{- if and .scores $values.model.volume }}
  - {{ merge (dict "name" "models") $values.model.volume | toJson }}
  {{- end }}
  {{- with .claim }}
  - name: output
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
{{- end -}}

{{/* Takes root, component, pod and spec. A Job cannot be changed, so its name follows all that it holds. */}}
{{- define "tidegate.job" -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- $digest := toJson (list .pod .spec (include "tidegate.config" .root) .root.Values.podAnnotations) | sha256sum }}
  name: {{ include "tidegate.name" .root }}-{{ .component }}-{{ trunc 8 $digest }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "tidegate.labels" .root | nindent 4 }}
spec:
  {{- toYaml .spec | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "tidegate.selector" .root | nindent 8 }}
        app.kubernetes.io/component: {{ .component }}
      annotations: {{ toJson .root.Values.podAnnotations }}
    spec:
      restartPolicy: OnFailure
      {{- .pod | nindent 6 }}
{{- end -}}
