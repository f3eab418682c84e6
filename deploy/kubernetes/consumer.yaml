# scaling.yaml sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata: { name: unbait-consumer }
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: consumer }
  template:
    metadata:
      labels: { app.kubernetes.io/component: consumer }
    spec:
      containers:
        - name: unbait
          args: [serve, --role, consumer]
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 8
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 2Gi }
