# Machines of your own, which the head reaches by SSH and which have Docker. See docs/clusters.md.
# Fill in what is in capitals, then: ray up cluster/local.yaml
cluster_name: lexmill
auth_mode: token
max_workers: 2

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]
auth:
  ssh_user: USER
  ssh_private_key: ~/.ssh/id_ed25519
docker:
  image: REGISTRY/lexmill:cpu
  container_name: lexmill
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_JOB_STOP_WAIT_TIME_S=120
    - --env RAY_USAGE_STATS_ENABLED=0
    - --env RAY_USAGE_STATS_REPORT_URL=
    - --env RAY_grpc_client_keepalive_time_ms=10000
    - --env RAY_grpc_client_keepalive_timeout_ms=30000

# What each machine has, for `lexmill plan`. Ray finds that out by itself.
metadata:
  resources: {CPU: 16, memory: 51539607552}  # 48 GiB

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
