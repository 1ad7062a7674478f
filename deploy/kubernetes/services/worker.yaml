# Kafka spreads the partitions over the replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ledger-worker}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ledger-worker}
      containers:
        - name: main
          image: oncepost
          command: [ledger, worker]
          env:
            - {name: ONCEPOST_KAFKA_USER, value: oncepost_worker}
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: admin, containerPort: 9464}
          # /healthz passes through an outage, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          # A paused or stalled partition leaves /readyz at 200, so the deploy that mends it can roll.
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: secrets
          secret: {secretName: ledger-worker, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger-worker
spec:
  maxUnavailable: 1
  # In an outage no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-worker}
