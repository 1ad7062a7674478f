# One replica is active and the other stands by. More add no throughput.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger-relay
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ledger-relay}
    spec:
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ledger-relay}
      containers:
        - name: main
          image: oncepost
          command: [oncepost, relay]
          env:
            - {name: ONCEPOST_KAFKA_USER, value: oncepost_relay}
            - {name: GOMEMLIMIT, value: 400MiB}
          ports:
            - {name: admin, containerPort: 9464}
          # /healthz passes through an outage, which a restart would not mend.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: secrets
          secret: {secretName: ledger-relay, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ledger-relay
spec:
  maxUnavailable: 1
  # In an outage no pod is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: ledger-relay}
