# The console speaks plain HTTP here: end TLS in front of it, and keep it inside your network.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger-console
spec:
  # Sessions are in memory, so more replicas need sticky sessions. Repairs and bearer tokens do not.
  replicas: 1
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ledger-console}
    spec:
      terminationGracePeriodSeconds: 35
      containers:
        - name: main
          image: oncepost
          command: [oncepost, console, "--listen=0.0.0.0:8090", --tokens-file=/secrets/tokens.json]
          env:
            - {name: ONCEPOST_KAFKA_USER, value: oncepost_console}
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: http, containerPort: 8090}
            - {name: admin, containerPort: 9464}
          # /healthz passes through an outage, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          # Requests keep arriving until every proxy has dropped the pod.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: secrets
          secret: {secretName: ledger-console, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger-console
spec:
  maxUnavailable: 1
  # In an outage no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-console}
---
apiVersion: v1
kind: Service
metadata:
  name: ledger-console
spec:
  selector: {app.kubernetes.io/name: ledger-console}
  ports:
    - {name: http, port: 80, targetPort: http}
