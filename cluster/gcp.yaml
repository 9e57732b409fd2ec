# A small head, spot workers for data and GPU workers for models, on GCP. See docs/clusters.md.
# Fill in what is in capitals, then: ray up cluster/gcp.yaml
cluster_name: lexmill
auth_mode: token
max_workers: 36
idle_timeout_minutes: 5

provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: PROJECT
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: REGISTRY/lexmill:gpu
  container_name: lexmill
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_JOB_STOP_WAIT_TIME_S=120
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=
    - --env RAY_grpc_client_keepalive_time_ms=10000
    - --env RAY_grpc_client_keepalive_timeout_ms=30000

# `memory` is what is left beside the object store and the system.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      machineType: n2-standard-4
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams: {diskSizeGb: 300, sourceImage: IMAGE_WITH_DOCKER_AND_NVIDIA_DRIVERS}
  data:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 32, memory: 85899345920}  # 80 GiB
    node_config:
      machineType: n2d-standard-32
      disks: *disks
      serviceAccounts: &accounts  # it must reach the run's bucket
        - email: WORKER_SERVICE_ACCOUNT
          scopes: [https://www.googleapis.com/auth/devstorage.read_write]
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: DELETE}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4, "accelerator_type:A100-80G": 1, memory: 481036337152}  # 448 GiB
    node_config:
      machineType: a2-ultragpu-4g
      disks: *disks
      serviceAccounts: *accounts
      scheduling: {onHostMaintenance: TERMINATE}

head_start_ray_commands:
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379

# The image has all that is needed.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
