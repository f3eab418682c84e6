# For a GPU, use the CUDA image and add `nvidia.com/gpu: 1` to the limits.
apiVersion: apps/v1
kind: Deployment
metadata: { name: unbait-trainer }
spec:
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/component: trainer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: trainer }
    spec:
      containers:
        - name: unbait
          args: [serve, --role, trainer]
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 8
          resources:
            requests: { cpu: "2", memory: 3Gi }
            limits: { memory: 6Gi }
