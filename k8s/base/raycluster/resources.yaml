# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lexmill-argctrl-cluster
data:
  settings.yaml: |
    preset: small
  ray_bootstrap_config.yaml: |
    provider:
      type: kuberay
    max_workers: 8
    available_node_types:
      train:
        max_workers: 1
        resources:
          CPU: 8
          GPU: 0
          memory: 30064771072
      data:
        max_workers: 7
        resources:
          CPU: 8
          GPU: 0
          memory: 30064771072
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lexmill-argctrl-cluster
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: lexmill-argctrl-cluster
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/instance: lexmill-argctrl-cluster
  - from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/component: kuberay-operator
    ports:
    - port: 8265
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lexmill-argctrl-cluster
spec:
  rayVersion: '2.61.0'
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
  headGroupSpec:
    serviceType: ClusterIP
    enableIngress: false
    rayStartParams:
      num-cpus: '0'
      object-store-memory: '1073741824'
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
          image: lexmill:cpu
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
          resources:
            requests:
              cpu: '2'
              memory: '8Gi'
            limits:
              cpu: '2'
              memory: '8Gi'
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
            sizeLimit: '2Gi'
        - name: lexmill
          configMap:
            name: lexmill-argctrl-cluster
  workerGroupSpecs:
  - groupName: train
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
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
          image: lexmill:cpu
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
  - groupName: data
    replicas: 0
    minReplicas: 0
    maxReplicas: 7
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
          image: lexmill:cpu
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
