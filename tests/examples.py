"""Runs the examples on a page of the manual, in order, in one folder and one process.

| block | what happens |
|---|---|
| any that opens with `# file: NAME` | it is saved under that name |
| `python` | it runs, after the page's earlier ones |
| `output` | it must be what the Python block before it printed |
| `toml` | it is loaded as a scenario and run briefly. Without a name it is a fragment, laid over `BASE` |
| `console` | each `$` line runs, and must print what is shown under it. `# exits with 1` marks a failure |

In shown output `...` stands for any text, and all white space is alike. A block in an HTML comment runs too.
`<!-- in tests: OPTIONS -->` before a `console` block adds the options to its commands, to make them cheap.
Their output is then checked only in a full run: `python tests/examples.py PAGE FOLDER`.
"""

import io
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

BASE = {"slots": 5, "network": {"topology": {"kind": "ring", "nodes": 6}}, "protocol": {"name": "average"}}
MOST_POINTS = 12
_BLOCK = re.compile(r"^(?:<!-- in tests: ([^\n]*) -->\n+)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def program_of(page, full=False):
    """The page as Python statements. Its own code stands at the top level, as in a user's script."""
    blocks, program = _BLOCK.findall(page.read_text("utf-8")), []
    for (options, language, text), following in zip(blocks, [*blocks[1:], ("", "", "")], strict=False):
        if named := re.match(r"# file: (\S+)", text):
            program.append(f"_examples.save({named[1]!r}, {text!r})")
        if language == "toml":
            program.append(f"_examples.try_scenario({text!r}, is_fragment={not named})")
        elif language == "python" and not named and following[1] == "output":
            program.append(f"with _examples.printing({following[2]!r}):\n    exec({text!r})")
        elif language == "python" and not named:
            program.append(text)
        elif language == "console":
            for line, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                more, shown = (options, "") if options and not full else ("", shown)
                program.append(f"_examples.run_command({line!r}, {shown!r}, {more!r})")
    return program


def run_page(page, folder, full=False):
    """Raises an AssertionError if an example fails. What the examples write stays in `folder`."""
    from netsim.core.environment import ENVIRONMENT

    here = str(Path(__file__).resolve().parent)
    opening = f"import sys; sys.path.append({here!r}); import examples as _examples; sys.path.pop()"
    save(Path(folder, "page.py"), "\n".join([opening, *program_of(Path(page), full)]))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | ENVIRONMENT | {"PATH": path, "COLUMNS": "110", "PYTHONUTF8": "1"}
    if not full:
        # Starting a worker costs more than all the runs of a small study.
        environment["LOKY_MAX_CPU_COUNT"] = "1"
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr[-5000:]
    return done.stdout


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


def matches(shown, printed):
    parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(".*".join(parts), " ".join(printed.split())) is not None


@contextmanager
def printing(shown):
    """What the block prints, to either stream, must be `shown`, unless that is blank."""
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    try:
        with redirect_stdout(stream), redirect_stderr(stream):
            yield
    finally:
        print(printed := stream.buffer.getvalue().decode(), end="")
    assert not shown.strip() or matches(shown, printed), f"The page shows:\n{shown}\nPrinted:\n{printed}"


def run_command(line, shown, options=""):
    print("$", line)
    words = shlex.split(line.replace("\\\n", " "), comments=True) + shlex.split(options)
    marked = re.search(r"# exits with (\d+)", line)
    with printing(shown):
        status = _netsim(words) if words[0] == "netsim" else _other(words)
        assert status == (int(marked[1]) if marked else 0), f"{line} exited with {status}"


def _netsim(words):
    from netsim.cli import app

    sys.argv = words
    try:
        app.main()
    except SystemExit as end:
        return end.code or 0
    return 0


def _other(words):
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    print(done.stdout, end="")
    return done.returncode


def try_scenario(text, is_fragment):
    """Check every point of its study, and run the first few for some slots on the Python engine."""
    import netsim

    data = tomllib.loads(text)
    if is_fragment:
        data = BASE | data | {"network": BASE["network"] | data.get("network", {})}
        if "duration" in data:
            del data["slots"]
    scenario = netsim.load(data)
    if scenario.hunt:
        from netsim.hunt.settings import HuntSettings

        HuntSettings.model_validate(scenario.hunt, context={"in_file": True})
    points = [data]
    if scenario.study:
        from netsim.study.plan import Plan
        from netsim.study.questions import question_of

        plan = Plan(scenario)
        question_of(plan.settings).begin(plan)
        points = [task.data for task in plan.tasks.values()][:MOST_POINTS]
    for point in points:
        brief = {} if "script" in point else {"slots": BASE["slots"], "engine": "simpy", "expect": None}
        assert netsim.load(point, brief).run().status == "ok"


if __name__ == "__main__":
    print(run_page(*sys.argv[1:], full=True), end="")
