"""--html: its data against the JSON and the programs' own figures, and the page in Chromium."""

import json
import re
import sys

import pytest

import labelled_run
from browser import Browser, needs_chromium
from gpu import needs_hooks, run_on_standin
from harness import program, report, run, run_report
from labelled_run import MAPPED_BYTES, ODD_SHOWN, bytes_by
from labels import SCRIPTED_SPACE
from ranks import slurm
from views import drop_an_early_frame, summary

pytestmark = pytest.mark.tools

MIB = 1 << 20
LIMIT = 3_000_000
ROLES = ["parameters", "gradients", "optimizer", "activations", "other"]
SPIKES = {7_001: 3 * MIB, 20_002: 64 * MIB, 33_003: 2 * MIB}  # by step
HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\"'\\\n\x1b[2J\u202e&amp;/* data */"
SHOWN = "</script><!--<script><img src=x onerror=alert(1)>\"'\\\\n\\x1b[2J\\u202e&amp;/* data */"

TRAIN = """\
import ctypes
import model
step_begin, kept = ctypes.CDLL(None).memtrace_step_begin, []
weights = bytes(8 << 20)
for step in range(60):
    step_begin(None)
    model.forward(40 if step == 17 else 2)
    kept.append(bytes(1 << 18))
    for _ in range(5):
        bytes(5000)
"""
MODEL = "def forward(size):\n    return len(bytes(size << 20))\n"


def data_of(path):
    text = path.read_text(encoding="ascii")
    (embedded,) = re.findall(r'<script id="data" [^>]*>(.*?)</script>', text, re.DOTALL)
    assert "<" not in embedded
    assert len(text) < LIMIT
    return json.loads(embedded)


def page(folder, *options, trace="trace.zst"):
    run_report(folder, "--html", "page.html", *options, trace)
    return data_of(folder / "page.html")


def space_of(process, name="host"):
    return next(space for space in process["spaces"] if space["figures"]["name"] == name)


def script(folder, *words, **options):
    run([program("scripted_calls"), *words], folder, **options)


def assert_space_equals(space, true):
    figures, peak = space["figures"], true["peak"]
    assert [figures[f"peak_{key}"] for key in ("bytes", "us", "step")] == [
        peak[key] for key in ("bytes", "time_us", "step")
    ]
    assert figures["classes"] == [
        peak[f"{name}_bytes"] for name in ("temporary", "persistent", "undecided")
    ]
    assert figures["allocations"] == true["allocations"]
    assert max(level[1] for level in space["timeline"]["levels"]) == peak["bytes"]
    for table in space["tables"].values():
        shares = [share for _, _, share in table["rows"]] + [table.get("rest", [0] * 3)]
        assert [sum(share[i] for share in shares) for i in range(3)] == [
            peak["bytes"],
            true["allocations"]["bytes"],
            true["allocations"]["count"],
        ]
    covered = []
    for first, last, _, _, highest, lowest, *_ in space["steps"]["list"]:
        covered += (steps := true["steps"][first : last + 1])
        assert highest == max(step["peak_bytes"] for step in steps)
        assert lowest == min(step["floor_bytes"] for step in steps)
    assert covered == true["steps"]
    held = [call[1] for call in space["calls"]["list"]]
    assert held[0] == peak["bytes"]
    for parent, size, *_ in space["calls"]["list"][1:]:
        held[parent] -= size
    assert min(held) >= 0


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "train.py").write_text(TRAIN)
    (folder / "model.py").write_text(MODEL)
    run([sys.executable, "-S", "train.py"], folder)
    return folder, page(folder), report(folder)["processes"][0]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    name = '<b onclick=alert(1)>"\n\udcff.py'
    (folder / name).write_text(
        "import ctypes\n"
        f"api, name = ctypes.CDLL(None), {HOSTILE.encode()!r} + b'\\xff'\n"
        "api.memtrace_range_push(name)\n"
        "api.memtrace_pool_alloc(name, ctypes.c_void_p(8), ctypes.c_size_t(4096))\n"
        "kept = []\n"
        "for _ in range(60):\n"
        "    api.memtrace_step_begin(name)\n"
        f"    kept.append(bytes(1 << 20))  # {HOSTILE.replace(chr(10), '')}\n"
    )
    run([sys.executable, "-S", name, HOSTILE], folder)
    return folder, page(folder, "--name", HOSTILE)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """40,000 steps, 3,000 lines that allocate, long-named pools and 140 busy children."""
    folder = tmp_path_factory.mktemp("crowded")
    lines = "".join(f"    kept.append(bytes({5000 + i}))  # {'<' * 300}\n" for i in range(3000))
    (folder / "job.py").write_text(
        f"import ctypes, os\napi, kept = ctypes.CDLL(None), []\ndef fill():\n{lines}"
        "def pools(count):\n"
        "    for i in range(count):\n"
        "        api.memtrace_pool_alloc(b'%d' % i + b'<' * 200, ctypes.c_void_p(8), 64)\n"
        "def steps(count):\n"
        "    for step in range(count):\n"
        "        api.memtrace_step_begin(None)\n"
        f"        bytes({SPIKES}.get(step, 600 + step % 900))\n"
        "for child in range(140):\n"
        "    if not os.fork():\n"
        "        pools(4), steps(300)\n"
        "        if child == 77:\n"
        "            api.malloc(ctypes.c_size_t(1 << 60))\n"
        "        os._exit(0)\n"
        "    os.wait()\n"
        "fill(), pools(40), steps(40_000)\n"
    )
    run([sys.executable, "-S", "job.py"], folder)
    return folder, page(folder), report(folder, "--space", "host")["processes"]


