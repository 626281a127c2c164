FROM python:3.12-slim-bookworm AS build
RUN pip install --no-cache-dir "uv>=0.9,<1"
WORKDIR /source
COPY pyproject.toml requirements.lock ./
ARG EXTRAS="--extra privacy --extra robots"
RUN uv venv /opt/egodata && uv pip install --no-cache --compile-bytecode --python /opt/egodata \
    --constraint requirements.lock --requirement pyproject.toml --extra server $EXTRAS
COPY README.md ./
COPY egodata egodata
COPY egodata_assets egodata_assets
RUN uv pip install --no-cache --compile-bytecode --python /opt/egodata --no-deps .

FROM python:3.12-slim-bookworm
# LeRobot's default decoder, torchcodec, loads FFmpeg's shared libraries. The `privacy` extra's OpenCV needs the others.
RUN apt-get update && apt-get install --yes --no-install-recommends ffmpeg libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home egodata \
    && install -d /var/lib/egodata \
    && install -d --owner egodata /var/lib/egodata/dagster /var/lib/egodata/tmp
COPY --from=build /opt/egodata /opt/egodata
# These stay root's, so that no run can change a program on one host alone.
COPY deploy/site /var/lib/egodata
COPY deploy/dagster.yaml deploy/workspace.yaml /var/lib/egodata/dagster/
ENV PATH=/opt/egodata/bin:$PATH EGODATA_HOME=/var/lib/egodata TMPDIR=/var/lib/egodata/tmp \
    DAGSTER_HOME=/var/lib/egodata/dagster DAGSTER_DISABLE_TELEMETRY=1
VOLUME /var/lib/egodata/tmp
WORKDIR /var/lib/egodata
USER 10001
ENTRYPOINT ["egodata"]
