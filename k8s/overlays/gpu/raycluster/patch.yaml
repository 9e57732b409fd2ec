# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lexmill-argctrl-cluster
data:
  ray_bootstrap_config.yaml: |
    provider:
      type: kuberay
    max_workers: 12
    available_node_types:
      gpu:
        max_workers: 4
        resources:
          CPU: 4
          GPU: 1
          memory: 22548578304
      data:
        max_workers: 8
        resources:
          CPU: 8
          GPU: 0
          memory: 30064771072
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lexmill-argctrl-cluster
spec:
  workerGroupSpecs:
  - groupName: gpu
    replicas: 1
    minReplicas: 1
    maxReplicas: 4
    rayStartParams:
      object-store-memory: '2147483648'
    template:
      metadata:
        labels:
          app.kubernetes.io/instance: lexmill-argctrl-cluster
      spec:
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          seccompProfile:
            type: RuntimeDefault
        terminationGracePeriodSeconds: 150
        containers:
        - name: ray
          image: lexmill:gpu
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
          resources:
            requests:
              cpu: '4'
              memory: '23Gi'
              nvidia.com/gpu: '1'
            limits:
              cpu: '4'
              memory: '23Gi'
              nvidia.com/gpu: '1'
          env:
          - name: HOME
            value: /home/lexmill
          - name: RAY_JOB_STOP_WAIT_TIME_S
            value: '120'
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          - name: RAY_USAGE_STATS_REPORT_URL
            value: ''
          - name: RAY_grpc_client_keepalive_time_ms
            value: '10000'
          - name: RAY_grpc_client_keepalive_timeout_ms
            value: '30000'
          envFrom:
          - secretRef:
              name: lexmill-storage
              optional: true
          startupProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          readinessProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          volumeMounts:
          - name: shm
            mountPath: /dev/shm
          - name: lexmill
            mountPath: /etc/lexmill/settings.yaml
            subPath: settings.yaml
            readOnly: true
          - name: lexmill
            mountPath: /home/lexmill/ray_bootstrap_config.yaml
            subPath: ray_bootstrap_config.yaml
            readOnly: true
        volumes:
        - name: shm
          emptyDir:
            medium: Memory
            sizeLimit: '3Gi'
        - name: lexmill
          configMap:
            name: lexmill-argctrl-cluster
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
  - groupName: data
    replicas: 0
    minReplicas: 0
    maxReplicas: 8
    rayStartParams:
      object-store-memory: '4294967296'
    template:
      metadata:
        labels:
          app.kubernetes.io/instance: lexmill-argctrl-cluster
      spec:
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          runAsGroup: 1000
          fsGroup: 1000
          seccompProfile:
            type: RuntimeDefault
        terminationGracePeriodSeconds: 150
        containers:
        - name: ray
          image: lexmill:gpu
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
          resources:
            requests:
              cpu: '8'
              memory: '32Gi'
            limits:
              cpu: '8'
              memory: '32Gi'
          env:
          - name: HOME
            value: /home/lexmill
          - name: RAY_JOB_STOP_WAIT_TIME_S
            value: '120'
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          - name: RAY_USAGE_STATS_REPORT_URL
            value: ''
          - name: RAY_grpc_client_keepalive_time_ms
            value: '10000'
          - name: RAY_grpc_client_keepalive_timeout_ms
            value: '30000'
          envFrom:
          - secretRef:
              name: lexmill-storage
              optional: true
          startupProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          readinessProbe:
            httpGet:
              port: 52365
              path: /api/healthz
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          volumeMounts:
          - name: shm
            mountPath: /dev/shm
          - name: lexmill
            mountPath: /etc/lexmill/settings.yaml
            subPath: settings.yaml
            readOnly: true
          - name: lexmill
            mountPath: /home/lexmill/ray_bootstrap_config.yaml
            subPath: ray_bootstrap_config.yaml
            readOnly: true
        volumes:
        - name: shm
          emptyDir:
            medium: Memory
            sizeLimit: '5Gi'
        - name: lexmill
          configMap:
            name: lexmill-argctrl-cluster
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                - key: eks.amazonaws.com/capacityType
                  operator: In
                  values:
                  - SPOT
            - weight: 100
              preference:
                matchExpressions:
                - key: karpenter.sh/capacity-type
                  operator: In
                  values:
                  - spot
            - weight: 100
              preference:
                matchExpressions:
                - key: cloud.google.com/gke-spot
                  operator: In
                  values:
                  - 'true'
            - weight: 100
              preference:
                matchExpressions:
                - key: kubernetes.azure.com/scalesetpriority
                  operator: In
                  values:
                  - spot
        tolerations:
        - key: eks.amazonaws.com/capacityType
          operator: Exists
        - key: karpenter.sh/capacity-type
          operator: Exists
        - key: cloud.google.com/gke-spot
          operator: Exists
        - key: kubernetes.azure.com/scalesetpriority
          operator: Exists
