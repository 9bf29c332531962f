apiVersion: apps/v1
kind: Deployment
metadata:
  name: weakstream-desk
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: weakstream-desk}
  template:
    metadata:
      labels: {app.kubernetes.io/name: weakstream-desk}
    spec:
      containers:
        - name: weakstream
          args: [annotate]
          ports:
            - {name: web, containerPort: 6067}
          startupProbe:
            tcpSocket: {port: web}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            tcpSocket: {port: web}
          readinessProbe:
            tcpSocket: {port: web}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weakstream-desk
spec:
  selector: {app.kubernetes.io/name: weakstream-desk}
  ports:
    - {name: web, port: 6067, targetPort: web}
