# One shmtensord on each node, and a pod that uses it. This has not been run on a cluster.
# The image is any Debian or Ubuntu one with the .deb installed.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shmtensord
spec:
  selector:
    matchLabels: {app: shmtensord}
  template:
    metadata:
      labels: {app: shmtensord}
    spec:
      # GPU nodes are tainted, under keys that differ between clusters, and this pod asks for no GPU.
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      initContainers:
        - name: own-the-folder
          image: example.com/shmtensor:0.1.0
          command: [chown, "2000:2000", /run/shmtensor]
          volumeMounts:
            - {name: socket, mountPath: /run/shmtensor}
      containers:
        - name: shmtensord
          image: example.com/shmtensor:0.1.0
          command: [shmtensord, --socket, /run/shmtensor/default.sock, --group, "2000", --capacity, 4G]
          args: [--workers, "2", --worker-memory, 2G] # the default is a worker for each of the node's cores
          securityContext:
            runAsUser: 2000
            runAsGroup: 2000
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {memory: 8Gi}
            # At this limit Kubernetes kills the daemon with its workers, so it covers the worst case: the capacity (4),
            # two workers and four for short jobs (12), results that wait for room (8), and buffers (2).
            limits: {memory: 26Gi}
          volumeMounts:
            - {name: socket, mountPath: /run/shmtensor}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: socket
          hostPath: {path: /run/shmtensor, type: DirectoryOrCreate}
        - name: shm
          hostPath: {path: /dev/shm}
---
apiVersion: v1
kind: Pod
metadata:
  name: shmtensor-client
spec:
  securityContext:
    supplementalGroups: [2000]
  containers:
    - name: client
      image: example.com/shmtensor:0.1.0
      command: [shm-ls, --watch]
      volumeMounts:
        - {name: socket, mountPath: /run/shmtensor}
        - {name: shm, mountPath: /dev/shm}
  volumes:
    - name: socket
      hostPath: {path: /run/shmtensor}
    - name: shm
      hostPath: {path: /dev/shm}
