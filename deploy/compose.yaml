name: hdfs-assets

x-dagster: &dagster
  image: hdfs-assets
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["storage:/opt/dagster/storage"]

x-database: &database
  DAGSTER_PG_HOST: postgres
  DAGSTER_PG_PORT: "5432"
  DAGSTER_PG_PASSWORD: ${DAGSTER_PG_PASSWORD:?set it in your shell}

x-after-code: &after-code
  postgres: {condition: service_healthy}
  code: {condition: service_healthy}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_DB: dagster
      POSTGRES_PASSWORD: ${DAGSTER_PG_PASSWORD:?set it in your shell}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s
      retries: 12

  # Runs are processes in this container, so only it gets the clusters' addresses and keys.
  code:
    <<: *dagster
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [dagster, code-server, start, --host, 0.0.0.0, --port, "4000", -m, hdfs_assets.definitions]
    environment:
      <<: *database
      KUDU_MASTERS: ${KUDU_MASTERS:?such as m1:7051,m2:7051,m3:7051}
      HDFS_URL: ${HDFS_URL:?such as hdfs://nameservice1}
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, dagster, api, grpc-health-check, --host, 127.0.0.1, --port, "4000"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  webserver:
    <<: *dagster
    command: [dagster-webserver, --host, 0.0.0.0, --port, "3000", -w, workspace.yaml]
    environment: *database
    # The UI has no login. To share it, put a proxy that has one in front.
    ports: ["127.0.0.1:3000:3000"]
    depends_on: *after-code

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, -w, workspace.yaml]
    environment: *database
    depends_on: *after-code

volumes:
  postgres:
  storage:
