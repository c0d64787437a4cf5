"""Every view, in Chromium. With SCREENSHOTS set to a folder, it leaves pictures there."""

import os
import shutil
import zipfile
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import HATE, KIND, PATIENCE_S, json_lines, tidegate
from tests.stream.traffic import post
from tests.web.served import TOKEN, serving

TRICKY = f"🌊👍🏽 שלום <img src=x> {HATE} {HATE}"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, chromium_sandbox=os.geteuid() != 0)


@contextmanager
def _opened(browser, server, view, **device):
    """Fails on a script's error, a dialog, or a request to anywhere else."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1000, "height": 720}} | device) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("request", lambda request: server.address in request.url or faults.append(request.url))
        page.goto(f"{server.address}/#{view}")
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert faults == []


def _picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def _words(moderator, text):
    (verdict,) = moderator.moderate([text])
    words = [text[start:end] for start, end in verdict.spans]
    assert "vermin" in "".join(words)
    return words


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desk", "phone"])
def test_try_and_models(browser, server, moderator, device):
    with _opened(browser, server, "try", **device) as page:
        expect(page.locator("#text")).to_be_focused()
        page.keyboard.type(KIND)
        expect(page.locator("#verdicts .post")).to_have_text([KIND, KIND])
        expect(page.locator("#verdicts .chip")).to_have_text(["normal", "normal"])
        page.fill("#text", TRICKY)
        shipped, lenient = (page.locator("#verdicts .card").nth(at) for at in range(2))
        expect(shipped.locator(".post")).to_have_text(TRICKY)
        assert shipped.locator("mark").all_text_contents() == _words(moderator, TRICKY)
        assert [card.locator(".alert").count() for card in (shipped, lenient)] == [1, 0]
        assert page.locator("main img").count() == 0
        _picture(page, f"try-{bool(device)}")
        page.fill("#text", "هذا يوم جميل للمشي على ضفة النهر مع الأصدقاء")
        expect(shipped).to_contain_text("cannot read this language")

        page.get_by_role("link", name="Live").press("Enter")
        expect(page.locator("#trouble")).to_contain_text("--brokers")
        page.get_by_role("link", name="Models").click()
        page.get_by_text("Data and licences").first.click()
        expect(page.locator("#view-models")).to_contain_text("HateXplain macro-F1")
        _picture(page, f"models-{bool(device)}")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").first.click()
        assert "manifest.json" in zipfile.ZipFile(download.value.path()).namelist()


def test_live_reviews_follow_edits_reach_every_console_and_export(browser, apache, moderator, tmp_path):
    women = "Women are too stupid to vote and should be kept at home."
    texts = {"tricky": TRICKY, "edited": f"{HATE} Truly.", "deleted": f"{HATE} Secret.", "women": women}
    apache.send([post(name, text, author_id="<b>7") for name, text in texts.items()] + [post("kind", KIND)])
    apache.start()
    with serving(*apache.flags, TIDEGATE_TOKEN=TOKEN) as server, _opened(browser, server, "live") as page:
        page.fill("#token", "not the token")
        page.keyboard.press("Enter")
        expect(page.locator("#trouble")).to_have_text("That is not the token.")
        page.fill("#token", TOKEN)
        page.keyboard.press("Enter")
        rows = page.locator("#cases li")
        row = {name: rows.filter(has=page.locator(".about", has_text=f"{name} ·")) for name in texts}
        expect(rows).to_have_count(4)
        scores = [float(text.split()[1]) for text in page.locator("#cases .chip.hate").all_text_contents()]
        assert len(scores) == 4 and scores == sorted(scores, reverse=True)

        page.keyboard.press("j")
        expect(rows.first).to_be_focused()
        row["tricky"].focus()
        expect(row["tricky"].locator(".post")).to_have_css("filter", "blur(6px)")
        page.keyboard.press("s")
        expect(row["tricky"].locator(".post")).to_have_css("filter", "none")
        assert row["tricky"].locator("mark").all_text_contents() == _words(moderator, TRICKY)
        assert page.locator("main img, main b").count() == 0

        apache.send([post("edited", KIND, revision=2), post("deleted", deleted=True)])
        expect(row["edited"]).to_contain_text("edited since, and now normal")
        expect(row["deleted"].locator(".state")).to_have_text("deleted")
        assert "Secret" not in page.content()
        expect(row["tricky"]).to_be_focused()
        _picture(page, "live")

        for name, key in {"tricky": "c", "edited": "o", "deleted": "d", "women": "n"}.items():
            row[name].press(key)
            expect(row[name]).to_have_count(0)
        page.keyboard.press("u")
        expect(page.locator("#tally")).to_have_text("1 waiting · precision 50% of 2 reviewed")

        apache.send(post(f"raid{number}", HATE) for number in range(150))
        expect(page.locator(".incident.open")).to_contain_text("Raid toward origin")
        page.select_option("#target", "gender")
        expect(rows).to_have_count(1)
        expect(page.locator(".incident")).to_have_count(0)

        with serving(*apache.flags) as other, _opened(browser, other, "live", **PHONE) as phone:
            expect(phone.locator("#tally")).to_have_text("151 waiting · precision 50% of 2 reviewed")
            _picture(phone, "live-phone")
            phone.select_option("#target", "gender")
            expect(phone.locator("#cases li")).to_have_count(1)
            phone.get_by_role("button", name="Confirm").tap()
            expect(page.locator("#calm")).to_be_visible()

    assert tidegate("reviews", "export", *apache.flags, "--output", file := tmp_path / "reviews.jsonl").returncode == 0
    labels = {"tricky": "hate", "edited": "offensive", "women": "hate"}
    assert json_lines(file.read_text()) == [{"id": name, "text": texts[name], "label": labels[name]} for name in labels]
    assert "too small" in tidegate("calibrate", file, "--precision", 0.5).stderr
