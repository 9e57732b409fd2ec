# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
resources:
- '../../../base/rayjob'
images:
- name: lexmill
  newName: lexmill
  newTag: cpu
