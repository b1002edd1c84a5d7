"""The reports in Chromium."""

import pytest

from pytest_queuelag import Recording, checks
from pytest_queuelag.analysis.audit.result import Audit, ScenarioResult
from pytest_queuelag.analysis.baseline.comparison import Change, Comparison
from pytest_queuelag.analysis.capacity.scaling import Scaling
from pytest_queuelag.analysis.diagnosis.finding import Finding
from pytest_queuelag.recording.entries import Alarm, FaultSpan, Health, Origin, Sample, Setup
from pytest_queuelag.reporting.output import RunOutput
from pytest_queuelag.reporting.overview import Result, write_overview
from pytest_queuelag.reporting.report import PytestOutcome, Report, Run
from tests.support.browser import browser_page
from tests.support.histories import BURST, changed, fluid, plus
from tests.support.outputs import HOSTILE, hostile, record, search
from tests.support.paths import RECORDINGS


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.fixture
def show(page, tmp_path):
    """Opens a report or a file. It may make no request, open no dialog and log no error."""
    opened, happened = [], []
    listeners = {
        "request": lambda request: happened.append(request.url),
        "console": lambda message: happened.append(message.text),
        "pageerror": lambda error: happened.append(str(error)),
        "dialog": lambda dialog: happened.append(dialog.message) or dialog.dismiss(),
    }

    def show(path, width=1100, scheme="light"):
        if isinstance(report := path, Report):
            (path := tmp_path / f"{len(opened)}.html").write_text(report.html())
        opened.append(path.as_uri())
        page.set_viewport_size({"width": width, "height": 1600})
        page.emulate_media(color_scheme=scheme)
        page.goto(path.as_uri())

    for event, listener in listeners.items():
        page.on(event, listener)
    yield show
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert happened == opened


def judged(recording, *wanted):
    return Report("test", Run(recording, recording.judge(*wanted)))


def chart(page, title):
    return page.locator(f'.chart[data-title="{title}"]')


def extent(figure, selector):
    """Left, right and top of a part of a chart, in the units of its axes."""
    plot, box = figure.locator(".plot").bounding_box(), figure.locator(selector).bounding_box()
    across, up = (float(figure.get_attribute(name)) for name in ("data-end", "data-top"))
    left, right = ((x - plot["x"]) / plot["width"] * across for x in (box["x"], box["x"] + box["width"]))
    return left, right, (1 - (box["y"] - plot["y"]) / plot["height"]) * up


def readout(page, figure, at):
    plot = figure.locator(".plot")
    plot.hover(position={"x": plot.bounding_box()["width"] * at / float(figure.get_attribute("data-end")), "y": 40})
    return page.locator("#readout").inner_text()


def test_budgets_faults_and_gaps_are_drawn_where_they_belong(page, show):
    run = changed(fluid(*BURST), Sample, lambda sample: 35 < sample.at < 39, total=None)
    alarm = Health(at=3, alarms=(Alarm(node="a", resource="memory"),)), Health(at=6, alarms=())
    run = plus(run, FaultSpan(kind="frozen", start=35, effect=35, end=39), *alarm)
    show(judged(run, checks.nothing_lost(), checks.lag_below(2000), checks.drains_within(20, after="burst")))
    backlog = chart(page, "Backlog")

    assert page.locator(".badge").all_inner_texts() == ["FAIL", "FAIL", "PASS", "PASS"]
    assert page.locator("#diagnosis").bounding_box()["y"] < backlog.bounding_box()["y"]
    spans = {".shade.phase": (10, 15), ".shade.alarm": (3, 6), ".shade.fault": (35, 39), ".gap": (35, 39)}
    for selector, span in {**spans, ".deadline": (15, 35), ".limit": (0, 45)}.items():
        assert extent(backlog, selector)[:2] == pytest.approx(span, abs=0.1), selector
    assert extent(backlog, ".limit")[2] == pytest.approx(2000, rel=0.02)
    assert extent(backlog, ".fill")[2] == pytest.approx(3000, rel=0.02)
    assert "total: 2,000" in readout(page, backlog, 20)
    assert "total: no reading" in readout(page, backlog, 37)
    assert "offered: 1,000 msg/s\nconfirmed: 1,000 msg/s\nfinished: 400" in readout(page, chart(page, "Rates"), 12)


