# Nodes that run kernels on their CPUs. All that lasts is in PostgreSQL, so a pod needs
# no fixed name or disk. Settings that are not here come from the image's node.yaml.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: granary-cpu
  labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: cpu}
spec:
  replicas: 3
  # A new node is ready before an old one hands over its shards.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: cpu}
  template:
    metadata:
      labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: cpu}
    spec:
      # More than stop-timeout. SIGTERM does the whole drain, so there is no preStop hook.
      terminationGracePeriodSeconds: 35
      automountServiceAccountToken: false
      # Those variables would begin with GRANARY_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: granary}
      containers:
        - name: node
          image: granary
          args: [start, "--http=0.0.0.0:7412", "--join=granary-gossip:7411", --device=cpu]
          env:
            - name: GRANARY_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: GRANARY_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: GRANARY_STORE
              valueFrom: {secretKeyRef: {name: granary-store, key: url}}
            # Go heeds a limit on the CPU and not a request. Without this, kernels would get a thread for each of the host's cores.
            - name: GOMAXPROCS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          ports:
            - {name: calls, containerPort: 7410}
            - {name: gossip, containerPort: 7411}
            - {name: gossip-udp, containerPort: 7411, protocol: UDP}
            - {name: https, containerPort: 7412}
          # A node may wait a minute for the name above to resolve.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 60
          # Not /readyz: while the store is away no node is ready, and a restart only loses memory.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          # No limit on the CPU: a throttled node may miss the renewal of its lease.
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi}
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
        # Compiled kernels, which outlast a restart of the container.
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
  name: granary-cpu
  labels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: cpu}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: granary, app.kubernetes.io/component: cpu}
