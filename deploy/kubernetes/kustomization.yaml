# docs/deployment.md says how to make the two Secrets that the nodes need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - services.yaml
  - cpu.yaml
  # Nodes with an NVIDIA card each, in the same cluster:
  # - gpu.yaml
images:
  # Where you pushed what deploy/Dockerfile built.
  - name: granary
    newName: registry.example/granary
    newTag: v1.0.0
  - name: granary-gpu
    newName: registry.example/granary-gpu
    newTag: v1.0.0
