"""The manual's list of functions is the compiler's own. Run this file to renew it."""

import builtins
import math
import re
from pathlib import Path

import numpy as np

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "compiling.md"
TABLE = re.compile(r"(?<=\| from \| \|\n\|---\|---\|\n).*?(?=\n\n)", re.DOTALL)
HOMES = {"Python": builtins, "`math`": math, "`np`": np, "`np.linalg`": np.linalg}
HOMES |= {"arrays": np.ndarray, "lists": list, "dicts": dict}


def table():
    from netsim.compiler.codegen import arrays, calls, program  # noqa: F401 (it registers the functions)

    known, rows = set(map(id, calls.choosers)), []
    for title, home in HOMES.items():
        names = [name for name, member in vars(home).items() if id(member) in known and name[0] != "_"]
        names += arrays.FACTS if home is np.ndarray else ()
        rows.append(f"| {title} | {', '.join(f'`{name}`' for name in sorted(names))} |")
    return "\n".join(rows)


def test_the_manual_lists_every_function_that_compiles():
    assert TABLE.search(PAGE.read_text())[0] == table()


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(table(), PAGE.read_text()))
