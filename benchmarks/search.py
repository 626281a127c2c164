"""How fast and how well `egodata search` answers. `make search` runs it.

    python -m benchmarks.search speed [CAPTURES...]   a million synthetic vectors, with 0.9 GB under TMPDIR
    python -m benchmarks.search clips [FOLDER...]     real clips: the samples, or videos named by what they show

With no argument it runs both.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from benchmarks.real_clips import SAMPLES
from egodata_assets import catalog
from egodata_assets.core.lake import open_lake
from egodata_assets.core.models.image_text import image_text_model
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.curation.search import index, words
from egodata_assets.operations.search import search
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform

VECTORS, CAPTURES, TOP, TARGET_S = 1_000_000, 10_000, 10, 1
QUERIES = ("opens a drawer", "washes a cup", "a dog on a sofa", "cuts an onion", "folds a shirt")
VERBS, THINGS = ("lift", "wipe", "sort", "stack"), ("box", "plate", "towel", "block", "lid")  # in no query
# Model-labelled from the first frame of each clip, before any search was run.
DESCRIBED = {
    "gopro/hero7.mp4": "walks along a path beside a building",
    "headworn/neon/scene.mp4": "holds a phone at a window",
    "headworn/faces.mp4": "people eat at a table",
    "phone/face_bt601.mov": "a man with glasses looks at the camera",
    "phone/slow_motion.mp4": "a wooden floor",
    "phone/rotated.mp4": "a sunset",
    "phone/variable_rate.mov": "jellyfish",
    "robot/g1_bottle_40/videos/chunk-000/observation.images.cam_high/episode_000000.mp4": "a robot picks up a can",
}


@contextmanager
def new_platform():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(EGODATA_HOME=home, EGODATA_LAKE=f"{home}/lake")
        with open_lake() as lake:
            platform = Platform(lake, Path(home))
            platform.program(privacy={"redact": []}, export={"width": 320, "height": 240, "fps": 10})
            yield platform


def synthetic(random, captures, frames, dimensions, pool):
    """Return unit vectors that share a direction with a few large numbers, as SigLIP's do, and cluster by capture."""
    shared = np.random.default_rng(0).standard_t(2.5, dimensions).astype(np.float32)
    scenes = random.standard_normal((captures, 1, dimensions), np.float32)
    vectors = pool[random.integers(len(pool), size=(captures, frames))] + scenes
    vectors += shared * np.float32(np.sqrt(dimensions) / np.linalg.norm(shared))
    vectors /= np.sqrt(np.einsum("cfd,cfd->cf", vectors, vectors))[..., None]
    return vectors


def rows_for(clones, vectors):
    """Return the index's rows of some captures, each of one episode with a task and a label for every 5 s."""
    count, frames, dimensions = vectors.shape
    codes, scales = index.quantized(vectors.reshape(-1, dimensions))
    starts = np.tile(np.arange(frames) * NS_PER_S, count)
    columns = [starts, starts + NS_PER_S, starts, np.zeros(len(starts), np.int16), scales]
    spans = pa.StructArray.from_arrays(columns, fields=list(index.SCHEMA.field("frames").type.value_type))
    texts = [
        {"start_ns": at * NS_PER_S, "end_ns": (at + 5) * NS_PER_S, "is_task": not at, "text": text}
        | {"stems": words.indexed(text)}
        for at in range(0, frames, 5)
        for text in [f"{VERBS[at % 4]} the {THINGS[at // 5 % 5]}"]
    ]
    table = {name: clones[name].to_list() for name in index.CAPTURE_VERSION} | {
        "episode": [f"{name}.000" for name in clones["id"]],
        "cameras": [["head"]] * count,
        "codes": [row.tobytes() for row in codes.reshape(count, -1)],
        "frames": pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * frames, spans),
        "texts": [texts] * count,
    }
    return pa.RecordBatch.from_pydict(table, index.SCHEMA)


