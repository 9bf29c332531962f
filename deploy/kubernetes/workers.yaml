apiVersion: apps/v1
kind: Deployment
metadata:
  name: weakstream-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: weakstream-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weakstream-worker}
    spec:
      containers:
        - name: weakstream
          args: [run]
          ports:
            - {name: web, containerPort: 6066}
          startupProbe:  # a first start compiles the learner
            httpGet: {path: /healthz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: web}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: web}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weakstream
  labels: {app.kubernetes.io/name: weakstream-worker}
spec:
  selector: {app.kubernetes.io/name: weakstream-worker}
  ports:
    - {name: web, port: 6066, targetPort: web}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weakstream-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weakstream-worker}
