"""A day in the real Dagster UI, in Chromium."""

import signal
import socket
import sys
from contextlib import suppress

from egodata_assets.release import versions
from egodata_assets_tests.servers import free_ports, running, wait_for


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


def test_data_ops_find_why_a_capture_is_held_and_a_manager_approves_a_release(
    played, proven, egodata, lake, request, tmp_path, monkeypatch
):
    port, pages_port = free_ports(2)
    monkeypatch.setenv("EGODATA_PAGES_URL", f"http://127.0.0.1:{pages_port}")
    egodata("ingest", played("a"), played("b", gap=range(20, 25)), "--allow", "all")
    proven("1.0.0", "game")
    name, asked = versions.ReleaseName("game", "1.0.0"), []
    command = [sys.executable, "-m", "egodata_assets.cli.main", "ui", "--port", str(port)]
    page = request.getfixturevalue("page")  # only now: its event loop would be in the way of Dagster's
    page.on("request", lambda each: asked.append(each.url))

    with running(command, tmp_path / "ui.log", stop=signal.SIGINT):
        wait_for(lambda: answers(port), 180, "the UI")
        page.goto(f"http://127.0.0.1:{port}/assets/catalog")
        held = page.locator("tr tr", has_text="repeat").filter(has_text="ticks").inner_text()
        assert held.split()[:2] == ["b", "repeat"]
        assert "no action on 5 ticks: 3121 to 3125" in held

        page.goto(page.locator("a[href$=held]").first.get_attribute("href"))
        page.get_by_role("link", name="b", exact=True).click()
        assert page.locator("#sheet img").evaluate("picture => picture.decode().then(() => picture.naturalWidth)") > 100
        assert page.get_by_alt_text("Signals over time").count()

        page.goto(f"http://127.0.0.1:{port}/locations/egodata_assets.definitions/jobs/approve_release/playground")
        page.locator(".CodeMirror", has_text="by:").first.wait_for()
        for key, value in (("by", "Robin"), ("program", "game"), ("version", "1.0.0")):
            page.locator(".CodeMirror-line", has_text=f"{key}: ''").click()
            for each in ("End", "ArrowLeft"):
                page.keyboard.press(each)
            page.keyboard.insert_text(value)
        page.get_by_text("No errors").wait_for()
        page.get_by_role("button", name="Launch Run").click()
        page.get_by_text("game@1.0.0 is approved.").wait_for(timeout=240_000)

    assert versions.load(lake, name).approval.by == "Robin"
    assert [url for url in asked if not url.startswith(("http://127.0.0.1:", "data:", "blob:"))] == []
    wait_for(lambda: not answers(pages_port), 30, "the pages to stop with the UI")
