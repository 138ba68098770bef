apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "dsec.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type | quote }}
  selector: {{- include "dsec.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
---
# One gateway owns the volume, and a StatefulSet never runs two at once.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name | quote }}
  # With the default policy, an upgrade would not replace a pod that a wrong setting keeps unready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "dsec.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.labels" . | nindent 8 }}
      annotations:
        # The gateway reads its Secrets only when it starts, so a change must replace the pod.
        dsec-settings: {{ list (include "dsec.config" .) .Values.store .Values.tls | toJson | sha256sum | quote }}
    spec:
      serviceAccountName: {{ .Release.Name }}-gateway
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.gateway.nodeSelector }}
      tolerations: {{ toJson .Values.gateway.tolerations }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ quote .Values.image }}
          command: [dsec]
          args:
            - cluster
            - serve
            # The nodes are told this port, so it is the Service's too.
            - {{ printf "--listen=[%s]:%v" .Values.gateway.address .Values.service.port | quote }}
            - {{ printf "--probe-listen=[%s]:8699" .Values.gateway.address | quote }}
            - --tls-cert=/etc/dsec/tls/tls.crt
            - --tls-key=/etc/dsec/tls/tls.key
            {{- range .Values.gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: DSEC_HOME, value: /var/lib/dsec/home}
            - {name: TMPDIR, value: /var/lib/dsec}
            - {name: DSEC_CONFIG, value: /etc/dsec/config/config.toml}
            - {name: DSEC_CA, value: {{ print "/etc/dsec/tls/" .Values.tls.caKey | quote }}}
            - name: DSEC_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "dsec.tokensSecret" . | quote }}, key: admin}
            - name: DSEC_VIEW_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "dsec.tokensSecret" . | quote }}, key: view}
            {{- if .Values.store }}
            - name: DSEC_STORE
              valueFrom:
                secretKeyRef: {name: {{ .Release.Name }}-config, key: store}
            {{- end }}
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.service.port }}}
            - {name: probes, containerPort: 8699}
          startupProbe:
            httpGet: {port: probes, path: /}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {port: probes, path: /}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: probes, path: /}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.gateway.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/dsec}
            - {name: config, mountPath: /etc/dsec/config}
            - {name: tls, mountPath: /etc/dsec/tls}
      volumes:
        - name: config
          secret: {secretName: {{ .Release.Name }}-config, defaultMode: 0440}
        - name: tls
          secret: {secretName: {{ include "dsec.tlsSecret" . | quote }}, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.volume.storageClassName }}
        storageClassName: {{ quote .Values.volume.storageClassName }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.volume.size }}
