# docker build --file platform/gpu.Dockerfile --tag lexmill:gpu .
# Torch brings its own CUDA libraries. DeepSpeed also looks for the toolkit's compiler.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04
COPY --from=python:3.14-slim-bookworm /usr/local /usr/local

# Ray's launcher needs ssh and rsync, and `train.compile` a compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client rsync \
        ca-certificates libbz2-1.0 libffi8 liblzma5 libsqlite3-0 libssl3t64 libzstd1 netbase \
    && ldconfig \
    && rm -rf /var/lib/apt/lists/* \
    && userdel --remove ubuntu \
    && useradd --uid 1000 --user-group --create-home lexmill

COPY pyproject.toml README.md LICENSE /opt/lexmill/
COPY platform/install.sh /opt/lexmill/
COPY src /opt/lexmill/src
COPY jobs /opt/lexmill/jobs
# KubeRay and the launcher start Ray in a login shell, which would forget ENV's path.
RUN python3 -m venv /opt/venv \
    && PIP_NO_CACHE_DIR=1 PYTHON=/opt/venv/bin/python GPU=yes \
        sh /opt/lexmill/install.sh '/opt/lexmill[s3,gcs]' boto3 google-api-python-client \
    && echo 'PATH=/opt/venv/bin:$PATH' >/etc/profile.d/lexmill.sh

ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /home/lexmill
CMD ["lexmill", "run"]
