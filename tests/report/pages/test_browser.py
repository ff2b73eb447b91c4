"""The HTML pages in a real browser, opened as files: on drawn evidence, and on the corpus's own."""

import re
import shutil
from dataclasses import replace
from html import unescape
from itertools import compress

import pytest

from leakbisect._commands.audit import audit
from leakbisect._model.evidence import Results
from leakbisect._model.findings import Bisection, Runs
from leakbisect._report.pages.publish import render
from support import evidence
from support.rendered import csv_rows
from support.user import ROOT

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
if not CHROMIUM:
    pytest.skip("Chromium is not on PATH", allow_module_level=True)
playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("browser")]
expect = playwright.expect
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    shutil.copytree(ROOT / "results/evidence", folder / "evidence")
    shutil.copy(ROOT / "results/.leakbisect", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEAKBISECT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        assert render(Results(folder)) == []
    return folder


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags, timeout=600_000)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """With the lists of its console messages and its requests. One serves all tests, since each costs a process."""
    page, complaints, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("requestfailed", lambda request: complaints.append(request.url))
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    return page, complaints, requests


@pytest.fixture
def page(tab):
    page, complaints, requests = tab
    complaints.clear()
    requests.clear()
    page.set_viewport_size({"width": 1280, "height": 700})
    page.emulate_media(color_scheme="light")
    yield page
    assert complaints == []
    assert [address for address in requests if not address.startswith("file:")] == []


def visit(page, folder, path="index.html"):
    page.goto((folder / path).as_uri())


def cases(page):
    return page.locator(".package tbody tr:visible td:first-child a").all_inner_texts()


def look_up(page, *questions):
    """Each answer as a reader sees it, line by line."""
    ask = """questions => questions.map(question => {
        const form = document.querySelector(".lookup");
        form.elements.packages.value = question;
        form.dispatchEvent(new Event("input"));
        return form.querySelector("[role=status]").innerText.split(/\\n+/);
    })"""
    return page.evaluate(ask, questions)


def assert_openings(page, wanted):
    said = look_up(page, *wanted)
    assert {question: lines[0][: len(wanted[question])] for question, lines in zip(wanted, said, strict=True)} == wanted


