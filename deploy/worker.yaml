# All that a host for workers runs. Every other service of egodata's in compose.yaml extends it.
name: egodata

services:
  worker:
    image: ${EGODATA_IMAGE:-egodata:local}
    command: [serve, worker, --processes, "${EGODATA_PROCESSES:-2}"]
    restart: unless-stopped
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      EGODATA_LAKE: s3://${EGODATA_BUCKET:?name your bucket}/lake
      EGODATA_LOG_BUCKET: ${EGODATA_BUCKET}
      EGODATA_POSTGRES_URL: postgresql+psycopg2://dagster:${POSTGRES_PASSWORD:?choose one}@${EGODATA_PRIVATE_ADDRESS:-postgres}/dagster
      EGODATA_REDIS_URL: redis://:${REDIS_PASSWORD:?choose one}@${EGODATA_PRIVATE_ADDRESS:-redis}
      EGODATA_RUNS_AT_ONCE: ${EGODATA_RUNS_AT_ONCE:-4}
      EGODATA_CODE_PORT: 4000
      EGODATA_UI_URL: https://${EGODATA_HOST:?name the host that people open}:8440
      EGODATA_REVIEW_URL: https://${EGODATA_HOST}:8441
      EGODATA_PAGES_URL: https://${EGODATA_HOST}:8442
      EGODATA_PARTITIONED_CHECKS: 0
      # Each of these is passed on only if it is set.
      EGODATA_KEEP_INBOX:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
      EGODATA_MODELS:
      EGODATA_FACE_MODEL:
      EGODATA_OBJECT_MODEL:
      EGODATA_SPEECH_MODEL:
      EGODATA_RELEASE_MANAGERS:
      EGODATA_INGEST_FROM:
      EGODATA_WEBHOOK_URL:
