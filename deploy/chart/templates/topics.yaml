{{- if .Values.topics.create }}
{{- $args := list "topics" "--partitions" (.Values.kafka.partitions | int | toString) }}
{{- with .Values.kafka.replicas }}
{{- $args = concat $args (list "--replicas" (int . | toString)) }}
{{- end }}
{{- $pod := include "tidegate.pod" (dict "root" . "container" (dict "args" $args)) }}
{{ include "tidegate.job" (dict "root" . "component" "topics" "pod" $pod "spec" (dict "backoffLimit" 10)) }}
{{- end }}
