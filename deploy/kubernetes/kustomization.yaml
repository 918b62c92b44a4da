# kubectl apply -k deploy/kubernetes. docs/deploy.md has the steps before that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reground
resources: [volumes.yaml, redis.yaml, services.yaml, network.yaml]
images:
  - { name: reground, newName: reground, newTag: 0.1.0 } # newName: where you pushed it
configMapGenerator:
  - name: settings
    literals:
      - REGROUND_SECRETS_DIR=/secrets
      - REGROUND_REDIS_URL=redis://redis:6379
      - REGROUND_AGENT_URL=http://models:8000
      - REGROUND_VERIFIER_URL=http://models:8000
      - REGROUND_MAPPER_URL=http://mapper:8000
      - REGROUND_DATA_DIR=/data
      - REGROUND_RUNS_DIR=/runs
