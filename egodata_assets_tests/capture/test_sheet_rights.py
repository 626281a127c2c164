"""A no always wins, and what cannot be understood holds its captures."""

import re
import zipfile

import openpyxl
import pytest
import yaml

from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.ingest.sheet import amendments_from, match, read_sheet
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.records.base import now
from egodata_assets.core.records.rights import Right, RightsDecision
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

EVERY_RIGHT = ["record", "annotate", "vendor_access", "deliver", "commercial_train", "retain", "publish"]


@pytest.fixture
def archive(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})

    def write(*names):
        for number, name in enumerate(names):
            make.video(tmp_path / "archive" / name, 4, first=10 * number)
        return tmp_path / "archive"

    return write


@pytest.fixture
def sheet(tmp_path):
    def write(text):
        (tmp_path / "sheet.csv").write_text(text)
        return tmp_path / "sheet.csv"

    return write


def workbook(path, *rows, merged=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if merged:
        book.active.merge_cells(merged)
    book.save(path)
    return path


def said_of_a(path, **columns):
    return match(read_sheet(str(path), columns), {"a": ["a.mp4"]}).overrides["a"]


def grant(lake, capture, names="all"):
    rights.decide_for_capture(lake, capture, RightsDecision(action="grant", rights=names, by="Rae", at=now()))


def amend_from(platform, path, *captures):
    amend(platform.lake, amendments_from(platform.lake, read_sheet(str(path)), captures)[0], "Rae", "A sheet")
    return platform.judge_all(captures)


def test_no_sheets_no_reaches_a_release_even_after_a_plain_ingest(egodata, platform, archive, tmp_path):
    folder = archive(
        "fine.mp4", "formula.mp4", "error.mp4", "refused.mp4", "fewer.mp4", "heading.mp4", "1/twin.mp4", "2/twin.mp4"
    )
    path = workbook(
        tmp_path / "sheet.xlsx",
        ["file", "contributor", "deliver", "consent", "rights", "Commercial training"],
        ["fine.mp4", "c-1", "yes", "FORM-88"],
        ["formula.mp4", "c-2", '=IF(B3="c-2","no","yes")'],
        ["error.mp4", "#N/A"],
        ["refused.mp4", "c-4", "yes", "No"],
        ["fewer.mp4", "c-5", None, None, "record, retain"],
        ["heading.mp4", "c-6", None, None, None, "No"],
        ["twin.mp4", "c-7", "no"],
    )

    first = egodata("ingest", folder, "--metadata", path, "--allow", "all", "--set", "consent=FORM-1", status=1)
    again = egodata("ingest", folder, "--allow", "all", "--json").json

    assert '--column "Commercial training=commercial_train"' in first.err
    assert sorted((each["id"][:-9], each["disposition"], each["eligible"]) for each in again) == [
        ("error", "quarantine", True),
        ("fewer", "accept", False),
        ("fine", "accept", True),
        ("formula", "quarantine", False),
        ("heading", "quarantine", True),
        ("refused", "accept", False),
        *[("twin", "quarantine", False)] * 2,
    ]
    assert "#N/A" not in [each["manifest"].get("contributor") for each in again]
    assert [each.capture[:-9] for each in platform.export().result.plan.episodes] == ["fine"]


def test_a_mapping_settles_a_heading_and_the_program_remembers_it_without_going_stale(egodata, home, archive, sheet):
    folder = archive("a.mp4")
    (home / "programs/ego.yaml").unlink()
    digest = user_programs().get("ego").digest
    path = sheet("file,Worker ID,Activity,Commercial training\na.mp4,w-1,Pack,No\n")
    command = ("ingest", folder, "--metadata", path, "--allow", "all", "--json")
    first = egodata(*command, status=1)
    assert '--column "Worker ID=contributor"' in first.err
    assert '--column "Activity=task"' in first.err

    (shown,) = egodata(
        *command, "--column", "worker id=contributor", "--column", "Commercial training=commercial_train"
    ).json

    assert (shown["disposition"], shown["manifest"]["contributor"]) == ("accept", "w-1")
    assert set(EVERY_RIGHT) - set(shown["rights"]) == {"commercial_train"}
    assert user_programs().get("ego").digest == digest
    assert "# First-person video" in (home / "programs/ego.yaml").read_text()
    late = ("amend", "--metadata", path, "--why", "Late", "--json")
    sheet("Footage,Worker ID\na.mp4,w-2\n")
    assert egodata(*late, "--column", "Footage=file").json[0]["manifest"]["contributor"] == "w-2"
    sheet("Footage,Worker ID\na.mp4,w-3\n")
    assert egodata(*late).json[0]["manifest"]["contributor"] == "w-3"
    assert user_programs().columns("game") == {}


def test_amend_takes_each_no_beside_a_bad_row_and_fails(egodata, platform, archive, sheet):
    ids = platform.receive_all(archive("a.mp4", "b.mp4", "c.mp4"))
    grant(platform.lake, ids[0])
    platform.judge_all(ids)
    platform.export()
    path = sheet("file,rights,publish\na.mp4,record;retain,\nb.mp4,,ask\ngone.mp4,,no\n")
    result = egodata("amend", "--metadata", path, "--why", "Forms", "--json", status=1)
    assert [(each["disposition"], each["eligible"]) for each in result.json] == [
        ("accept", False),
        ("quarantine", True),
    ]
    assert "can no longer be approved" in result.err
    assert "A no is not recorded: sheet.csv, line 4" in result.err
    assert f"egodata rights grant --capture {ids[1]} publish" in result.json[1]["reason"]
    assert "vendor_access" not in result.json[1]["rights"]


def test_a_no_that_fits_no_file_holds_the_files_with_no_row_until_its_name_is_mended(egodata, archive, sheet):
    command = ("ingest", archive("take1.mp4", "take2.mp4"), "--allow", "all", "--json", "--metadata")
    held = egodata(*command, sheet("file,deliver\ntake 1.mp4,no\n"), status=1).json
    assert [each["disposition"] for each in held] == ["quarantine"] * 2
    mended = egodata(*command, sheet("file,deliver\ntake1.mp4,no\n")).json
    assert [(each["disposition"], each["eligible"]) for each in mended] == [("accept", False), ("accept", True)]


def test_a_no_given_under_another_id_reaches_the_capture_that_has_the_recording(egodata, lake, archive, sheet):
    egodata("ingest", archive("a.mp4"), "--id", "first", "--allow", "all")
    egodata("ingest", archive("a.mp4"), "--metadata", sheet("file,id,deliver\na.mp4,second,no\n"))
    assert not ledger.current_state(lake, "first")[1].eligibility.eligible


def test_a_row_that_fitted_two_files_frees_the_other_once_it_gives_its_path(platform, archive, sheet):
    ids = platform.receive_all(archive("1/a.mp4", "2/a.mp4"))
    assert {state.disposition for state in amend_from(platform, sheet("file,deliver\na.mp4,no\n"), *ids)} == {
        "quarantine"
    }
    states = amend_from(platform, sheet("file,deliver\n2/a.mp4,no\n"), *ids)
    assert [(state.disposition, state.eligibility.eligible) for state in states] == [
        ("accept", True),
        ("accept", False),
    ]


def test_only_an_answer_to_the_same_question_settles_a_doubt(platform, lake, archive, sheet):
    platform.receive(archive("a.mp4"), id="a")
    amend_from(platform, sheet("file,deliver,contributor\na.mp4,maybe,#REF!\n"), "a")
    platform.amend("a", {"task": "Pack"})
    grant(lake, "a", "publish")
    platform.receive(archive("a.mp4"), id="a", contributor="c-1")
    (state,) = amend_from(platform, sheet("file,deliver,mount\na.mp4,,head\n"), "a")
    assert "`deliver` is 'maybe'" in state.reason and "`contributor` is #REF!" in state.reason
    grant(lake, "a", "deliver")
    assert platform.amend("a", {"contributor": "c-1"}).disposition == "accept"


def test_a_no_is_lifted_only_by_name_and_counts_again_afterwards(platform, lake, archive, sheet):
    platform.receive(archive("a.mp4"), allow=False, id="a")
    amend_from(platform, sheet("file,deliver\na.mp4,no\n"), "a")
    amend_from(platform, sheet("file,consent,rights\na.mp4,FORM-88,all\n"), "a")
    assert not platform.ingest(archive("a.mp4"), id="a").eligibility.eligible
    grant(lake, "a", "deliver")
    assert platform.judge("a").eligibility.eligible
    states = (amend_from(platform, sheet(f"file,deliver\na.mp4,{said}\n"), "a")[0] for said in ("no", "yes", "no"))
    assert [state.eligibility.eligible for state in states] == [False, True, False]


@pytest.mark.parametrize("said", ["consent: No", "consent: false", "consent_id: withdrawn", "deliver: no"])
def test_a_manifests_no_outlasts_that_manifest_until_a_person_grants_the_right(platform, lake, archive, tmp_path, said):
    folder = make.capture_folder(tmp_path / "c", f"id: c\n{said}\n", frames=4)
    state = platform.ingest(folder)
    assert (state.disposition, state.eligibility.eligible, state.manifest.consent) == ("accept", False, None)
    (folder / "capture.yaml").write_text("id: c\nconsent: FORM-88\nrights: all\n")
    assert not platform.ingest(folder).eligibility.eligible
    grant(lake, "c")
    assert platform.ingest(folder).eligibility.eligible


@pytest.mark.parametrize("values", [{"consent": "Refused"}, {"rights": "record"}])
def test_a_no_that_is_set_beats_allow_and_an_earlier_grant(platform, lake, archive, values):
    assert not platform.ingest(archive("a.mp4"), id="a", **values).eligibility.eligible
    grant(lake, "a")
    assert not platform.amend("a", values).eligibility.eligible


def test_unclear_consent_in_a_manifest_holds_the_capture(platform, archive):
    assert "`consent` is 'pending'" in platform.ingest(archive("a.mp4"), id="a", consent="pending").reason
    assert platform.amend("a", {"consent": "Form No. 88"}).eligibility.grants["record"].reference == "Form No. 88"


@pytest.mark.parametrize(
    ("heading", "cell", "meaning"),
    [
        *(
            ("consent", cell, "no")
            for cell in ("No", "FALSE", "nein", "Withdrawn 2026-03-01", "No - by email", "not given")
        ),
        *(
            ("consent", cell, "doubt")
            for cell in ("pending", "N/A", "#N/A", "research only", "nicht erteilt", "not yet", "No 2026-03-01")
        ),
        *(
            ("consent", cell, "fine")
            for cell in ("Yes", "FORM-88", "NO-2026-17", "Form No. 88", "forms/c1.pdf", "staff policy")
        ),
        *(
            (heading, "no", "doubt")
            for heading in ("Consent given?", "OK to share", "Vendor", "delivr", "May be published", "Opt out", "")
        ),
        *(("contributor", cell, "doubt") for cell in ("#NV", "#¡VALOR!", "=B2", "n/a")),
        *(
            ("consent", cell, "doubt")
            for cell in ("N - 2024-03-01", "No-3/1/24", "NO-2024-03-01", "FALSE (form 12)", "Non 12/03", "Y/N")
        ),
        *((heading, "No", "doubt") for heading in ("HasConsent", "CanPublish", "Form signed", "DoNotUse")),
        *((heading, "non-commercial", "doubt") for heading in ("Allowed uses", "Restrictions", "License")),
        ("Status", "Declined", "doubt"),
        ("Notes", "declined to sign", "doubt"),
        ("Status", "Uploaded", "fine"),
        ("License", "CC-BY-4.0", "fine"),
        ("Commercial use", "research", "doubt"),
        ("Consent expires", "2026-01-01", "doubt"),
        ("Notes", "Consent withdrawn by phone", "doubt"),
        ("Notes", "The drawer refused to open", "fine"),
        ("Consent date", "2026-01-01", "fine"),
        ("Delivery date", "2026-01-01", "fine"),
        ("Vendor", "Acme", "fine"),
        ("Content", "Cooking", "fine"),
        ("Lights", "no", "fine"),
        ("Right hand", "no", "fine"),
        ("task", "#1 Pack", "fine"),
    ],
)
def test_a_cell_is_a_no_a_doubt_or_neither(sheet, heading, cell, meaning):
    row = said_of_a(sheet(f"file,{heading},mount\na.mp4,{cell},head\n"))
    assert (row.refused == set(Right), bool(row.doubts)) == (meaning == "no", meaning == "doubt")


@pytest.mark.parametrize(
    "text",
    [
        "file,deliver\na.mp4,no\na.mp4,yes\n",
        "file,deliver,Right to deliver\na.mp4,no,yes\n",
        "file,deliver,rights\na.mp4,yes,record\n",
        "file,deliver,attempt\na.mp4,no,soon\n",
    ],
)
def test_a_no_beats_any_other_row_or_column(sheet, text):
    assert said_of_a(sheet(text)).rights["deliver"] is False


@pytest.mark.parametrize(("cell", "refused"), [("yes", {"publish"}), ("no", set())])
def test_a_column_may_ask_the_opposite(sheet, cell, refused):
    row = said_of_a(sheet(f"file,Private\na.mp4,{cell}\n"), Private="not_publish")
    assert (row.rights, row.doubts) == (dict.fromkeys(refused, False), ())


@pytest.mark.parametrize(("stored", "rights"), [("<v>no</v>", {"deliver": False}), ("<v></v>", {})])
def test_a_formula_with_a_stored_value_is_read_as_that(tmp_path, stored, rights):
    unsaved = workbook(tmp_path / "unsaved.xlsx", ["file", "deliver"], ["a.mp4", "=C2"])
    with zipfile.ZipFile(unsaved) as source, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(
                name,
                re.sub(r'<c r="B2".*?</c>', f'<c r="B2" t="str"><f>C2</f>{stored}</c>', source.read(name).decode()),
            )
    row = said_of_a(tmp_path / "saved.xlsx")
    assert (row.rights, row.doubts) == (rights, ())


def test_a_no_merged_across_two_rights_is_not_lost_for_the_second(tmp_path):
    row = said_of_a(workbook(tmp_path / "s.xlsx", ["file", "deliver", "publish"], ["a.mp4", "no"], merged="B2:C2"))
    assert (row.refused, [doubt.about[0] for doubt in row.doubts]) == ({"deliver"}, ["publish"])


def test_a_line_across_the_whole_table_is_no_answer(tmp_path):
    path = workbook(tmp_path / "s.xlsx", ["file", "deliver", "publish"], ["Day 2"], merged="A2:C2")
    assert [row.says_no for row in read_sheet(str(path)).rows] == [False]


def test_a_tab_of_consent_that_names_no_file_stops_the_sheet(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "s.xlsx", ["file", "contributor"], ["a.mp4", "c-1"]))
    people = book.create_sheet("People")
    for row in (["contributor", "consent"], ["c-1", "No"]):
        people.append(row)
    book.save(tmp_path / "s.xlsx")
    with pytest.raises(BadDataError, match="tab People: `consent` may hold a no"):
        read_sheet(str(tmp_path / "s.xlsx"))


