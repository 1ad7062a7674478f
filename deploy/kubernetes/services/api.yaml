# The API speaks plain HTTP: end TLS in front of it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger-api
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ledger-api}
    spec:
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ledger-api}
      containers:
        - name: main
          image: oncepost
          command: [ledger, serve, "--listen=0.0.0.0:8080", --tokens-file=/secrets/tokens.json]
          env:
            - {name: GOMEMLIMIT, value: 200MiB}
          ports:
            - {name: http, containerPort: 8080}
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
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 256Mi}
      volumes:
        - name: secrets
          secret: {secretName: ledger-api, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger-api
spec:
  maxUnavailable: 1
  # In an outage no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-api}
---
apiVersion: v1
kind: Service
metadata:
  name: ledger-api
spec:
  selector: {app.kubernetes.io/name: ledger-api}
  ports:
    - {name: http, port: 80, targetPort: http}
