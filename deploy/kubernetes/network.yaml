# Nothing reaches a pod but what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: closed }
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: front-door }
spec:
  podSelector: { matchExpressions: [{ key: app, operator: In, values: [orchestrator] }] }
  ingress:
    - ports: [{ port: 8000 }]
---
# Workers unpickle what Redis holds, so whoever can write to it can run code in them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: queue }
spec:
  podSelector: { matchExpressions: [{ key: app, operator: In, values: [redis] }] }
  ingress:
    - ports: [{ port: 6379 }]
      from: [{ podSelector: { matchExpressions: [{ key: app, operator: In, values: [orchestrator, worker] }] } }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: models }
spec:
  podSelector: { matchExpressions: [{ key: app, operator: In, values: [models, mapper] }] }
  ingress:
    - ports: [{ port: 8000 }]
      from: [{ podSelector: { matchExpressions: [{ key: app, operator: In, values: [worker] }] } }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: metrics }
spec:
  podSelector: {}
  ingress:
    - ports: [{ port: 8000 }]
      from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
