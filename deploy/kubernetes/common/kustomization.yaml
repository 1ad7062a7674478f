# What the migration and the services share. Set your image and settings here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

images:
  - {name: oncepost, newName: registry.example.com/oncepost, newTag: v0.1.0}

labels:
  - pairs: {app.kubernetes.io/part-of: oncepost}
    includeTemplates: true

# Its name carries a hash, so a change of settings rolls the pods.
configMapGenerator:
  - name: ledger
    literals:
      - KAFKA_BROKERS=kafka.example.com:9093
      - ONCEPOST_KAFKA_TLS=true
      - ONCEPOST_KAFKA_SASL=scram-sha-512
      - ONCEPOST_KAFKA_PASSWORD_FILE=/secrets/kafka-password
      - ONCEPOST_DATABASE_URL_FILE=/secrets/database-url
      - ONCEPOST_ADMIN_LISTEN=0.0.0.0:9464
      - ONCEPOST_GRACE_PERIOD=25s

patches:
  - path: pod.yaml
    target: {kind: Deployment|Job}
