# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
resources:
- '../../../base/rayservice'
images:
- name: lexmill
  newName: lexmill
  newTag: cpu