@pytest.mark.parametrize(
    "text",
    [
        "# Ours\nextends: ego  # for now",
        "# Ours\r\nextends: ego  # for now\r\ncolumns:  # of the vendor\r\n    worker id: device\r\ntask: Pack\r\n",
        "# Ours\ncolumns:\nextends: ego  # for now\n",
        "# Ours\ncolumns: {}\nextends: ego  # for now\n...\n",
        "# Ours\n{extends: ego}  # for now\n",
        "# Ours  # for now\n",
    ],
)
def test_remembering_columns_keeps_the_rest_of_the_programs_file(tmp_path, home, text):
    (tmp_path / "ours.yaml").write_bytes(text.encode())
    before = user_programs().add(tmp_path / "ours.yaml")
    path = user_programs().remember_columns("ours", {"Worker ID": "contributor", 'Größe: "#1"': "no"})
    assert sorted(yaml.safe_load(path.read_text())["columns"].items())[0][0] == 'Größe: "#1"'
    assert sorted(user_programs().get("ours").columns.values()) == ["contributor", "no"]
    assert "# Ours" in path.read_text() and "  # for now" in path.read_text()
    assert user_programs().add(tmp_path / "ours.yaml").digest == user_programs().get("ours").digest == before.digest


@pytest.mark.parametrize(
    ("option", "says"),
    [
        ("Worker", "must be HEADING=KEY"),
        ("Worker=contributer", "The nearest is `contributor`"),
        ("Worker=commercial training", "The nearest is `commercial_train`"),
        ("Wroker=contributor", "The nearest is 'Worker'"),
    ],
)
def test_a_mapping_that_cannot_be_meant_is_refused(egodata, sheet, tmp_path, option, says):
    assert says in egodata("ingest", tmp_path, "--metadata", sheet("file,Worker\n"), "--column", option, status=2).err


