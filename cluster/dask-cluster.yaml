# For the Dask Kubernetes operator. Anyone who reaches a Dask port can run code, so the policy below admits only
# this cluster's pods, clients labelled `distgssl: client`, and the operator.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: distgssl
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: distgssl:latest
          imagePullPolicy: IfNotPresent
          args: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: distgssl
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: distgssl:latest
          imagePullPolicy: IfNotPresent
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "8", --memory-limit, 32GiB, --no-dashboard]
          env:
            - {name: TMPDIR, value: /scratch}
          envFrom:
            - secretRef: {name: distgssl-storage}
          resources:
            limits: {cpu: "8", memory: 32Gi}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: scratch
          emptyDir: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distgssl
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: distgssl}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: distgssl}
        - podSelector:
            matchLabels: {distgssl: client}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
