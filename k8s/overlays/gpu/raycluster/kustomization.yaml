# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
resources:
- '../../../base/raycluster'
images:
- name: lexmill
  newName: lexmill
  newTag: gpu
patches:
- path: patch.yaml