@pytest.mark.parametrize("keys", [{"withdrawn": True}, {"opt_out": "yes"}, {"consent": "abgelehnt"}])
def test_a_manifest_that_says_no_in_other_words_has_no_rights(platform, tmp_path, keys):
    assert not platform.ingest(make.capture_folder(tmp_path / "a", keys, frames=3)).eligibility.held


def test_a_short_list_of_rights_under_a_misspelt_name_holds_the_file_that_has_more(egodata, tmp_path, sheet):
    folder = make.capture_folder(tmp_path / "kitchen-01", {"rights": "all"}, frames=3)
    rows = sheet("file,rights\nkitchen_01,record\n")
    assert egodata("ingest", folder, "--metadata", rows, "--json", status=1).json[0]["disposition"] == "quarantine"


def test_a_stored_list_of_rights_beats_what_was_allowed_beside_it(platform, lake, tmp_path):
    (arrival,) = discover.find(str(make.video(tmp_path / "a.mp4", 3)), lake.store.url()).arrivals
    capture = receive(lake, arrival, Overrides({"rights": ["record"]}, dict.fromkeys(Right, True)), "tester").id
    assert platform.judge(capture).eligibility.held == ("record",)


def test_a_consent_with_no_rights_is_said_to_grant_nothing(egodata, archive, sheet):
    rows = sheet("file,consent,rights\nbare.mp4,yes,\nlisted.mp4,yes,all\nrefused.mp4,no,\n")

    result = egodata("ingest", archive("bare.mp4", "listed.mp4", "refused.mp4"), "--metadata", rows)

    assert "gives a consent and no rights for bare.mp4, so it grants nothing" in " ".join(result.err.split())


def test_a_later_sheet_that_allows_more_is_told_that_the_shorter_list_stands(egodata, archive, sheet):
    folder = archive("a.mp4")
    egodata("ingest", folder, "--metadata", sheet('file,rights\na.mp4,"record,retain"\n'))

    result = egodata("ingest", folder, "--metadata", sheet('file,rights\na.mp4,"record,retain,annotate"\n'))

    assert "still lacks annotate: an earlier no" in " ".join(result.err.split())
