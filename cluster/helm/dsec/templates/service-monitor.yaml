{{- if .Values.metrics.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ merge (include "dsec.labels" . | fromYaml) .Values.metrics.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "dsec.labels" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      authorization:
        credentials: {name: {{ include "dsec.tokensSecret" . | quote }}, key: view}
      tlsConfig:
        serverName: {{ include "dsec.host" . }}
        ca:
          secret: {name: {{ include "dsec.tlsSecret" . | quote }}, key: {{ quote .Values.tls.caKey }}}
{{- end }}
