# From the repository's root: docker build -f deploy/Dockerfile -t hdfs-assets .
FROM python:3.11-slim-bookworm

# Java runs Kudu's client, and the HDFS client loads libgssapi for Kerberos.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        openjdk-17-jre-headless libgssapi-krb5-2 krb5-user \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/hdfs-assets
COPY requirements.txt ./
# Run pods of the Helm chart need dagster-k8s, whose versions are those of dagster-postgres.
RUN pip install --no-cache-dir -r requirements.txt \
    && pip install --no-cache-dir \
        "dagster-k8s==$(python -c 'import dagster_postgres as p; print(p.__version__)')"

COPY pyproject.toml README.md src/
COPY hdfs_assets src/hdfs_assets
ARG HDFS_ASSETS_MAVEN_URL
RUN pip install --no-cache-dir --no-deps ./src \
    && M2_REPO=/tmp/m2 hdfs-assets jars /opt/hdfs-assets/jars \
    && rm -rf src /tmp/m2

ENV HDFS_ASSETS_JARS=/opt/hdfs-assets/jars \
    DAGSTER_HOME=/opt/dagster \
    DAGSTER_DISABLE_TELEMETRY=1
RUN useradd --uid 10001 --create-home dagster \
    && install -d -o dagster /opt/dagster /opt/dagster/storage
COPY deploy/dagster.yaml deploy/workspace.yaml /opt/dagster/

USER 10001
WORKDIR /opt/dagster
CMD ["hdfs-assets", "--help"]