def fill(platform, captures, queries):
    """Clone one real capture's row of the catalog, index the clones, and return each one's exact best cosines."""
    lake, model = platform.lake, image_text_model()
    platform.ingest(make.video(platform.home / "take.mp4", 10, 10), id="real")
    number, real = catalog.snapshot(lake)
    names = [f"k{n:06d}" for n in range(captures)]
    keys, (episode,) = json.loads(real["keys"][0]), real["episode_rows"][0]
    clones = real[[0] * captures].with_columns(
        id=pl.Series(names),
        public_id=pl.Series(names),
        keys=pl.Series(json.dumps(keys | {"id": name, "site": f"s{n % 2}"}) for n, name in enumerate(names)),
        episode_rows=pl.Series(
            [
                [episode | {"id": f"{name}.000", "outcome": ("success", "failure")[n % 2]}]
                for n, name in enumerate(names)
            ],
            dtype=catalog.SCHEMA["episode_rows"],
        ),
    )
    catalog.write_table(lake, lake.numbered(catalog.SNAPSHOTS, number + 1, ".parquet"), clones)
    random, frames, opened = (
        np.random.default_rng(1),
        VECTORS // captures,
        index.Index.of_model(lake, model.model.sha256),
    )
    pool, exact = 0.5 * random.standard_normal((4096, model.dimensions), np.float32), []
    for part in clones.iter_slices(max(2000 // frames, 1)):
        vectors = synthetic(random, len(part), frames, model.dimensions, pool)
        exact.append((vectors.reshape(-1, model.dimensions) @ queries.T).reshape(len(part), frames, -1).max(axis=1))
        opened.add(rows_for(part, vectors))
        if len(opened.shards) > 1:  # so that the files written so far leave memory
            opened.shards = []
    opened.flush()
    return np.array(names), np.concatenate(exact)


def timed(*text, **options):
    """Search a lake that is opened anew, and return the result, the CPU time and the wall time."""
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    with open_lake() as lake:
        result = search(lake, *text, top=TOP, per_capture=1, **options)
    assert not result.unsearched
    return result, time.process_time() - cpu_s, time.perf_counter() - wall_s


def speed(sizes):
    queries, slowest_s = image_text_model().embed_texts(QUERIES), 0
    for captures in map(int, sizes or [CAPTURES]):
        with new_platform() as platform:
            names, exact = fill(platform, captures, queries)
            print(f"{VECTORS:,} vectors in {captures:,} captures:")
            for where in ({}, {"site": "s0"}, {"outcome": "success"}):
                runs, step = [timed(text, where=where) for text in QUERIES], 2 if where else 1
                best = (names[::step][np.argsort(-scores[::step])[:TOP]] for scores in exact.T)
                shared = [{*b} & {m.capture for m in run[0].moments} for b, run in zip(best, runs, strict=True)]
                cpu_s, wall_s = ([run[n] for run in runs] for n in (1, 2))
                slowest_s = max(slowest_s, *cpu_s)
                print(
                    f"  where {where}: median {np.median(cpu_s):.2f} CPU-s, at most {max(cpu_s):.2f}; median "
                    f"{np.median(wall_s):.2f} s of wall time; {sum(map(len, shared))} of the exact {TOP * len(runs)}"
                )
            for what, options in (("--like", {"like": names[7]}), ("words of labels", {"text": "wipes a plate"})):
                cpu_s = timed(**options)[1]
                slowest_s = max(slowest_s, cpu_s)
                print(f"  {what}: {cpu_s:.2f} CPU-s")
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    own_gb, peak_gb = (int(status[key].split()[0]) / 2**20 for key in ("RssAnon", "VmHWM"))
    print(f"Memory: {own_gb:.1f} GB, and {peak_gb:.1f} GB at the peak with the mapped files of the index and model.")
    return slowest_s >= TARGET_S


def clips(folders):
    videos = {path: path.stem.replace("_", " ") for folder in folders for path in sorted(Path(folder).glob("*.mp4"))}
    videos = videos or {SAMPLES / name: text for name, text in DESCRIBED.items()}
    with new_platform() as platform:
        wanted = {platform.ingest(path, id=f"k{n}").id: text for n, (path, text) in enumerate(videos.items())}
        image_text_model()
        started_s, work = time.process_time(), []
        result = search(platform.lake, "anything", announce=work.append)
        print(f"{work[0].frames} sampled frames took {time.process_time() - started_s:.0f} CPU-s to embed.")
        for item in result.unsearched:
            print(f"Not searched: {wanted.pop(item.capture)}: {item.reason}")
        places = []
        for capture, text in wanted.items():
            moments = search(platform.lake, text, top=len(wanted), per_capture=1).moments
            assert not any(moment.text for moment in moments)  # pictures alone
            places.append([moment.capture for moment in moments].index(capture) + 1)
            print(f"  place {places[-1]}: {text} (best score {moments[0].score:.3f})")
        print(f"Of {len(places)} clips, {places.count(1)} come first, and {sum(n <= 3 for n in places)} in the top 3.")
    return False


if __name__ == "__main__":
    part, *rest = sys.argv[1:] or [None]
    if part not in (None, "speed", "clips"):
        sys.exit(__doc__)
    if part != "speed" and not rest and not SAMPLES.is_dir():
        sys.exit(f"{SAMPLES} is missing. Set EGODATA_SAMPLES to the folder of sample recordings.")
    sys.exit(sum(run(rest) for run in (speed, clips) if part in (None, run.__name__)))
