"""Names, e-mail addresses and phone numbers in what a release exports."""

import json
import re

import polars as pl
import pytest

from egodata_assets.release.pseudonyms import NameReplacer, Pseudonyms, find_people
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of

pytestmark = pytest.mark.usefixtures("without_runs")

PSEUDONYM = "[0-9a-f]{16}"
CHAT = {
    101: {"player": "ShadowFox", "text": "I am shadowfox, write to fox.den@example.org or call +44 20 7946 0958"},
    102: {"player": "Bob", "text": "ok", "to": {"party": ["thanks bob, and hi Kim Larsen"]}},
    103: {"player": "p1", "text": "p1 has 1500 gold at 2024-03-01 12:30:45 on v1.2.3, bobbing along"},
}


def leaks(folder, pattern):
    return [path for path, data in contents_of(folder).items() if re.search(pattern.encode(), data, re.IGNORECASE)]


def test_a_games_chat_names_nobody_in_a_release(platform, egodata, tmp_path):
    platform.program("game", privacy={"redact": []})

    def action(tick):
        return make.action_at(tick) | {"discrete_command": "invite ShadowFox"}

    session = make.game_session(
        tmp_path / "s", 6, action=action, events="events.jsonl", contributor="Kim Larsen", task="Find ShadowFox"
    )
    make.write_rows(session / "events.jsonl", [{"tick": tick, "event": "chat"} | row for tick, row in CHAT.items()])
    egodata("ingest", session, "--allow", "all")

    egodata("release", "build", "game", "1", "--format", "parquet")

    (path,) = (platform.home / "lake/export").glob("game/1/*/tables/train/events/*")
    first, second, third = map(json.loads, pl.read_parquet(path)["row"])
    assert re.fullmatch(f"I am {first['player']}, write to {PSEUDONYM} or call {PSEUDONYM}", first["text"])
    assert re.fullmatch(f"thanks {second['player']}, and hi {PSEUDONYM}", second["to"]["party"][0])
    assert third == {"tick": 103, "event": "chat"} | CHAT[103]
    assert leaks(path.parents[3], r"shadowfox|fox\.den|7946 0958|larsen") == []


def test_labels_and_a_tables_columns_name_nobody(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"tables": ["notes"]})
    notes = {"path": "notes.parquet", "clock": "head", "kind": "force", "time": {"column": "t", "unit": "ms"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "notes": notes}})
    columns = {"t": range(0, 1000, 10), "fz": 1.5, "operator": "Ines Okafor", "note": "Okafor helps Mara Lopez"}
    pl.DataFrame(columns).write_parquet(folder / "notes.parquet")
    platform.ingest(
        folder, id="k1", contributor="Mara Lopez", environment="kitchen", task="Help Lopez", objects="Ines's cup"
    )
    row = {"start_s": 0, "end_s": 0.5, "kind": "narration", "annotator": "Yusuf Demir", "note": "ask 555-010-0199"}
    platform.label("k1", [row | {"text": "Mara passes ines the kitchen towel, says Yusuf (y@example.org)"}])

    release = platform.folder(platform.build(formats=["lerobot", "parquet"]))

    (text,) = pl.read_parquet(release / "labels/train/subtask.parquet")["text"]
    assert re.fullmatch(rf"{PSEUDONYM} passes {PSEUDONYM} the kitchen towel, says {PSEUDONYM} \({PSEUDONYM}\)", text)
    assert leaks(release, r"\b(mara|lopez|ines|okafor|yusuf)\b|@example|010-0199") == []


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "c-014",
            "C014, c_014 and c 014; not c-0145, abc-014 or 9fc014e2",
            "*, * and *; not c-0145, abc-014 or 9fc014e2",
        ),
        ("Anna", "anna's off to Savannah, with Anna99", "*'s off to Savannah, with *99"),
        ("Ian", "am I an ally, Ian?", "am I an ally, *?"),
        ("José Núñez", "jose nunez, or JoseNunez, or Núñez", "*, or *, or *"),
        ("李明", "我是李明啊", "我是*啊"),
        ("Will", "I will follow Will", "I will follow *"),
        ("zed_77", "xZed_77Xx has 77 kills", "x*Xx has 77 kills"),
        ("a1", "lift a 1 kg box with A1", "lift a 1 kg box with *"),
        ("1234", "1234 ran 1234.5 m in 12345 s", "* ran 1234.5 m in 12345 s"),
        ("2", "take 2 cups", "take 2 cups"),
        ("unknown", "an unknown object", "an unknown object"),
    ],
)
def test_a_name_is_replaced_in_any_spelling_and_never_inside_another_word(name, text, expected):
    assert re.sub(PSEUDONYM, "*", Pseudonyms(b"key").scrub_text(text, {"contributor": name})) == expected


@pytest.mark.parametrize(
    "contact",
    [
        *("a.b+c@mail.example.co.uk", "jörg@example.de", "kim [at] example [dot] org", "kim at example dot com"),
        *("+1 (415) 555-0132", "+4915112345678", "415-555-0132", "(415) 555-0132", "415.555.0132", "415 555 0132"),
        *("1-800-555-0199", "020 7946 0958", "06 12 34 56 78", "07700900123", "555-0199", "221 Baker Street"),
    ],
)
def test_a_contact_is_replaced_though_nobody_listed_it(contact):
    assert re.fullmatch(f"it is {PSEUDONYM}.", Pseudonyms(b"key").scrub_text(f"it is {contact}.", {}))


def test_bare_digits_are_a_phone_number_only_after_a_word_that_says_so():
    replaced = Pseudonyms(b"key").scrub_text("seed 4155550132, call me on 4155550132", {})
    assert re.fullmatch(f"seed 4155550132, call me on {PSEUDONYM}", replaced)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-01T12:30:45.123+01:00", "01-03-2024 12:30", "01.03.2024 12 cups", "1709296245", "1709296245123"),
        *("v10.0.19045.3803", "ego@1.0.0", "1.2.3+20240301", "icon@2x.png", "192.168.100.1001", "frames 100-2000"),
        *("0.1234567890", "+12.34567890", "+10 000 000 gold", "at 100 200 3000", "0 0 0 1 0 0 0 1 0 0", "0000012345"),
        *("123e4567-0123-4567-8901-026614174000", "call at 2024-03-01", "contact at 1709296245.5", "frame_0123456789"),
    ],
)
def test_numbers_times_and_versions_stay(text):
    assert Pseudonyms(b"key").scrub_text(text, {}) == text


def test_a_players_name_is_not_taken_out_of_the_games_own_terms():
    row = {"player": "Vulcan", "weapon": "vulcan", "class": "VulcanLauncher", "chat": "vulcan", "ammo": 100_000}
    replaced = json.loads(Pseudonyms(b"key").scrub_json(json.dumps(row), {}, ["Vulcan"]))
    assert re.fullmatch(PSEUDONYM, replaced["player"])
    assert replaced == row | dict.fromkeys(("player", "chat"), replaced["player"])


def test_in_chat_a_name_that_is_also_a_word_goes_in_any_case_and_a_weapon_stays():
    row = {
        "player": "Rocket",
        "from": "Kim Larsen",
        "text": "rocket here, kim is at 12 baker street",
        "weapon": "rocket",
    }
    replaced = NameReplacer(Pseudonyms(b"key"), {}, list(find_people(row))).value(row)
    assert not re.search("(?i)rocket|kim|baker", replaced["text"] + replaced["from"] + replaced["player"])
    assert replaced["weapon"] == "rocket"
    assert not list(find_people({"event": "door", "from": "Boiler room"}))
