# Penstock beside your API in each pod. docs/deploy.md creates the ConfigMap and the Secret.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: { app: api }
  template:
    metadata:
      labels: { app: api }
    spec:
      # Penstock's delay and drain take up to 30 s, and the API gets the rest.
      terminationGracePeriodSeconds: 45
      containers:
        # It should listen on 127.0.0.1:4000, so that other pods can't get around Penstock.
        - name: api
          image: your-api:1.0.0
          lifecycle:
            preStop:
              sleep: { seconds: 30 }

        # Not a native sidecar: those stop last, and Penstock has to drain while the API still runs.
        - name: penstock
          image: penstock:0.2.0
          args: [serve, --workers, "2"]
          env:
            - { name: UPSTREAM_URL, value: "http://127.0.0.1:4000" }
            - { name: SHUTDOWN_DELAY, value: 5s }
            # The addresses of your ingress or load balancer.
            - { name: TRUSTED_PROXIES, value: "" }
          envFrom:
            - secretRef: { name: penstock }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9100 }
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            # Penstock reads this limit, and takes about 2,300 connections under it.
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          # No subPath, which would hide later changes to the ConfigMap.
          volumeMounts:
            - { name: policy, mountPath: /etc/penstock, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: penstock }
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: { app: api }
  ports:
    - { name: http, port: 80, targetPort: http }
