# The control host. docs/how-to/deploying.md has the steps.
name: egodata

x-egodata: &egodata
  extends: {file: worker.yaml, service: worker}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

# These have no login. They listen on a loopback that they share with the proxy, and with nothing else.
x-behind-the-proxy: &behind-the-proxy
  <<: *egodata
  network_mode: service:loopback

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    command: [postgres, -c, max_connections=300]
    ports: ["${EGODATA_PRIVATE_ADDRESS:-127.0.0.1}:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, dagster]
      interval: 5s

  redis:  # It keeps nothing: work that it loses is asked for again.
    image: redis:8
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?choose one}
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    ports: ["${EGODATA_PRIVATE_ADDRESS:-127.0.0.1}:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  loopback:  # It only holds the network, so that any of those which share it can restart alone.
    image: caddy:2.11
    restart: unless-stopped
    init: true
    user: nobody
    entrypoint: [sleep, infinity]
    ports: ["8440-8442:8440-8442"]

  proxy:
    image: caddy:2.11
    restart: unless-stopped
    network_mode: service:loopback
    cap_drop: [ALL]
    cap_add:
      - NET_BIND_SERVICE  # its program does not start without
      - DAC_OVERRIDE  # to read a key in ./tls that only its owner on the host may read
    environment:
      EGODATA_UI_URL: https://${EGODATA_HOST:?name the host that people open}:8440
      EGODATA_REVIEW_URL: https://${EGODATA_HOST}:8441
      EGODATA_PAGES_URL: https://${EGODATA_HOST}:8442
      EGODATA_USERS: ${EGODATA_USERS:?list who may sign in}
      EGODATA_TLS: ${EGODATA_TLS:-internal}
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "./tls:/tls:ro", "proxy:/data"]

  code:
    <<: *behind-the-proxy
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [serve, code]

  daemon:
    <<: *behind-the-proxy
    command: [serve, daemon]

  ui:
    <<: *behind-the-proxy
    command: [serve, ui]

  pages:  # The web app, on ports 8441 and 8442. Uploads wait in its scratch folder, and builds go to the workers.
    <<: *behind-the-proxy
    command: [serve, pages]
    environment:  # It is passed on only if it is set.
      HF_TOKEN:
    volumes: ["app-scratch:/var/lib/egodata/tmp"]

  worker:
    <<: *egodata
    deploy: {replicas: "${EGODATA_WORKERS:-2}"}

  cli:  # docker compose run --rm cli status
    <<: *egodata
    profiles: [cli]
    restart: "no"
    command: [status]

  eraser:  # The only one that is given the erasure role.
    <<: *egodata
    profiles: [cli]
    restart: "no"
    command: [erase, --help]
    environment:
      EGODATA_ERASURE_PROFILE: erasure
      AWS_SHARED_CREDENTIALS_FILE: /run/secrets/erasure
    secrets: [erasure]

secrets:
  erasure: {environment: EGODATA_ERASURE_CREDENTIALS}

volumes:
  app-scratch:
  postgres:
  proxy:
