# Runs this checkout's code on nodes that have Lexmill's dependencies. From the checkout's root:
#   ray job submit --runtime-env platform/runtime-env.yaml -- python jobs/argctrl.py --out s3://...
# Put no credential here: Ray stores this, and shows it in its dashboard.
working_dir: .
excludes: [/benchmarks, /docs, /k8s, /tests]  # and what .gitignore names
env_vars:
  PYTHONPATH: src
