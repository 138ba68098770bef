# The settings may name a mirror's password, so they are a Secret too.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "dsec.labels" . | nindent 4 }}
data:
  config.toml: {{ include "dsec.config" . | b64enc | quote }}
  store: {{ .Values.store | b64enc | quote }}

{{- if not .Values.tokens.existingSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (include "dsec.tokensSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "dsec.tokensSecret" . }}
  labels: {{- include "dsec.labels" . | nindent 4 }}
data:
  {{- range list "admin" "view" }}
  {{ . }}: {{ dig "data" . (randAlphaNum 48 | b64enc) $earlier | quote }}
  {{- end }}
{{- end }}

{{- if not .Values.tls.existingSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace (include "dsec.tlsSecret" .) }}
{{- /* The names of loopback are for `kubectl port-forward`. */}}
{{- $names := concat (list (include "dsec.host" .) "localhost") .Values.tls.extraNames }}
{{- $addresses := concat (list "127.0.0.1") .Values.tls.extraAddresses }}
{{- $subjects := concat $names $addresses | join "," }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "dsec.tlsSecret" . }}
  labels: {{- include "dsec.labels" . | nindent 4 }}
  annotations:
    dsec-subjects: {{ $subjects | quote }}
data:
  {{- if eq (dig "metadata" "annotations" "dsec-subjects" "" $earlier) $subjects }}
  {{- toYaml $earlier.data | nindent 2 }}
  {{- else }}
  {{- /* Clients and running nodes trust the authority, so it stays when the names change. */}}
  {{- $authority := genCA "dsec" 3650 }}
  {{- with dig "data" "authority.key" "" $earlier }}
  {{- $authority = buildCustomCert (get $earlier.data $.Values.tls.caKey) . }}
  {{- end }}
  {{- $certificate := genSignedCert "dsec gateway" $addresses $names 3650 $authority }}
  {{ .Values.tls.caKey | quote }}: {{ $authority.Cert | b64enc | quote }}
  authority.key: {{ $authority.Key | b64enc | quote }}
  tls.crt: {{ $certificate.Cert | b64enc | quote }}
  tls.key: {{ $certificate.Key | b64enc | quote }}
  {{- end }}
{{- end }}
