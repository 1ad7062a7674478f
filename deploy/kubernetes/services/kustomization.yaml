apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, relay.yaml, api.yaml, console.yaml]
components: [../common]