def test_the_keyboard_looks_up_opens_a_case_returns_and_filters(page, rendered):
    visit(page, rendered)
    page.get_by_label("Type a package").focus()
    page.keyboard.type("TINY 1.3")
    status = page.locator(".lookup").get_by_role("status")
    expect(status).to_contain_text("Affected: tiny 1.3 has 1 known leak.")
    page.keyboard.press("Tab")
    expect(status.get_by_role("link", name="patchy")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("patchy")
    output = page.get_by_text("ImportError: no frobnicator")
    expect(output).to_be_hidden()
    page.get_by_text("Output of the probes that failed").press("Enter")
    expect(output).to_be_visible()
    page.go_back()
    expect(status).to_contain_text("Affected: tiny 1.3")

    page.get_by_label("Words").fill("TINY 1.2")
    assert cases(page) == ["also-leaks", "patchy"]
    expect(page.locator(".count")).to_have_text("2 of 3 cases")
    expect(page.get_by_role("img", name="Releases of tiny. patchy: 1.2")).to_be_visible()
    page.get_by_label("Words").fill("")
    page.get_by_label("Verdict").press("n")
    assert cases(page) == ["buffer"]


def test_only_a_measured_release_is_called_not_affected(page, histories):
    visit(page, histories)
    wanted = {
        "My_Pkg 1.0.0": "Not affected",
        "my.pkg v2.0": "Not affected",
        "MY-PKG[fast] == 1.10": "Affected",
        "my-pkg==1.3": "Affected",
        "my-pkg 1.1": "May be affected",
        "my-pkg 1.10.post1": "No known leak: my-pkg 1.10.post1 is outside every known window. It was measured in 1 of",
        "my-pkg 0.9": "No known leak: my-pkg 0.9 is outside every known window. It was not measured.",
        "my-pkg 3": "May be affected",
        "my-pkg 1.x": "Which version: “1.x” is not a version",
        "my-pkg==": "Which version: my-pkg has 2 cases",
        "my-pkg>=1.0": "May be affected: my-pkg>=1.0 is a range",
        "my-pkg>=1.2,<=1.10": "Affected: my-pkg>=1.2,<=1.10 allows only",
        "my-pkg~=2.0.0": "No known leak",
        'my-pkg = "^2.0"': "May be affected",
        "my-pkg>=2,!=2.1,<2.1": "No known leak",
        "old 0.1": "No known leak: old 0.1 is outside every known window, though a leak may be older",
        "alike 1.1": "Leaks",
        "built 1.1": "Affected",
        "python 3.12.4": "Affected",
        "python=3.12": "Affected",
        "python 3": "May be affected",
        "constructor 1": "Nothing is known of constructor",
        "???": "No package could be read",
    }
    assert_openings(page, wanted)


def test_a_leak_with_no_fix_and_no_report_reads_well(page, tmp_path):
    results = Results(tmp_path)
    results.save(evidence.drawn_history("fresh", "young", "1.0:flat 1.1:leak 1.2:leak", title="It grows", report=""))
    render(results)
    visit(page, tmp_path)
    newest, later = look_up(page, "young 1.2", "young 1.3")
    assert "Not fixed in any release measured, up to 1.2." in newest[2]
    assert later[0].startswith("May be affected")
    assert newest[1] == later[1] == "What to do: If you use it as below: Go back to young 1.0. Pin: young<1.1"
    expect(page.get_by_role("img", name="1.1\N{EN DASH}1.2, not fixed")).to_be_visible()
    visit(page, tmp_path, "cases/fresh.html")
    assert not re.search("None|Report:|Fix:", page.locator("main").inner_text())
    expect(page.get_by_role("heading", name="Memory leak with young 1.1 and later")).to_be_visible()


def test_a_release_that_was_measured_without_a_verdict_is_not_called_unmeasured(page, tmp_path):
    whole = evidence.drawn_history("slow", "young", "1.0:flat 1.1:flat", title="It grows")
    rows = (whole.releases[0], replace(whole.releases[1], probe=evidence.STILL_FILLING))
    results = Results(tmp_path)
    results.save(replace(whole, releases=rows))
    render(results)
    visit(page, tmp_path)
    assert "Measured: inconclusive" in look_up(page, "young 1.1")[0][2]


def test_the_look_up_agrees_with_audit(page, histories, tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKBISECT_CORPUS", str(tmp_path))
    visit(page, histories)
    suffixes = [
        "",
        ".0",
        ".1",
        "a1",
        "-beta.2",
        "rc1",
        "c2",
        ".dev3",
        "rc1.dev1",
        ".post1",
        "-2",
        ".post1.dev0",
        "+cpu",
    ]
    versions = [release + suffix for release in ("1.0", "1.1", "1.2", "1.10", "2.0", "2.1") for suffix in suffixes]
    questions = [("my-pkg", version) for version in [*versions, "1!1.2", "01.2", "1"]]
    questions += [(name, version) for name in ("old", "alike", "shaky", "built") for version in versions[:40:3]]
    files = [tmp_path / f"{number}.txt" for number in range(len(questions))]
    for path, (name, version) in zip(files, questions, strict=True):
        path.write_text(f"{name}=={version}")

    def verdict(result):
        is_unblamed = any("no release was found to be the cause" in note for note in result.audit.notes)
        signs = [result.audit.hits, result.audit.doubts, is_unblamed, result.unmeasured, True]
        return next(compress(["affected", "maybe", "leaked", "unmeasured", "clear"], signs))

    def level(opening):
        labels = {"Affected": "affected", "May be affected": "maybe", "Leaks": "leaked", "Not affected": "clear"}
        return "unmeasured" if re.search("was not measured|No known", opening) else labels[opening.partition(":")[0]]

    audited = dict(zip(questions, map(verdict, audit(files, histories).results), strict=True))
    assert len(set(audited.values())) == 5
    said = look_up(page, *map("==".join, questions))
    assert dict(zip(questions, (level(lines[0]) for lines in said), strict=True)) == audited


def test_page_and_pictures_follow_the_colour_scheme_together(page, rendered):
    visit(page, rendered)
    colours = (
        "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector('.paper')).fill]"
    )
    light = set(page.evaluate(colours))
    page.emulate_media(color_scheme="dark")
    dark = set(page.evaluate(colours))
    assert len(light) == len(dark) == 1
    assert light != dark


def test_a_case_opens_without_scripts(browser, rendered):
    page = browser.new_page(java_script_enabled=False)
    visit(page, rendered)
    page.locator(".package").get_by_role("link", name="buffer").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("buffer")
    page.close()


def test_hostile_text_stays_text(page, hostile):
    markup = '<img src=x onerror="document.title=1">'
    visit(page, hostile)
    for question in ("tiny==1.2", "tiny", f"tiny=={markup}", f"tiny==1.2\nother<{markup}"):
        assert markup in "".join(*look_up(page, question))
        assert page.locator("img, a[href^=javascript]").count() == 0
    page.locator("tbody a").click()
    expect(page.locator("h1")).to_contain_text(f"{markup}</pre></svg>")
    assert markup in page.title()
    assert page.locator("script, [onerror], a[href^=javascript]").count() == 0


# The corpus


def test_the_look_up_counts_every_measurement_and_says_what_to_do(page, corpus):
    visit(page, corpus)
    wanted = {
        "tensorflow-cpu 2.13.1": r"Leaks: .*\nWhat to do: Pass .*\n.*Measured: leak, \d+ B/step",
        "tensorflow 2.13.1": r"Leaks: tensorflow-cpu 2.13.1 ",
        "ray 1.0.1": r"Depends: .*\nWhat to do: .*\n.*Measured: leak, .* in “tf2”; bounded",
        "pyside6 6.8.2": r"Depends: .*\n.*\n.*leak, .* in conda's 6.8.2=",
        "orjson 3.12.0": r"Higher peak: .*\nWhat to do: Keep a copy .*\n.*Measured: a peak of 2\d\d MiB",
        "pymunk 7.4.0": r"Affected: .* has 2 known leaks.\nWhat to do: If you use it as below: Go back to pymunk 6",
        "Pillow 10.0.0": r"Affected: .*\n.*\npillow-webp: .* 9\d[.\d]* B/step .* left after a partial fix in 5.1.0",
        "multidict 6.3.1": r"Affected: .*\nWhat to do: Upgrade multidict to (?!6.4.0).*\n.*6.4.0, which was yanked",
        "numpy 1.26.4": r"Affected: .* has 1 known leak.\nWhat to do: Upgrade numpy to .*\nnumpy-copyto-overlap",
        "scipy 1.9.0": r"No known leak: .* outside every known window.*\n.*leakbisect your_script.py.*\n[^\n]*\Z",
        "dask 2020.1": r"Not known: dask 2020.1 was not measured.*\nWhat to do: If .*\n.*No leak: ",
        "flask": r"Nothing is known of flask.*\nWhat to do: .*leakbisect your_script.py.*\Z",
    }
    said = dict(zip(wanted, map("\n".join, look_up(page, *wanted)), strict=True))
    assert {question: text for question, text in said.items() if not re.match(wanted[question], text)} == {}
    assert "leaks its pixels" not in said["Pillow 10.0.0"]


def test_the_look_up_finds_fault_with_every_window_and_with_no_release_that_the_page_advises(page, corpus):
    visit(page, corpus)
    rows = [row for row in csv_rows(corpus) if row["basis"] == "bisected, confirmed" and "=" not in row["first_bad"]]
    said = look_up(page, *(f"{row['package']}=={row[end]}" for row in rows for end in ("first_bad", "last_bad")))
    assert [lines[0] for lines in said if not lines[0].startswith(("Affected", "Higher peak"))] == []
    advice = [*page.locator("td:last-child").all_inner_texts(), *(lines[1] for lines in said)]
    moves = re.findall(r"Upgrade (\S+) to (\d[\w.]*\w)|Go back to (\S+) (\d[\w.]*\w)", " ".join(advice))
    targets = sorted({"==".join(filter(None, move)) for move in moves})
    assert len(targets) > 70
    fit = ("Not affected", "No known leak", "May be affected: python 3")  # the last for a minor version, as a range
    assert [lines[0] for lines in look_up(page, *targets) if not lines[0].startswith(fit)] == []


def test_a_line_is_read_as_people_copy_it(page, corpus):
    visit(page, corpus)
    lines = [
        "numpy==2.3.1 \\",
        "numpy==2.3.1 \\\r\n    --hash=sha256:0a1b \\\r\n    --hash=sha256:2c3d\r\n    # via pandas",
        "numpy==2.3.1 --hash=sha256:0a1b",
        "numpy==2.3.1 ; python_version >= '3.11'  # via scipy==1.7.0",
        '    "numpy==2.3.1",',
        "  \"numpy[extra] == 2.3.1; sys_platform == 'linux'\",",
        'dependencies = ["numpy (==2.3.1)"]',
        "install_requires=['numpy==2.3.1'],",
        'numpy = "2.3.1"',
        'numpy = { version = "==2.3.1", optional = true }',
        '{ name = "numpy", specifier = "==2.3.1" },',
        '[[package]]\nname = "numpy"\nversion = "2.3.1"\nsource = { registry = "https://example.org/simple" }',
        'name = "numpy" version = "2.3.1"',
        '"numpy": {\n  "hashes": ["sha256:0a1b"],\n  "version": "==2.3.1"\n},',
        '[{"name": "numpy", "version": "2.3.1"}]',
        "Name: numpy\nVersion: 2.3.1\nSummary: Arrays\nRequires:",
        "  - numpy=2.3.1",
        "- conda-forge::numpy=2.3.1=py311h2e04523_0",
        "numpy                     2.3.1           py311h2e04523_0    conda-forge",
        "numpy-base 2.3.1 py311_0",
        "Package    Version\n---------- -------\nnumpy      2.3.1",
        "numpy @ https://example.org/numpy-2.3.1-cp311-cp311-manylinux_2_28_x86_64.whl#sha256=0a1b",
        "├── numpy v2.3.1",
        "  - numpy [required: >=1.22, installed: 2.3.1]",
        " + numpy==2.3.1",
        "pip install -U 'numpy==2.3.1'",
        "conda install -c conda-forge numpy=2.3.1",
        "Successfully installed numpy-2.3.1",
        "numpy version 2.3.1",
    ]
    assert_openings(page, dict.fromkeys(lines, "Affected: numpy 2.3.1 "))
    imports = {"sklearn": "scikit-learn", "from sklearn.svm import SVR": "scikit-learn", "PIL.Image": "pillow"}
    imports |= {"rllib": "ray", "import ray.rllib": "ray", "faiss": "faiss-cpu", "rapidjson": "python-rapidjson"}
    wanted = {typed: f"Which version: {package} " for typed, package in imports.items()}
    assert_openings(page, wanted | {"arrow 1.0": "Nothing is known of arrow"})


def test_a_whole_file_is_read(page, corpus):
    visit(page, corpus)
    files = sorted(path for path in (ROOT / "tests/fixtures/environments").iterdir() if path.suffix != ".md")
    for path, lines in zip(files, look_up(page, *(path.read_text("utf-8") for path in files)), strict=True):
        text = path.read_text("utf-8")
        leaking = [f"{name} {v}" for name, v in (("multidict", "6.3.0"), ("sh", "1.12.1")) if v in text]
        assert [pin for pin in leaking if f"Affected: {pin} has 1 known leak." not in lines] == [], path.name
        assert not lines[0].startswith(("Nothing is known", "No package")), path.name
    project = """[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\nversion = "1.0"\nreadme = "R.md"
        classifiers = [\n"Typed",\n]\ndependencies = [\n"numpy==2.3.1",\n"left-pad>=1",\n]
        [dependency-groups]\ndev = ["scipy==1.7.0"]\n[tool.ruff]\nline-length = 120"""
    conda = "name: app\nchannels:\n- conda-forge\ndependencies:\n- numpy=2.3.1\n- left-pad\n- pip:\n  - scipy==1.7.0\n"
    freeze = "-e git+https://example.org/app#egg=app\nleft-pad @ file:///tmp/work\nnumpy==2.3.1\nscipy==1.7.0\n"
    typed = "numpy 2.3.1, left-pad==1 scipy==1.7.0"
    wanted = dict.fromkeys([project, conda, freeze, typed], "Affected: 2 of 3 packages have a known leak.")
    assert_openings(page, wanted)


def test_the_filters_are_exact(page, corpus):
    visit(page, corpus)
    results = Results(corpus)
    topics = {
        each.about.name: each.about.topic for each in results.read(corpus.glob("evidence/*/runs.json"))[0].values()
    }
    outcomes = page.locator(".package tbody tr:visible .outcome")
    for verdict in ("leak", "no leak", "higher peak"):
        page.get_by_label("Verdict").select_option(label=verdict)
        assert set(outcomes.all_inner_texts()) == {f"{verdict.capitalize()}:"}
    page.get_by_label("Verdict").select_option(label="any")
    page.get_by_label("Topic").select_option(label="RL")
    assert set(cases(page)) & topics.keys() == {name for name, topic in topics.items() if topic == "rl"}


def test_the_page_of_each_case_is_whole_and_every_link_leads_to_a_page(corpus):
    pages = {path: path.read_text("utf-8") for path in corpus.rglob("*.html")}
    for path, text in pages.items():
        for target, anchor in re.findall(r'(?:href|src)="(?!https?:)([^"#]*)#?([^"]*)"', text):
            found = (path.parent / target).resolve() if target else path
            assert found.is_file(), (path.name, target)
            assert found.suffix != ".md"
            assert not anchor or f'id="{anchor}"' in pages[found], (path.name, anchor)
    results = Results(corpus)
    for finding in results.read(results.files())[0].values():
        name, wanted = finding.about.name, []
        if isinstance(finding, Bisection):
            wanted += [f"<tr><td>{version}" for version in finding.by_version if "=" not in version]
            wanted += ["The report to file upstream</h2>"]
        if isinstance(finding, Runs):
            package = finding.about.library or finding.about.package
            wanted += [
                f"{package} {r.packages[package].partition('=')[0]}" for r in finding.runs if package in r.packages
            ]
        wanted += [f"../{plot.relative_to(corpus)}" for plot in (corpus / "plots" / name).iterdir()]
        wanted += [next((corpus / "reports" / name).glob("*.py")).read_text("utf-8").rpartition("\n\n")[0]]
        text = unescape(pages[corpus / f"cases/{name}.html"])
        assert [part for part in wanted if part not in text] == [], name


def test_the_figures_in_an_answer_are_those_of_the_table_under_it(page, corpus):
    visit(page, corpus, "cases/texture-alloc.html")
    told = re.findall(r"(\S+ \S+/step) in (?:the environment )?([\w-]+)", page.locator("p .aside").first.inner_text())
    rows = [row.split("\t") for row in page.locator("table").first.locator("tr:has(.leak)").all_inner_texts()]
    assert told == [(row[3], row[0]) for row in rows]
    assert len(told) == 2


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_overflows_the_screen_and_pictures_stay_legible(page, corpus, width):
    page.set_viewport_size({"width": width, "height": 700})
    shrinkage = """pictures => pictures.map(picture =>
        picture.getBoundingClientRect().width / (picture.naturalWidth ?? picture.viewBox.baseVal.width))"""
    for path in ("index.html", "cases/sac-buffer.html", "cases/pipe-pickle.html", "cases/pyside6-byte-array.html"):
        visit(page, corpus, path)
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert 0.7 < min(page.locator("svg, img").evaluate_all(shrinkage)) < 2
        assert page.evaluate("getComputedStyle(document.body).marginLeft") == "0px"  # the style was found


def test_no_label_overflows_its_picture(page, rendered):
    clipped = """labels => labels.filter(label => {
        const inner = label.getBoundingClientRect(), outer = label.ownerSVGElement.getBoundingClientRect();
        return inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom;
    }).map(label => label.textContent)"""
    for path in ("index.html", "plots/buffer/runs.svg", "plots/patchy/tiny-memory-rates.svg"):
        visit(page, rendered, path)
        assert page.locator("text").evaluate_all(clipped) == []
