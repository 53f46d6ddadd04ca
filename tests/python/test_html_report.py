"""`tilewright report`, as headless Chromium shows it."""

import html
import json
import re
import shutil
import subprocess

import pytest
from runs import report_of, save_linear

import tilewright as package

BROWSER = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not BROWSER, reason="chromium is not installed")

HELPERS = """
const all = selector => [...document.querySelectorAll(selector)];
const column = (table, i) => all(`${table} tbody tr`).map(row => row.cells[i].textContent);
"""


def in_browser(page, script):
    """What a script returns when it runs at the end of the page."""
    probe = page.with_suffix(".probe.html")
    answer = f"JSON.stringify((() => {{ {script} }})())"
    probe.write_text(f"{page.read_text()}<script>{HELPERS}document.title = {answer}</script>")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={page.parent / 'profile'}"]
    done = subprocess.run(
        [BROWSER, *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout, re.S)[1]))


def test_two_runs(tilewright, digits_run, tmp_path):
    tilewright("run", digits_run / "program.qo", "--ext-read-bw=1GBps", "-o", tmp_path / "slow")
    package.write_report(digits_run, tmp_path / "page.html", other=tmp_path / "slow")
    assert not re.search(r"src=|href='(?!#)|url\(|@import", (tmp_path / "page.html").read_text())
    seen = in_browser(
        tmp_path / "page.html",
        """const body = all('.layers tbody')[0];
        const cycles = () => [...body.rows].map(row => row.cells[2].textContent);
        const sorted = () => (all('.layers th button')[2].click(), cycles());
        const orders = [cycles(), sorted(), sorted()];
        all('.layers a[href="#code-0-1"]')[0].click();
        return {orders, differences: column('.differences', 3), hardware: column('.hardware', 2),
                code: all('details[open] pre').map(e => e.textContent),
                limits: all('.layers')[1].tBodies[0].innerText.match(/\\w+$/gm),
                energies: column('.components', 1),
                dots: all('.roofline circle').length, bars: all('.occupancy rect').length};""",
    )
    fast, slow = (report_of(run)["layers"] for run in (digits_run, tmp_path / "slow"))
    cycles = [layer["cycles"]["total"] for layer in fast]
    orders = [cycles, sorted(cycles, reverse=True), sorted(cycles)]
    assert seen["orders"] == [[f"{count:,}" for count in order] for order in orders]
    differences = [b["cycles"]["total"] - a for a, b in zip(cycles, slow, strict=True)]
    assert [int(text.replace(",", "")) for text in seen["differences"]] == differences
    assert "1GBps" in seen["hardware"]
    assert seen["dots"] == 2 * sum(layer["macs"] > 0 for layer in fast)
    assert seen["bars"] == 2 * len(fast)
    starved = [i for i, layer in enumerate(slow) if layer["limited_by"] == "data_external"]
    assert any(slow[i]["bound"]["resource"] != "external" for i in starved)
    for layer, label in zip(slow, seen["limits"], strict=True):
        if layer["cycles"]["data_external"] > layer["cycles"]["total"] / 2:
            assert (layer["limited_by"], label) == ("data_external", "external")
    microjoules = [1000 * owner["estimated_mj"] for owner in [report_of(digits_run), *fast]]
    shown = [float(text) for text in seen["energies"][: len(microjoules)]]
    assert shown == pytest.approx(microjoules, rel=0.01)
    (code,) = seen["code"]
    assert f"{fast[1]['function']}(" in code


def test_names_stay_text(tilewright, tmp_path):
    name = "</td></title><script>document.body.remove()</script><img src=x>'\"&amp;*/ é"
    model = save_linear(tmp_path / "<i>.onnx", name=name, input_name=name)
    tilewright("run", model, "--trace", "-o", tmp_path / "<u>")
    tilewright("report", tmp_path / "<u>", "-o", tmp_path / "page.html")
    script = "return [column('.layers', 1), all('img, i, u').length, all('h1')[0].textContent]"
    names, strays, heading = in_browser(tmp_path / "page.html", script)
    assert (name in names, strays, heading) == (True, 0, "<i>.onnx")
    events = json.loads((tmp_path / "<u>" / "trace.json").read_text())["traceEvents"]
    assert name in [event["name"] for event in events]
