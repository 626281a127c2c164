"""egodata: from raw recordings to training releases that are proven in the real loader."""

import os

# Set before any dependency is imported, and inherited by every process that we start.
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "1")
os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_XET_CHUNK_CACHE_SIZE_BYTES", "0")  # or pieces of downloaded footage would outlive erasure
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps 50 MB that it no longer uses
