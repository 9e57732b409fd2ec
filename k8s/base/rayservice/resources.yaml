# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lexmill-argctrl-service
data:
  settings.yaml: |
    {}
  ray_bootstrap_config.yaml: |
    provider:
      type: kuberay
    max_workers: 1
    available_node_types:
      serve:
        max_workers: 1
        resources:
          CPU: 8
          GPU: 0
          memory: 30064771072
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lexmill-argctrl-service
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: lexmill-argctrl-service
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          app.kubernetes.io/instance: lexmill-argctrl-service
  - from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/component: kuberay-operator
    ports:
    - port: 8265
  - from:
    - namespaceSelector: {}
      podSelector:
        matchLabels:
          app.kubernetes.io/component: kuberay-operator
    - podSelector:
        matchLabels:
          lexmill-client: lexmill-argctrl-service
    ports:
    - port: 8000
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: lexmill-argctrl-service
spec:
  serveConfigV2: |
    http_options:
      host: '0.0.0.0'
      port: 8000
    applications:
    - name: lexmill
      import_path: lexmill.applying:application
      route_prefix: '/'
      args:
        uri: s3://BUCKET/runs/argctrl
        settings: {}
  rayClusterConfig:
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
            app.kubernetes.io/instance: lexmill-argctrl-service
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
            - name: LEXMILL_TOKEN
              valueFrom:
                secretKeyRef:
                  name: lexmill-argctrl-service-token
                  key: token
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
            ports:
            - name: serve
              containerPort: 8000
            - name: gcs-server
              containerPort: 6379
            - name: dashboard
              containerPort: 8265
          volumes:
          - name: shm
            emptyDir:
              medium: Memory
              sizeLimit: '2Gi'
          - name: lexmill
            configMap:
              name: lexmill-argctrl-service
    workerGroupSpecs:
    - groupName: serve
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams:
        object-store-memory: '4294967296'
      template:
        metadata:
          labels:
            app.kubernetes.io/instance: lexmill-argctrl-service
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
            - name: LEXMILL_TOKEN
              valueFrom:
                secretKeyRef:
                  name: lexmill-argctrl-service-token
                  key: token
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
                port: 8000
                path: /-/healthz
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
            ports:
            - name: serve
              containerPort: 8000
          volumes:
          - name: shm
            emptyDir:
              medium: Memory
              sizeLimit: '5Gi'
          - name: lexmill
            configMap:
              name: lexmill-argctrl-service
