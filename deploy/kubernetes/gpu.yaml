# Nodes with one NVIDIA card each, from NVIDIA's device plugin. cpu.yaml has the reasons
# for what the two share. A node whose card is poisoned exits, and its container is restarted.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: granary-gpu
  labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: gpu}
spec:
  replicas: 2
  # An old node goes first, since there may be no spare card for the new one.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: gpu}
  template:
    metadata:
      labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: gpu}
    spec:
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: granary}
      containers:
        - name: node
          image: granary-gpu
          args: [start, "--http=0.0.0.0:7412", "--join=granary-gossip:7411", --device=cuda]
          env:
            - name: GRANARY_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: GRANARY_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: GRANARY_STORE
              valueFrom: {secretKeyRef: {name: granary-store, key: url}}
            - name: GOMAXPROCS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: calls, containerPort: 7410}
            - {name: gossip, containerPort: 7411}
            - {name: gossip-udp, containerPort: 7411, protocol: UDP}
            - {name: https, containerPort: 7412}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: certs, mountPath: /etc/granary/certs, readOnly: true}
            - {name: cache, mountPath: /var/cache/granary}
            - {name: data, mountPath: /var/lib/granary}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: certs
          secret: {secretName: granary-certs, defaultMode: 0440}
        - name: cache
          emptyDir: {sizeLimit: 2Gi}
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: granary-gpu
  labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: gpu}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: gpu}
