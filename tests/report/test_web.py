"""index.html in a real browser, opened as a lone file."""

import shutil

import pytest

from leakbisect._report.render import render
from support import evidence

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
if not CHROMIUM:
    pytest.skip("Chromium is not on PATH", allow_module_level=True)
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.xdist_group("browser")
expect = playwright.expect
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    found = {}
    for name, fill in {"usual": evidence.fill, "hostile": evidence.fill_with_hostile_text}.items():
        results = fill(tmp_path_factory.mktemp(name))
        render(results)
        found[name] = (results.folder / "index.html").rename(tmp_path_factory.mktemp("alone") / "page.html").as_uri()
    return found


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, addresses):
    page = browser.new_page(offline=True)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    page.goto(addresses["usual"])
    yield page
    page.close()
    assert complaints == []
    assert set(requests) <= set(addresses.values())


def cases(page):
    return page.locator(".overview tbody tr:visible td:first-child a").all_inner_texts()


def test_the_keyboard_filters_sorts_opens_a_case_and_returns(page):
    page.keyboard.press("Tab")
    page.keyboard.type("TINY 1.2")
    assert cases(page) == ["patchy", "also-leaks"]
    expect(page.get_by_role("status")).to_have_text("2 of 5 rows")

    rate = page.get_by_role("button", name="rate")
    rate.press("Enter")
    assert cases(page) == ["also-leaks", "patchy"]  # 900 B before 2 KiB
    rate.press("Space")
    assert cases(page) == ["patchy", "also-leaks"]

    link = page.locator(".overview table").get_by_role("link", name="patchy")
    link.press("Enter")
    expect(page.get_by_role("heading", name="patchy", exact=True)).to_be_focused()
    expect(page.locator(".overview")).to_be_hidden()
    expect(page.locator("#patchy svg:visible")).to_have_count(2)
    output = page.get_by_text("ImportError: no frobnicator")
    expect(output).to_be_hidden()
    page.get_by_text("Output of the probes that failed").press("Enter")
    expect(output).to_be_visible()

    page.go_back()
    expect(link).to_be_focused()
    expect(page.locator("#patchy")).to_be_hidden()


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_overflows_the_screen_or_its_picture(page, addresses, width):
    page.set_viewport_size({"width": width, "height": 700})
    clipped = """labels => labels.filter(label => {
        const inner = label.getBoundingClientRect(), outer = label.ownerSVGElement.getBoundingClientRect();
        return inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom;
    }).map(label => label.textContent)"""
    for view in ("", "#patchy", "#buffer"):
        page.goto(addresses["usual"] + view)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("svg:visible text").evaluate_all(clipped) == []
    picture = page.locator("svg:visible")
    assert picture.bounding_box()["width"] > 0.9 * int(picture.get_attribute("width"))


def test_page_and_pictures_follow_the_colour_scheme_together(page):
    colours = (
        "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector('.paper')).fill]"
    )
    light = set(page.evaluate(colours))
    page.emulate_media(color_scheme="dark")
    dark = set(page.evaluate(colours))
    assert len(light) == len(dark) == 1
    assert light != dark


def test_a_case_opens_without_scripts(browser, addresses):
    page = browser.new_page(java_script_enabled=False)
    page.goto(addresses["usual"] + "#buffer")
    expect(page.locator("#buffer")).to_be_visible()
    expect(page.locator(".overview")).to_be_hidden()
    page.close()


def test_hostile_text_stays_text(page, addresses):
    page.goto(addresses["hostile"])
    page.locator(".overview tbody a").click()
    expect(page.locator(".case h2")).to_contain_text('<img src=x onerror="document.title=1"></pre></svg>')
    assert page.locator("img, a[href^=javascript]").count() == 0
