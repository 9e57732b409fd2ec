# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
resources:
- resources.yaml