def test_its_data_equals_the_json(trained):
    _, data, true = trained
    (process,) = data["processes"]
    space = space_of(process)
    assert_space_equals(space, true["spaces"]["host"])
    assert space["figures"]["peak_step"] == 17
    assert {tuple(point) for point in space["curves"]["by_count"][0]} <= {
        tuple(point) for point in true["spaces"]["host"]["cdf"]["all"]
    }
    assert "growth" in [finding["kind"] for finding in true["findings"]]
    for shown, finding in zip(data["findings"]["list"], true["findings"], strict=True):
        assert finding["text"].startswith(shown["what"])


def test_each_of_the_users_files_has_the_figures_of_lines(trained):
    folder, data, _ = trained
    sources = {str(folder / "train.py"): TRAIN, str(folder / "model.py"): MODEL}
    run_report(folder, "--html", "full.html", "--full-source", "trace.zst")
    files = space_of(data_of(folder / "full.html")["processes"][0])["source"]["files"]
    assert {file["path"]: [text for _, text in file["text"]] for file in files} == {
        path: text.splitlines() for path, text in sources.items()
    }
    files = space_of(data["processes"][0])["source"]["files"]
    assert {file["path"] for file in files} == set(sources)
    for file in files:
        text = sources[file["path"]].splitlines()
        assert file["text"] == [[line, text[line - 1]] for line, *_ in file["lines"] if line]
        true = report(folder, "--lines", file["path"])["processes"][0]["spaces"]["host"]["listing"]
        assert [[*line[:3], line[4][0]] for line in file["lines"]] == [
            [line[key] for key in ("line", "level_bytes", "increment_bytes", "at_peak_bytes")]
            for line in true["lines"]
        ]


@pytest.mark.parametrize("fate", ["changed", "problem"])
def test_source_that_is_not_what_ran_is_marked(tmp_path, fate):
    source = tmp_path / "a.py"
    source.write_text("kept = bytes(1 << 20)\n")
    run([sys.executable, "-S", source], tmp_path)
    source.unlink()
    if fate == "changed":
        source.write_text("other = 1\n")
    (file,) = space_of(page(tmp_path)["processes"][0])["source"]["files"]
    assert file[fate]
    assert file["lines"][0][2] >= MIB


def test_names_stay_text_in_the_data(hostile):
    _, data = hostile
    (process,) = data["processes"]
    assert data["run"]["name"] == SHOWN
    assert space_of(process, f"pool:{SHOWN}\\xff")["figures"]["peak_bytes"] == 4096
    assert space_of(process)["steps"]["list"][0][-1] == f"{SHOWN}\\xff"


