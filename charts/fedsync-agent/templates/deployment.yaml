{{- $listen := .Values.listen }}
{{- $host := ternary (printf "[%s]" $listen.host) $listen.host (contains ":" $listen.host) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "agent.metadata" (dict "root" .) }}
spec:
  replicas: {{ toJson .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{ include "agent.selectorLabels" . }}
  template:
    metadata:
      labels: {{ include "agent.labels" (dict "root" . "labels" .Values.podLabels) }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ toJson .Values.serviceAccountName }}
      {{- /* The account itself turns this off. */}}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "agent.image" . | toJson }}
          imagePullPolicy: {{ toJson .Values.image.pullPolicy }}
          args:
            - agent
            - {{ required "name is required: give the one that the member was joined under" .Values.name | print "--name=" | toJson }}
            - --host-kubeconfig=/etc/fedsync/host/kubeconfig
            - {{ printf "--listen=%s:%d" $host (int $listen.port) | toJson }}
            - {{ print "--log-format=" .Values.log.format | toJson }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: RUST_LOG
              value: {{ toJson .Values.log.level }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ toJson $listen.port }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- /* The whole directory: the kubelet never updates a subPath mount. */}}
            - {name: host, mountPath: /etc/fedsync/host, readOnly: true}
      volumes:
        - name: host
          secret:
            secretName: {{ toJson .Values.hostKubeconfig.secretName }}
            items:
              - key: {{ toJson .Values.hostKubeconfig.key }}
                path: kubeconfig
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{ include "agent.selectorLabels" . }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
