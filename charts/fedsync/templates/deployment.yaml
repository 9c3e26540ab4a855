{{- $listen := .Values.listen }}
{{- $host := ternary (printf "[%s]" $listen.host) $listen.host (contains ":" $listen.host) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "fedsync.metadata" (dict "root" .) }}
spec:
  replicas: {{ toJson .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{ include "fedsync.selectorLabels" . }}
  template:
    metadata:
      labels: {{ include "fedsync.labels" (dict "root" . "labels" .Values.podLabels) }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fedsync.serviceAccountName" . | toJson }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ toJson . }}
        {{- end }}
      {{- end }}
      {{- with .Values.initContainers }}
      initContainers:
        {{- range . }}
        - {{ mergeOverwrite (dict "securityContext" (.securityContext | default $.Values.securityContext)) (omit . "securityContext") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: fedsync
          image: {{ include "fedsync.image" . | toJson }}
          imagePullPolicy: {{ toJson .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/fedsync/config.yaml
            - {{ printf "--listen=%s:%d" $host (int $listen.port) | toJson }}
            - {{ print "--log-format=" .Values.log.format | toJson }}
            {{- /* Also with one replica: a rolling update runs two. */}}
            - --leader-elect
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
            - {name: config, mountPath: /etc/fedsync, readOnly: true}
            {{- /* The image's HOME, where exec plugins keep their caches and helm finds the chart that it renders. */}}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "fedsync.fullname" . | toJson }}
        - name: tmp
          {{- /* Two charts of 32 MiB at most are rendered at once. */}}
          emptyDir: {medium: Memory, sizeLimit: 80Mi}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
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
                  matchLabels: {{ include "fedsync.selectorLabels" . }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