def test_a_crowded_run_fits_and_keeps_what_matters(crowded):
    _, data, true = crowded
    assert (len(data["processes"]), data["run"]["process_count"]) == (128, 141)
    by_pid = {process["about"]["pid"]: process for process in data["processes"]}
    assert true[78]["spaces"]["host"]["refused_count"] == 1
    assert space_of(by_pid[true[78]["pid"]])["figures"]["failed_count"] == 1

    space = space_of(by_pid[true[0]["pid"]])
    assert_space_equals(space, true[0]["spaces"]["host"])
    assert space["tables"]["line"]["left_out"]
    assert space["calls"]["left_out"]
    assert space["source"]["files"][0]["left_out"]
    timeline = space["timeline"]
    assert 0 < timeline["slice_us"] <= timeline["end_us"] / 1000
    for step in (true[0]["spaces"]["host"]["steps"][index] for index in SPIKES):
        reach = timeline["slice_us"] + step["duration_us"]
        near = [
            size for time, size, *_ in timeline["levels"] if abs(time - step["begin_us"]) <= reach
        ]
        assert max(near) >= step["peak_bytes"]
    for process in true:
        if process["pid"] in by_pid:
            levels = space_of(by_pid[process["pid"]])["timeline"]["levels"]
            assert max(level[1] for level in levels) == process["spaces"]["host"]["peak"]["bytes"]


def test_ranks_share_a_page(tmp_path):
    for rank in range(3):
        script(tmp_path, "flat-steps", 5, "keep", (rank + 1) * MIB, env=slurm(rank, 3))
    processes = page(tmp_path, trace=".")["processes"]
    peaks = {one["about"]["rank"]: space_of(one)["figures"]["peak_bytes"] for one in processes}
    assert peaks == {0: MIB, 1: 2 * MIB, 2: 3 * MIB}


def test_where_the_page_goes(trained):
    folder, *_ = trained
    assert (
        run_report(folder, "--html", "-", "trace.zst").stdout == (folder / "page.html").read_text()
    )
    assert "no/page.html" in run_report(folder, "--html", "no/page.html", ".", status=1).stderr
    assert "--html -" in run_report(folder, "--html", "-", "--json", ".", status=2).stderr


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    true = labelled_run.record(folder)
    return folder, page(folder, "--space", SCRIPTED_SPACE), true


def role_bytes(tensors):
    totals = bytes_by(tensors, lambda tensor: tensor["role"])
    return [totals[role] for role in ROLES]


def test_the_timeline_has_the_roles_of_the_script(labelled):
    _, data, true = labelled
    space = space_of(data["processes"][0], SCRIPTED_SPACE)
    timelines = [space["timeline"], *space["details"]["list"]]

    assert max(space["timeline"]["levels"], key=lambda level: level[1])[5:] == role_bytes(
        true["peak"]
    )
    assert all(level[1] == sum(level[5:]) for one in timelines for level in one["levels"])


@pytest.fixture(scope="module")
def many_modules(tmp_path_factory):
    """100,000 modules whose long names do not fold, each with a shape of its own."""
    folder = tmp_path_factory.mktemp("many_modules")
    text = """
describe(1, 1, "", "Net")
for n in range(2, 100_002):
    describe(n, 1, f"part{n % 7}.{'<' * 20}{n}", "Linear")
    call("tensor", n << 24, n, module=n, role=1, shape=[n], dtype="uint8")
"""
    labelled_run.record(folder, text, MEMTRACE_STACKS="none")
    return folder, page(folder, "--space", SCRIPTED_SPACE)


@pytest.mark.full
def test_very_many_modules_fit_and_add_up(many_modules):
    space = space_of(many_modules[1]["processes"][0], SCRIPTED_SPACE)
    modules, tensors = space["modules"]["list"], space["tensors"]
    total = sum(range(2, 100_002))

    assert modules[0][:2] + modules[0][7:] == [0, "Net", [total, 0, 0, 0, 0]]
    assert sum(row[4] + (row[0] == 2) for row in modules) == 100_000
    assert sum(row[3] for row in tensors["list"]) + tensors["rest"][1] == total


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def view_of(browser):
    return [float(edge) for edge in browser.each(".zoomable", "e.dataset.view")[0].split()]


def column(browser, number):
    titles = browser.each(f"#tables tbody tr:not(.inner) td:nth-child({number})", "e.title")
    return [int(re.sub(r"\D", "", title)) for title in titles]


