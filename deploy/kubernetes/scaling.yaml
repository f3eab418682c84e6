# KEDA reads `lag` from /status, which covers mapped topics too, and runs a consumer for each 100,000 records.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: unbait-consumer }
spec:
  scaleTargetRef: { name: unbait-consumer }
  minReplicaCount: 1
  maxReplicaCount: 3 # more than the topic has partitions would stand idle
  triggers:
    - type: metrics-api
      metadata:
        url: http://unbait-api.unbait.svc/status
        valueLocation: lag
        targetValue: "100000"
        authMode: bearer
      authenticationRef: { name: unbait }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: unbait }
spec:
  secretTargetRef: [{ parameter: token, name: unbait, key: MONITOR_KEY }]
