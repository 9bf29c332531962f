apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [workers.yaml, desk.yaml]

# The map's name follows its content, so a change of settings restarts the pods.
configMapGenerator:
  - name: weakstream
    files: [weakstream.toml]

images:
  - name: weakstream
    newName: registry.example.com/weakstream
    newTag: 0.5.0

patches:
  - path: pod.yaml
    target: {kind: Deployment}
