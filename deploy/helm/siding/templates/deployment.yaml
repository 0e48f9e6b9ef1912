{{- $name := include "siding.name" . }}
{{- $scheme := include "siding.scheme" . }}
{{- $sqlite := .Values.database.sqlite }}
{{- $openshift := .Values.openshift }}
{{- if kindIs "string" $openshift }}{{ $openshift = .Capabilities.APIVersions.Has "security.openshift.io/v1" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "siding.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sqlite.enabled }}
    # A second process would be refused the database.
    type: Recreate
    {{- else }}
    # A new pod that cannot start leaves the old ones running.
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels: {{- include "siding.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "siding.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # Whatever a running Siding would not apply must replace the pods.
        checksum/config: {{ include "siding.fixed" . | sha256sum }}
        checksum/secrets: {{ toJson .Values.secrets.env | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
        {{- if not $openshift }}
        fsGroup: 10001
        {{- end }}
      containers:
        - name: siding
          {{- $repository := required "image.repository is empty: say where you pushed the image" .Values.image.repository }}
          image: {{ print $repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/siding/queues.toml, --config, /etc/siding/chart.toml{{ if .Values.watch }}, --watch{{ end }}]
          ports:
            - { name: http, containerPort: 8480 }
          env:
            # For commands run with kubectl exec, which would otherwise look in queues.toml alone.
            - { name: SIDING_URL, value: "{{ $scheme }}://localhost:8480" }
            {{- with .Values.database.postgres }}{{ if .secret }}
            - name: SIDING_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: {{ quote .secret }}, key: {{ quote .key }} }
            {{- end }}{{ end }}
            {{- if and .Values.strimzi.user.create (eq .Values.strimzi.user.authentication "scram-sha-512") }}
            - { name: KAFKA_USERNAME, value: {{ $name }} }
            - name: KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ $name }}, key: password }
            {{- end }}
            {{- range $variable, $value := .Values.env }}
            - { name: {{ quote $variable }}, value: {{ quote $value }} }
            {{- end }}
          {{- $secrets := .Values.secrets.envFrom }}
          {{- if .Values.secrets.env }}{{ $secrets = append $secrets (print $name "-env") }}{{ end }}
          {{- with $secrets }}
          envFrom:
            {{- range . }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          {{- end }}
          # Siding listens once the database is migrated, and may wait ten minutes for another node to do that.
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ upper $scheme }} }
            periodSeconds: 2
            failureThreshold: 330
          # Not /readyz: a restart does nothing for a database that is away.
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ upper $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ upper $scheme }} }
            timeoutSeconds: 5
          # An idle Siding stops at once, before the Service has stopped sending it requests.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: config, mountPath: /etc/siding, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if $sqlite.enabled }}
            - { name: database, mountPath: /var/lib/siding }
            {{- end }}
            {{- range $index, $secret := .Values.secrets.mount }}
            - { name: secret-{{ $index }}, mountPath: "/run/siding/{{ $secret }}", readOnly: true }
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        - name: tmp
          emptyDir: {}
        {{- if $sqlite.enabled }}
        - name: database
          persistentVolumeClaim: { claimName: {{ $sqlite.existingClaim | default $name | quote }} }
        {{- end }}
        {{- range $index, $secret := .Values.secrets.mount }}
        - name: secret-{{ $index }}
          secret: { secretName: {{ quote $secret }}, defaultMode: 0440 }
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "siding.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
