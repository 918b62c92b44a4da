apiVersion: apps/v1
kind: Deployment
metadata: { name: redis }
spec:
  strategy: { type: Recreate }
  selector: { matchLabels: { app: redis } }
  template:
    metadata: { labels: { app: redis } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      containers:
        - name: redis
          image: redis:7.4.7-alpine
          command: [redis-server, /secrets/redis.conf, --dir, /redis, --appendonly, "yes", --save, ""]
          resources: { requests: { cpu: 100m, memory: 512Mi } }
          readinessProbe: { tcpSocket: { port: 6379 } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: redis, mountPath: /redis }
      volumes:
        - { name: secrets, secret: { secretName: keys, defaultMode: 0440 } }
        - { name: redis, persistentVolumeClaim: { claimName: redis } }
---
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app: redis }
  ports: [{ port: 6379 }]
