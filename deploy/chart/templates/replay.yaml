{{- with .Values.replay }}
{{- if .enabled }}
{{- $shards := int .shards }}
{{- $args := list "replay" "--shard" (printf "$(SHARD)/%d" $shards) }}
{{- range $flag, $value := dict "--from" .from "--to" .to }}
{{- if $value }}
{{- $args = concat $args (list $flag $value) }}
{{- end }}
{{- end }}
{{- if .claim }}
{{- $args = concat $args (list "--output" (printf "/output/labels-$(SHARD).%s" .format)) }}
{{- else }}
{{- $args = concat $args (list "--output-topic" .topic "--checkpoint" "/tmp/replay.resume") }}
{{- end }}
{{- $index := dict "fieldRef" (dict "fieldPath" "metadata.annotations['batch.kubernetes.io/job-completion-index']") }}
{{- $env := list (dict "name" "SHARD" "valueFrom" $index) }}
{{- $container := dict "args" (concat $args .args) }}
{{- $pod := include "tidegate.pod" (dict "root" $ "container" $container "scores" true "env" $env "claim" .claim) }}
{{- $spec := dict "completionMode" "Indexed" "completions" $shards "parallelism" $shards "backoffLimit" (mul 6 $shards) }}
{{ include "tidegate.job" (dict "root" $ "component" "replay" "pod" $pod "spec" $spec) }}
{{- end }}
{{- end }}
