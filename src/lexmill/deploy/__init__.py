"""What a run will need, and the manifests that ask Kubernetes for it."""
