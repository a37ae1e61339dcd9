# Needs a Secret named clinic, with the keys DATABASE_URL and SMS_BASE_URL,
# and a ConfigMap named clinic, with the key application.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clinic
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: clinic }
  template:
    metadata:
      labels: { app: clinic }
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '3000'
        prometheus.io/path: /metrics
    spec:
      # shutdown.delay (5 s) + shutdown.grace (20 s) + 5 s to close the pools.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      volumes:
        - { name: config, configMap: { name: clinic } }
      containers:
        - name: clinic
          image: clinic:0.1.0
          ports:
            - { name: http, containerPort: 3000 }
          envFrom:
            - secretRef: { name: clinic }
          env:
            # Keeps serving while the pod is taken out of the Service, so no preStop hook is needed.
            - { name: RESILIENCE_SHUTDOWN_DELAY, value: 5s }
            - { name: CONFIG_FILE, value: /config/application.yaml }
          volumeMounts:
            # As a folder: Kubernetes never updates a file that is mounted with subPath.
            - { name: config, mountPath: /config, readOnly: true }
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 10
            timeoutSeconds: 3
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: clinic
spec:
  selector: { app: clinic }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clinic
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: clinic }
