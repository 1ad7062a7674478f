apiVersion: batch/v1
kind: Job
metadata:
  name: ledger-migrate
spec:
  backoffLimit: 4
  activeDeadlineSeconds: 1800
  # A Job cannot be changed, so it must be gone before the next release.
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: oncepost
          command: [ledger, migrate]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 128Mi}
      volumes:
        - name: secrets
          secret: {secretName: ledger-migrator, defaultMode: 0440}
