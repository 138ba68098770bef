{{/* The labels that select the gateway's pod. */}}
{{- define "dsec.labels" -}}
app.kubernetes.io/name: dsec
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: gateway
{{- end }}

{{/* The name at which the nodes reach the gateway. */}}
{{- define "dsec.host" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "dsec.tokensSecret" -}}
{{ .Values.tokens.existingSecret | default (print .Release.Name "-tokens") }}
{{- end }}

{{- define "dsec.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print .Release.Name "-tls") }}
{{- end }}

{{/* A value as inline TOML. Helm's toToml would write the integers of a values file as floats. */}}
{{- define "dsec.inlineToml" -}}
  {{- $items := list }}
  {{- if kindIs "map" . }}
    {{- range $key, $value := . }}
      {{- if not (kindIs "invalid" $value) }}
        {{- $items = append $items (printf "%s = %s" (toJson $key) (include "dsec.inlineToml" $value)) }}
      {{- end }}
    {{- end }}
    {{- printf "{%s}" (join ", " $items) }}
  {{- else if kindIs "slice" . }}
    {{- range . }}
      {{- $items = append $items (include "dsec.inlineToml" .) }}
    {{- end }}
    {{- printf "[%s]" (join ", " $items) }}
  {{- else }}
    {{- toJson . }}
  {{- end }}
{{- end }}

{{/* The text of config.toml. What the user has put in `config` wins over what the chart fills in. */}}
{{- define "dsec.config" -}}
  {{- $pods := dict
        "image" (required "set image to the image that scripts/node-image has built" .Values.image)
        "image_pull_secrets" .Values.imagePullSecrets
        "env_secrets" .Values.envSecrets
        "namespace" .Release.Namespace
        "service_account" (print .Release.Name "-node") }}
  {{- $cluster := dict "engine" "kubernetes" "advertise" (include "dsec.host" .) "kubernetes" $pods }}
  {{- range $table, $keys := mergeOverwrite (dict "cluster" $cluster) (deepCopy .Values.config) }}
    {{- printf "%s = %s\n" (toJson $table) (include "dsec.inlineToml" $keys) }}
  {{- end }}
{{- end }}
