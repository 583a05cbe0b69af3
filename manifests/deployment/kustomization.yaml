apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, deployment.yaml]
components: [../components/watch]
