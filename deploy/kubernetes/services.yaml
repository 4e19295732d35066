# Nodes join through this name. It lists pods that are not ready, so that the first
# one finds itself.
apiVersion: v1
kind: Service
metadata:
  name: granary-gossip
  labels: {app.kubernetes.io/name: granary}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: granary}
  ports:
    - {name: gossip, port: 7411, targetPort: gossip}
    - {name: gossip-udp, port: 7411, targetPort: gossip-udp, protocol: UDP}
---
# Clients connect to granary:7410, and from then on call each pod directly.
apiVersion: v1
kind: Service
metadata:
  name: granary
  labels: {app.kubernetes.io/name: granary}
spec:
  selector: {app.kubernetes.io/name: granary}
  ports:
    - {name: calls, port: 7410, targetPort: calls}
    - {name: https, port: 7412, targetPort: https}
