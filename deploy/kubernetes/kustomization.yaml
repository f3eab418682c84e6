apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: unbait # scaling.yaml names it too
labels:
  - pairs: { app.kubernetes.io/name: unbait }
    includeSelectors: true
images:
  - { name: unbait, newName: registry.example.com/unbait, newTag: 0.1.0 }
resources: [api.yaml, consumer.yaml, trainer.yaml, scaling.yaml]
patches:
  - { path: pod.yaml, target: { kind: Deployment } }
configMapGenerator:
  - { name: unbait, files: [unbait.toml] }
