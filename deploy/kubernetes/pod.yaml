# What the workers' pods and the desk's have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every
spec:
  template:
    spec:
      # On SIGTERM a worker checkpoints, commits and leaves its group, or gives up after 20 s.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false  # their variables would start with WEAKSTREAM_ too
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weakstream
          image: weakstream
          env:
            - {name: WEAKSTREAM_WEB__HOST, value: 0.0.0.0}
          envFrom:
            - secretRef: {name: weakstream}  # WEAKSTREAM_WEB__TOKEN, and any passwords
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/weakstream, readOnly: true}
            - {name: kernels, mountPath: /var/cache/weakstream}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: weakstream}}
        - {name: kernels, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
