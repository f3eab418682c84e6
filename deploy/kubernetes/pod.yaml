# What the three Deployments share. kustomization.yaml merges it into each.
apiVersion: apps/v1
kind: Deployment
metadata: { name: each }
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their UNBAIT_* variables would be read as settings
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: unbait
          image: unbait
          ports: [{ name: http, containerPort: 8080 }]
          env: [{ name: UNBAIT_CONFIG, value: /etc/unbait/unbait.toml }]
          envFrom: [{ secretRef: { name: unbait } }]
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/unbait }
            - { name: scratch, mountPath: /tmp, subPath: tmp }
            - { name: scratch, mountPath: /data, subPath: data }
      volumes:
        - { name: config, configMap: { name: unbait } }
        - { name: scratch, emptyDir: {} }