@pytest.mark.parametrize(
    ("broker", "scheme", "own"), [("rabbitmq", "light", "Broker memory"), ("kafka", "dark", "Backlog by partition")]
)
def test_a_real_run_has_every_chart_on_one_axis_and_fits_a_phone(page, show, broker, scheme, own):
    show(judged(Recording.load(RECORDINGS / f"format-1-{broker}.jsonl.gz"), checks.lag_bounded()), 360, scheme)
    page.get_by_text("More charts").click()
    charts = page.evaluate("""[...document.querySelectorAll(".chart:has(.trace) .plot")].map(plot =>
        [plot.parentNode.dataset.title, `${plot.parentNode.dataset.end} ${plot.offsetLeft} ${plot.offsetWidth}`])""")

    assert {"Rates", "Bytes", "Backlog", "Time lag", "Handling time", "Free disk", own} <= set(dict(charts))
    assert len(set(dict(charts).values())) == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    red = page.evaluate(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])")
    assert (red < 128) == (scheme == "dark")


def test_names_stay_text(page, show, tmp_path):
    name = f"\"'></title></svg><img src=x.png>{HOSTILE}"
    queues = hostile(fluid(("steady", 450, 20)), name), changed(fluid(("steady", 300, 20)), Setup, queue="emails")
    report = judged(Recording(*(queue.history for queue in queues)), checks.lag_bounded())
    report.title, report.outcome = name, PytestOutcome("fail", name)
    report.origin = Origin(description=name)
    show(report)
    for selector in ("h1", "#verdicts pre", "#verdicts p", ".queue h2", ".lane .phase", ".lane .fault", "td.text"):
        assert name in page.locator(selector).first.text_content(), selector
    for selector in ("#opening", "#description", ".stage h3"):
        assert name in page.locator(selector).first.text_content(), selector
    assert (page.locator("script, img").count(), page.locator(".queue").count()) == (1, 2)
    assert "hunter2" not in page.content()

    result = Result(test=name, status="fail", rows=[("FAIL", name)], output="", report="0.html", outline="M0,0 9,9")
    show(write_overview(tmp_path, [result]))
    assert (page.locator("script, img").count(), page.locator("a").inner_text()) == (1, name)


def test_an_audit_leads_with_its_failure_and_links_to_each_run_and_back(page, show, tmp_path):
    output, calm = RunOutput(tmp_path, None), fluid(("steady", 100, 2))
    runs = [record(output, changed(calm, Setup, started=str(number))) for number in range(3)]
    finding = Finding("not_idempotent", HOSTILE, "Add a unique key.")
    results = [
        ScenarioResult("cold_start", "pass", "drained", recordings=tuple(runs[:2]), description=HOSTILE),
        ScenarioResult("leader_lost", "not run", "it needs three nodes"),
        ScenarioResult("duplicates", "fail", "8 repeats", finding, recordings=(runs[2],)),
    ]
    output.concluded(Audit("rabbitmq", "orders", 40, 63, True, {result.name: result for result in results}))
    output.rows()
    show(tmp_path / "report.html", 360)

    assert page.locator(".scenario .badge").all_inner_texts() == ["FAIL", "PASS", "NOT RUN"]
    assert all(text in page.locator(".scenario").first.inner_text() for text in (finding.cause, finding.remedy))
    links = [link.get_attribute("href") for link in page.locator("#audit a").all()]
    assert links == ["scenario-duplicates.html", "scenario-cold_start-2.html", "scenario-cold_start.html"]
    assert (page.locator("script").count(), page.evaluate("document.documentElement.scrollWidth")) == (1, 360)
    show(tmp_path / links[0])
    assert page.locator("nav a").get_attribute("href") == "report.html"


def test_searches_curves_and_comparisons_have_their_charts(page, show):
    curve = Scaling({1: search(100, 120, 95), 2: search(200, 240, 190), 4: search(200, 400, 195)}, target=150)
    slower = Comparison((Change("test", "capacity", "msg/s", "fail", baseline=400, current=300, allowed=360),))
    show(Report("test", conclusions=[(search(400, 600, 300, 390), []), (curve, []), (slower, [])]))

    assert page.locator("#status").inner_text() == "FAIL"
    assert page.locator("table").first.locator(".badge").all_inner_texts() == ["FAIL", "PASS", "PASS"]
    assert "fail: 400 msg/s" in readout(page, chart(page, "Finished against offered"), 600)
    assert "capacity: 190 msg/s" in readout(page, chart(page, "Capacity against consumers"), 2)
    assert extent(chart(page, "Capacity against consumers"), ".limit")[2] == pytest.approx(150, rel=0.02)
    then, now = (bar.bounding_box()["width"] for bar in page.locator(".bar").all())
    assert now / then == pytest.approx(300 / 400, abs=0.01)
