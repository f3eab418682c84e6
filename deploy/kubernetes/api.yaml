# Ready means /healthz here. /readyz fails on every pod at once while Redis or Kafka is down, and would
# remove the rankings that they can still serve.
apiVersion: apps/v1
kind: Deployment
metadata: { name: unbait-api }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: api }
  template:
    metadata:
      labels: { app.kubernetes.io/component: api }
    spec:
      containers:
        - name: unbait
          args: [serve, --role, api]
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 8
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          lifecycle:
            preStop: # until the Service has stopped sending requests
              exec: { command: [sleep, "5"] }
---
apiVersion: v1
kind: Service
metadata: { name: unbait-api }
spec:
  selector: { app.kubernetes.io/component: api }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: unbait-api }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: api }
