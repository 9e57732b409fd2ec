# docker build --file platform/cpu.Dockerfile --tag lexmill:cpu .
FROM python:3.14-slim-trixie

# Ray's launcher needs ssh and rsync, and `train.compile` a compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ openssh-client rsync \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --create-home lexmill

COPY pyproject.toml README.md LICENSE /opt/lexmill/
COPY platform/install.sh /opt/lexmill/
COPY src /opt/lexmill/src
COPY jobs /opt/lexmill/jobs
# KubeRay and the launcher start Ray in a login shell, which would forget ENV's path.
RUN python3 -m venv /opt/venv \
    && PIP_NO_CACHE_DIR=1 PYTHON=/opt/venv/bin/python GPU=no \
        sh /opt/lexmill/install.sh '/opt/lexmill[s3,gcs]' boto3 google-api-python-client \
    && echo 'PATH=/opt/venv/bin:$PATH' >/etc/profile.d/lexmill.sh

ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
USER 1000
WORKDIR /home/lexmill
CMD ["lexmill", "run"]
