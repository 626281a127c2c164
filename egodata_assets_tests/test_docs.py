import re
import runpy

from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.documents import parse
from egodata_assets.core.programs import Program
from egodata_assets.core.records.guidelines import Guideline
from egodata_assets.operations.training_runs import RunFile
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports.feedback.sheets import rows_in, trials_of
from egodata_assets.sources.labels import read_labels
from egodata_assets_tests.servers import ROOT


def example(page, language, number=0):
    [path] = (ROOT / "docs").rglob(page)
    return re.findall(f"```{language}\n(.*?)```", path.read_text(), re.DOTALL)[number]


def test_the_references_are_what_make_docs_writes():
    for path, text in runpy.run_path(str(ROOT / "docs/write_references.py"))["pages"]().items():
        assert path.read_text() == text, path


def test_every_link_leads_to_a_page_and_a_heading_and_the_site_lists_every_page():
    pages = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")]
    for page in pages:
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)], page.name
    listed = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(str(page.relative_to(ROOT / "docs")) for page in pages[2:])


def test_the_example_manifests_are_valid():
    for page, name in (
        ("manifest.md", "capture.yaml"),
        ("sources.md", "capture.yaml"),
        ("sources.md", "session.json"),
        ("episodes.md", "capture.yaml"),
        ("clocks.md", "capture.yaml"),
        ("geometry.md", "capture.yaml"),
    ):
        assert read_manifests({name: example(page, name[-4:]).encode()}).faults == ()


def test_the_example_program_is_valid_and_has_every_key(tmp_path):
    (tmp_path / "packing.yaml").write_text(example("programs.md", "yaml", 1))
    assert user_programs().add(tmp_path / "packing.yaml").model_fields_set == set(Program.model_fields)


def test_the_example_of_a_privacy_policy_is_a_valid_program(tmp_path):
    (tmp_path / "private.yaml").write_text(example("privacy.md", "yaml"))
    assert user_programs().add(tmp_path / "private.yaml").privacy.speech == "mute"


def test_the_example_of_a_merge_is_a_valid_program(tmp_path):
    (tmp_path / "merged.yaml").write_text(example("merging.md", "yaml"))
    assert user_programs().add(tmp_path / "merged.yaml").for_dataset("ben/pick").export.cameras["front"] == "laptop"


def test_the_example_of_a_split_claim_is_a_valid_program(tmp_path):
    (tmp_path / "claimed.yaml").write_text(example("splits.md", "yaml"))
    assert user_programs().add(tmp_path / "claimed.yaml").split.keys[-1] == "task+environment"


def test_the_example_of_framing_and_conversions_is_a_valid_program(tmp_path):
    (tmp_path / "framed.yaml").write_text(example("geometry.md", "yaml", 1))
    assert len(user_programs().add(tmp_path / "framed.yaml").export.features) == 4


def test_the_example_of_a_transfer_is_valid_and_shows_the_defaults(tmp_path):
    (tmp_path / "moved.yaml").write_text(example("transfer.md", "yaml"))
    transfer = user_programs().add(tmp_path / "moved.yaml").transfer
    assert transfer.model_dump(exclude_defaults=True).keys() == {"route", "embodiment", "embodiment_digest"}


def test_the_examples_of_relative_poses_and_of_segmentation_are_valid_programs(tmp_path):
    for page in ("training", "segmentation"):
        (tmp_path / f"{page}.yaml").write_text(example(f"{page}.md", "yaml"))
    assert user_programs().add(tmp_path / "training.yaml").export.groot.relative == ("end_effector",)
    assert user_programs().add(tmp_path / "segmentation.yaml").export.segmentation["head"].classes[1] == "cup"


def test_the_examples_of_a_guideline_and_of_labels_are_valid():
    assert len(parse("v2.yaml", example("guidelines.md", "yaml").encode()).validate(Guideline).changes) == 5
    assert len(read_labels("a.csv", example("labels.md", "csv").encode()).drafts) == 3


def test_the_examples_of_targets_and_of_a_run_are_valid(tmp_path):
    (tmp_path / "planned.yaml").write_text(example("reports.md", "yaml"))
    assert user_programs().add(tmp_path / "planned.yaml").costs.hardware.fixed == 4000
    run = parse("run.yaml", example("feedback.md", "yaml").encode()).validate(RunFile)
    assert run.model_fields_set == set(RunFile.model_fields)
    assert len(trials_of(rows_in("trials.csv", example("feedback.md", "csv").encode()))) == 3
