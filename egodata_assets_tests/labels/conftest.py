import pytest

from egodata_assets_tests import factories as make


@pytest.fixture
def take(platform, tmp_path):
    """Ingests a stamped video under a small `ego` that hides nothing. `program` changes that."""

    def program(**keys):
        small = {"privacy": {"redact": []}, "export": {"width": 128, "height": 96} | keys.pop("export", {})}
        platform.program(**small | keys)

    def ingest(name="k1", seconds=4, fps=30, size=(128, 96), pts=None, time_base=None, allow=True, **keys):
        ingest.count += 1
        first = 1000 * (ingest.count - 1)
        path = make.video(
            tmp_path / f"video{ingest.count}.mp4",
            round(seconds * fps),
            fps,
            first=first,
            size=size,
            pts=pts,
            time_base=time_base,
        )
        return platform.ingest(path, allow, id=name, **keys)

    program()
    ingest.count, ingest.program = 0, program
    return ingest
