apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.gateway.serviceAccountAnnotations }}
---
# The nodes have no permission in Kubernetes. A cloud may give this account access to a store.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "dsec.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.nodes.serviceAccountAnnotations }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" . | nindent 4 }}
rules:
  # The nodes, and their logs.
  - {apiGroups: [""], resources: [pods], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Why a pod does not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # The nodes' token and settings.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  # The lease whose expiry deletes the nodes when the gateway has gone.
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-gateway}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-gateway, namespace: {{ .Release.Namespace | quote }}}