def rows_of(browser, section):
    """Each row's cells: a number for one of bytes, and otherwise its text."""
    cells = browser.each(f"{section} tbody tr", "[...e.cells].map((c) => [c.title, c.textContent])")
    return [
        [int(re.sub(r"\D", "", tip)) if tip.endswith(" bytes") else text for tip, text in row]
        for row in cells
    ]


def press_everything(browser):

    for index in range(len(browser.each("#chooser button"))):
        browser.evaluate(f"document.querySelectorAll('#chooser button')[{index}].click()")
        browser.each("main .row button, main input", "e.click()")
        for number in range(len(browser.each(".chart"))):
            browser.evaluate(f"""document.querySelectorAll('.chart')[{number}]
                .dispatchEvent(new PointerEvent('pointermove', {{clientX: 300}}))""")
        drawn = browser.each("main", "e.innerHTML")[0]
        assert not re.search(r"NaN|undefined|Infinity|\[object", drawn)
    browser.assert_quiet()


@pytest.mark.full
@needs_chromium
class TestInChromium:
    def test_its_numbers_equal_the_json(self, browser, trained):
        folder, _, true = trained
        host = true["spaces"]["host"]
        browser.open(folder / "page.html")
        assert browser.each(".figure", "e.title") == [
            f"{host[key]['bytes']:,} bytes" for key in ("peak", "allocations")
        ]
        assert f"peaked at {browser.each('#peak .figure')[0]} in step 17" in summary(folder)
        assert column(browser, 2) == [site["at_peak_bytes"] for site in host["sites"]]
        assert len(browser.each(".finding strong")) == len(true["findings"])
        assert browser.each("#peak h3") == ["Peak of heap memory, in step 17"]
        assert "Temporary memory was freed within its step" in browser.each("#peak .note")[0]
        press_everything(browser)

    def test_zooming(self, browser, trained):
        folder, _, true = trained
        browser.open(folder / "page.html")
        whole = view_of(browser)
        drawn = browser.each(".zoomable .area.orange", "e.outerHTML")
        browser.drag(browser.point_in(".zoomable", 0.6), browser.point_in(".zoomable", 0.8))
        begin, end = ((edge - whole[0]) / (whole[1] - whole[0]) for edge in view_of(browser))
        assert (begin, end) == pytest.approx((0.6, 0.8), abs=0.03)
        assert browser.each(".zoomable .area.orange", "e.outerHTML") != drawn

        browser.click("#timeline button", "Peak")
        step = true["spaces"]["host"]["steps"][17]
        assert view_of(browser) == [step["begin_us"], step["begin_us"] + step["duration_us"]]
        assert browser.each(".zoomable g:first-child text") == ["step 17"]
        browser.click("#timeline button", "Whole run")
        assert view_of(browser) == whole

        browser.click(".frames button", "forward (model.py:2)")
        assert set(browser.each(".frames button", "e.style.width")) == {"100%"}
        browser.assert_quiet()

    def test_sorting_and_following_a_site(self, browser, trained):
        folder, _, true = trained
        allocated = sorted(site["allocations"]["bytes"] for site in true["spaces"]["host"]["sites"])
        browser.open(folder / "page.html")
        for expected in allocated[::-1], allocated:
            browser.click("#tables th button", "Allocated")
            assert column(browser, 3) == expected
        browser.click("#tables td button", "model.py:2")
        assert browser.each("#source .marked code") == [MODEL.splitlines()[1]]
        browser.assert_quiet()

    def test_names_stay_text(self, browser, hostile):
        browser.open(hostile[0] / "page.html")
        assert browser.each("h1") == [SHOWN]
        for place in ".finding code", "#tables code", "#source td code":
            assert any("# </script><!--<script><img" in text for text in browser.each(place))
        press_everything(browser)
        assert browser.each("img, b, script", "e.tagName") == ["SCRIPT", "SCRIPT"]

    def test_its_policy_allows_no_request(self, browser, trained):
        browser.open(trained[0] / "page.html")
        browser.evaluate("fetch('page.html').catch(() => 0), 0")
        while not browser.heard("Log.entryAdded"):
            browser.receive()
        assert "Content Security Policy" in browser.heard("Log.entryAdded")[0]["entry"]["text"]

    def test_the_module_tree_folds_blocks_and_keeps_models_apart(self, browser, labelled):
        folder, _, true = labelled
        browser.open(folder / "page.html")

        def row(name, mapped="", **wanted):
            held = [t for t in true["peak"] if all(t[k] in v for k, v in wanted.items())]
            return [name, sum(role_bytes(held)), *(size or "" for size in role_bytes(held)), mapped]

        def shown():
            return [cells[:2] + cells[4:] for cells in rows_of(browser, "#modules")]

        blocks = [f"body.layers.{n}.up" for n in range(3)]
        expected = [
            row("Net", model=["Net"]),
            row("body.layers.*.up \u00d73Linear", module=blocks),
            row(ODD_SHOWN * 2, module=[labelled_run.ODD]),
            row("(itself)float32[]", module=[""]),
            row("Net #2", MAPPED_BYTES, model=["Net #2"]),
            row("headConv1d", MAPPED_BYTES, module=["head"]),
            row("(no module)float32[11]", module=[None]),
        ]
        assert shown() == expected
        assert browser.each("#peak h3")[0].endswith(", in step 2, during the backward pass")
        assert "Another 4.88 KiB of parameters" in browser.each("#roles .note")[0]
        assert "inferred" not in browser.evaluate("document.body.innerText")
        assert browser.each("img") == []
        browser.click("#modules .disclosure", "Net")
        assert shown() == expected[:1] + expected[4:]
        press_everything(browser)

    def test_a_failure_names_its_tensor(self, browser, labelled):
        browser.open(labelled[0] / "page.html")
        told = "It was for a tensor float16[524288, 1048576] in body.layers.1.up."
        assert told in browser.each(".finding.red p")

    def test_the_tensors_can_be_searched(self, browser, labelled):
        folder, _, true = labelled
        browser.open(folder / "page.html", width=380)
        rows = rows_of(browser, "#tensors")
        found = [{"bytes": row[1], "tensor": row[0]} for row in rows]

        assert bytes_by(found, lambda row: row["tensor"]) == bytes_by(
            true["peak"], lambda tensor: f"float32{tensor['shape']}"
        )
        assert rows[0][:5] == [
            "float32[10, 64, 30]",
            3 * 4 * 10 * 64 * 30,
            "3",
            "activations",
            "Net: body.layers.*.up",
        ]
        assert browser.evaluate("document.documentElement.scrollWidth") == 380
        browser.click("#tensors input")
        browser.call("Input.insertText", text="Parameters")
        assert {row[3] for row in rows_of(browser, "#tensors")} == {"parameters"}
        assert browser.each("#tensors tfoot .meter", "e.title") == [f"{4 * 4 * 30 * 20:,} bytes"]
        browser.assert_quiet()

    def test_the_timeline_switches_from_roles_to_lifetimes(self, browser, labelled):
        browser.open(labelled[0] / "page.html")

        def keys():
            return browser.each("#timeline .spread .legend > span")

        def areas():
            return browser.each(".zoomable .area:not(.black)", "e.classList[1]")

        assert keys()[:5] == ["parameters", "gradients", "optimizer state", "activations", "other"]
        assert areas() == ["grey", "orange", "sky", "green", "blue"]
        browser.click("#timeline .switch button", "Temporary")
        assert keys()[:2] == ["temporary", "persistent"]
        assert areas() == ["grey", "orange", "blue"]
        browser.assert_quiet()

    def test_a_run_without_labels_has_no_trace_of_them(self, browser, trained):
        browser.open(trained[0] / "page.html")
        assert browser.each("#modules *, #tensors *, #timeline .switch, #roles") == []

    def test_roles_from_patterns_are_called_inferred(self, browser, tmp_path):
        text = """
module(1, 1, "", "Net", "Net"); publish()
for step in range(3):
    LIBRARY.memtrace_step_begin(b"train")
    free(new("activations", "forward", 1, 100))
"""
        labelled_run.record(tmp_path, text)
        page(tmp_path, "--space", SCRIPTED_SPACE)
        browser.open(tmp_path / "page.html")
        for section in ("#modules", "#tensors"):
            assert "The roles are inferred" in browser.each(f"{section} .note")[0]
        assert browser.each("#timeline .switch") == []

    def test_a_librarys_lines_lie_beneath_the_users(self, browser, tmp_path):
        library = tmp_path / "site-packages"
        library.mkdir()
        (library / "trainer.py").write_text(
            "def train():\n    a = bytes(30 << 20)\n    b = bytes(20 << 20)\n"
        )
        (tmp_path / "job.py").write_text("import trainer\ntrainer.train()\n")
        run([sys.executable, "-S", "job.py"], tmp_path, env={"PYTHONPATH": library})
        page(tmp_path)
        browser.open(tmp_path / "page.html")
        outer, first, second = rows_of(browser, "#tables")[:3]

        assert outer[0] == "job.py:2trainer.train()"
        assert (first[0], first[1] // MIB) == ("trainer.py:2a = bytes(30 << 20)", 30)
        assert (second[0], second[1] // MIB) == ("trainer.py:3b = bytes(20 << 20)", 20)
        assert browser.each("#tables .inner", "e.hidden")[:2] == [False, False]
        browser.click("#tables .disclosure")
        assert browser.each("#tables .inner", "e.hidden")[:2] == [True, True]

    def test_very_many_modules_say_what_was_left_out(self, browser, many_modules):
        browser.open(many_modules[0] / "page.html")
        browser.click("#modules .disclosure", "part3")
        beneath = [row for row in rows_of(browser, "#modules") if not re.match("Net|part", row[0])]

        assert re.fullmatch(r"\([\d,]+ smaller submodules\)", beneath[0][0])
        assert sum(row[1] for row in beneath) == sum(range(3, 100_002, 7))
        press_everything(browser)

    def test_a_crowded_run_says_what_was_thinned(self, browser, crowded):
        folder, data, _ = crowded
        browser.open(folder / "page.html", width=380, scheme="dark")
        assert browser.evaluate("document.documentElement.scrollWidth") == 380
        assert "128 of 141 processes" in browser.each("#processes .note")[0]
        for index in 1, 127:
            browser.each(
                "#chooser select", f"(e.value = {index}, e.dispatchEvent(new Event('change')))"
            )
            peak = data["processes"][index]["spaces"][0]["figures"]["peak_bytes"]
            assert browser.each("#peak .figure", "e.title") == [f"{peak:,} bytes"]
            assert ("highest, lowest and last" in browser.each("#timeline .note")[0]) == bool(
                data["processes"][index]["spaces"][0]["timeline"]["slice_us"]
            )
        press_everything(browser)

    @pytest.mark.parametrize(
        ("words", "status", "told"),
        [
            (["steps", 5, "signal", 9], -9, "It was killed in step 4"),
            (["keep", 100, "brief", 5000], 0, "No steps were found"),
            (["step", "eval", "brief", 0], 0, "No memory was in use"),
            ([], 0, "It exited normally"),
        ],
    )
    def test_odd_runs(self, browser, tmp_path, words, status, told):
        script(tmp_path, *words, status=status)
        page(tmp_path)
        browser.open(tmp_path / "page.html")
        assert told in browser.evaluate("document.body.innerText")
        press_everything(browser)

    def test_a_damaged_trace(self, browser, tmp_path):
        calls = [program("random_calls"), "/dev/null", 5, 10, 30000]
        run(calls, tmp_path, env={"MEMTRACE_MAX_SIZE": "4M", "MEMTRACE_STACKS": "none"})
        drop_an_early_frame(tmp_path)
        page(tmp_path)
        browser.open(tmp_path / "page.html")
        assert "Incomplete" in browser.each("#heading .alarm")[0]
        assert browser.each(".zoomable .shade")
        press_everything(browser)

    @needs_hooks
    def test_a_stand_in_gpus_memory_breakdown(self, browser, tmp_path):
        run_on_standin(tmp_path, "caching_pool", "fails_twice", STANDIN_CAPACITY=256 * MIB)
        breakdown = report(tmp_path)["processes"][0]["devices"]["cuda:0"]["at_pool_peak"]
        pool = space_of(page(tmp_path)["processes"][0], "pool:cache")
        assert pool["device"]["breakdown"] == [
            breakdown[f"{name}_bytes"] for name in ("tensor", "slack", "other", "unmapped")
        ]
        browser.open(tmp_path / "page.html")
        browser.click("#chooser button", "pool:cache")
        assert browser.each("#timeline label") == ["GPU 0 memory (cuda:0)"]
        assert "GPU capacity: 256 MiB" in browser.each(".zoomable .label")
        assert len(browser.each(".zoomable .red:not(.dashed)")) == 2
        press_everything(browser)
