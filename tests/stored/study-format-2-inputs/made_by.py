import contextlib
import json
import sqlite3
import tempfile
from pathlib import Path

import netsim
from netsim.study.store import read_manifest, write_manifest

FILES = {
    "data/net.csv": "source,target\na,b\nb,c\nc,d\nd,a\n",
    "work/steps.py": "STEP = 0.25\n",
    "work/scenario.toml": """slots = 6
network = { topology = { file = "../data/net.csv" }, loss = 0.2 }
protocol.name = "average"
study = { replications = 2, metric = "disagreement" }
""",
    "work/mine.py": '''import netsim
from steps import STEP


class Mixer(netsim.Agent):
    def __init__(self, node):
        self.x = float(node.id)

    def on_slot_start(self, net):
        net.broadcast(self.x)

    def on_message(self, net, sender, x):
        self.x += STEP * (x - self.x)

    def estimate(self):
        return self.x


class Mine(netsim.Protocol):
    """Moves towards each value that it hears."""

    def agent(self, node):
        return Mixer(node)
''',
}

if __name__ == "__main__":
    out = Path("results").absolute()
    with tempfile.TemporaryDirectory() as lab:
        for name, text in FILES.items():
            Path(lab, name).parent.mkdir(exist_ok=True)
            Path(lab, name).write_text(text)
        with contextlib.chdir(Path(lab, "work")):
            sweep = {"protocol.name": ["average", "mine.py:Mine"]}
            netsim.study.run("scenario.toml", out, overrides={"study.sweep": sweep}, workers=1)
    # As if it had been run in /lab.
    write_manifest(out, json.loads(json.dumps(read_manifest(out)).replace(lab, "/lab")))
    with contextlib.closing(sqlite3.connect(out / "runs.sqlite", isolation_level=None)) as db:
        db.execute("UPDATE made_from SET name = replace(name, ?, '/lab')", [lab])
        db.execute("VACUUM")
    (out / ".lock").unlink()
