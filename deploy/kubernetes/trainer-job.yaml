# One SelfEQ run: kubectl create -n reground -f deploy/kubernetes/trainer-job.yaml
apiVersion: batch/v1
kind: Job
metadata: { name: trainer }
spec:
  backoffLimit: 3
  template:
    metadata: { labels: { app: trainer } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      restartPolicy: Never
      containers:
        - name: trainer
          image: reground:0.1.0-cuda # where you pushed it
          command: [reground, train, /data/pairs.jsonl, --out, /adapters/selfeq]
          resources: { requests: { cpu: 2, memory: 16Gi }, limits: { nvidia.com/gpu: 1 } }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: adapters, mountPath: /adapters }
            - { name: data, mountPath: /data, readOnly: true }
      volumes:
        - { name: models, persistentVolumeClaim: { claimName: models } }
        - { name: adapters, persistentVolumeClaim: { claimName: adapters } }
        - { name: data, persistentVolumeClaim: { claimName: data } }
