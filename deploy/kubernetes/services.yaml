apiVersion: apps/v1
kind: Deployment
metadata: { name: orchestrator }
spec:
  replicas: 1
  selector: { matchLabels: { app: orchestrator } }
  template:
    metadata: { labels: { app: orchestrator } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      terminationGracePeriodSeconds: 60
      containers:
        - name: orchestrator
          image: reground
          command: [reground, serve, orchestrator, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{ configMapRef: { name: settings } }]
          resources: { requests: { cpu: 500m, memory: 1Gi } }
          readinessProbe: { httpGet: { path: /health, port: 8000 }, timeoutSeconds: 10 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: runs, mountPath: /runs }
            - { name: data, mountPath: /data, readOnly: true }
      volumes:
        - { name: secrets, secret: { secretName: keys, defaultMode: 0440 } }
        - { name: runs, persistentVolumeClaim: { claimName: runs } }
        - { name: data, persistentVolumeClaim: { claimName: data } }
---
apiVersion: v1
kind: Service
metadata: { name: orchestrator }
spec:
  selector: { app: orchestrator }
  ports: [{ port: 8000 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          image: reground
          command: [reground, worker, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{ configMapRef: { name: settings } }]
          resources: { requests: { cpu: 500m, memory: 1Gi } }
          readinessProbe: { httpGet: { path: /health, port: 8000 }, timeoutSeconds: 10 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: runs, mountPath: /runs }
            - { name: data, mountPath: /data, readOnly: true }
      volumes:
        - { name: secrets, secret: { secretName: keys, defaultMode: 0440 } }
        - { name: runs, persistentVolumeClaim: { claimName: runs } }
        - { name: data, persistentVolumeClaim: { claimName: data } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: models }
spec:
  replicas: 1
  selector: { matchLabels: { app: models } }
  template:
    metadata: { labels: { app: models } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      terminationGracePeriodSeconds: 60
      containers:
        - name: models
          image: reground
          command: [reground, serve, agent, verifier, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{ configMapRef: { name: settings } }]
          resources: { requests: { cpu: 2, memory: 5Gi } }
          readinessProbe: { httpGet: { path: /health, port: 8000 }, timeoutSeconds: 10 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: models, mountPath: /models }
            - { name: adapters, mountPath: /adapters, readOnly: true }
      volumes:
        - { name: secrets, secret: { secretName: keys, defaultMode: 0440 } }
        - { name: models, persistentVolumeClaim: { claimName: models } }
        - { name: adapters, persistentVolumeClaim: { claimName: adapters } }
---
apiVersion: v1
kind: Service
metadata: { name: models }
spec:
  selector: { app: models }
  ports: [{ port: 8000 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: mapper }
spec:
  replicas: 1
  selector: { matchLabels: { app: mapper } }
  template:
    metadata: { labels: { app: mapper } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      terminationGracePeriodSeconds: 60
      containers:
        - name: mapper
          image: reground
          command: [reground, serve, mapper, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{ configMapRef: { name: settings } }]
          resources: { requests: { cpu: 2, memory: 4Gi } }
          readinessProbe: { httpGet: { path: /health, port: 8000 }, timeoutSeconds: 10 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: models, mountPath: /models }
      volumes:
        - { name: secrets, secret: { secretName: keys, defaultMode: 0440 } }
        - { name: models, persistentVolumeClaim: { claimName: models } }
---
apiVersion: v1
kind: Service
metadata: { name: mapper }
spec:
  selector: { app: mapper }
  ports: [{ port: 8000 }]
