# A small head, spot workers for data and GPU workers for models, on EC2. See docs/clusters.md.
# Fill in what is in capitals, then: ray up cluster/aws.yaml
cluster_name: lexmill
auth_mode: token
max_workers: 34
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # Common Crawl's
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
    node_config: &machine
      InstanceType: m6i.xlarge
      ImageId: AMI_WITH_DOCKER_AND_NVIDIA_DRIVERS
      # It must reach the run's bucket. The head's must also start instances, and pass this role.
      IamInstanceProfile: {Name: INSTANCE_PROFILE}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}}
  data:
    min_workers: 0
    max_workers: 32
    resources: {CPU: 32, memory: 85899345920}  # 80 GiB
    node_config:
      <<: *machine
      InstanceType: m6a.8xlarge
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 96, GPU: 8, "accelerator_type:A100-40G": 1, memory: 824633720832}  # 768 GiB
    node_config:
      <<: *machine
      InstanceType: p4d.24xlarge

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
