"""Renews the manual's generated tables from the code: `python docs/generate.py`.

A page asks for one with `<!-- generated: FUNCTION ARGUMENT... -->`, which names a function below, and closes
it with `<!-- end -->`. The words come from docstrings, so mend them there.
"""

import ast
import builtins
import inspect
import json
import math
import pkgutil
import re
import textwrap
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import numpy as np
import typer

import netsim
from netsim.core.settings import alternatives
from netsim.run.meanings import meanings_of
from netsim.scenario import protocol_class

_PLACE = re.compile(r"^(<!-- generated: (\w+)([^\n]*) -->\n).*?(?=^<!-- end -->)", re.DOTALL | re.MULTILINE)


def _table(heads, rows):
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [heads, *rows]]
    head, *body = (f"| {' | '.join(row)} |\n" for row in cells)
    return "".join([head, "|---" * len(heads) + "|\n", *body])


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _summary(thing, name):
    assert thing.__doc__, f"{name} needs a docstring"
    return thing.__doc__.partition("\n\n")[0]


@cache
def _field_docstrings(cls):
    """Python does not keep the string under a field, so it is read from the source."""
    body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
    return {
        field.target.id: below.value.value.partition("\n\n")[0]
        for field, below in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _field_docstring(cls, name):
    owner = next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), None)
    return owner and _field_docstrings(owner).get(name)


def _default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, netsim.Settings):
        return f'`{{ kind = "{value.kind}" }}`' if hasattr(value, "kind") else ""
    if value in (None, "", (), [], {}):
        return ""
    return f"`{value:g}`" if isinstance(value, float) else f"`{json.dumps(value)}`"


def _setting(cls, name):
    field, text = cls.model_fields[name], _field_docstring(cls, name)
    assert text, f"{cls.__name__}.{name} needs a docstring"
    literals = [kind for kind in alternatives(field.annotation) if get_origin(kind) is Literal]
    values = [value for kind in literals for value in get_args(kind)]
    return [f"`{name}`", _default(field), text + f" One of {_listed(values)}." * bool(values)]


def _call(name, thing):
    """A function or a class with its public parameters, and without their types."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace("'", '"')


def _keys(defaults):
    return ", ".join(f"`{key}`" + f" ({default})" * bool(default) for key, default in defaults.items())


def settings(path, *left_out):
    """The fields of a Settings class."""
    cls = pkgutil.resolve_name(path)
    rows = [_setting(cls, name) for name in cls.model_fields if name not in left_out]
    return _table(["key", "default", "meaning"], rows)


def protocols(*names):
    """The settings of some installed protocols, each once."""
    takers = {}
    for name in names:
        for key in (cls := protocol_class(name)).model_fields:
            takers.setdefault(tuple(_setting(cls, key)), []).append(name)
    if len(names) == 1:
        return _table(["key", "default", "meaning"], takers)
    rows = [
        [key, "all" if len(some) == len(names) else _listed(some), *rest]
        for (key, *rest), some in sorted(takers.items(), key=lambda item: -len(item[1]))
    ]
    return _table(["key", "protocols", "default", "meaning"], rows)


def metrics(name):
    meanings = meanings_of(protocol_class(name)).items()
    return _table(["metric", "meaning"], [[f"`{key}`", text] for key, text in meanings if "=" not in key])


def choices(name, key):
    """The Settings classes of which one key of a protocol takes any, by its `kind`."""
    rows = []
    for cls in alternatives(protocol_class(name).model_fields[key].annotation):
        defaults = {key: _default(field).strip("`") for key, field in cls.model_fields.items()}
        rows.append([f"`{json.loads(defaults.pop('kind'))}`", _keys(defaults), cls.__doc__])
    return _table(["`kind`", "keys (defaults)", "meaning"], rows)


def kinds(path, role=None):
    """A registry of link models, faults or families of graphs."""
    registry = pkgutil.resolve_name(path)[role] if role else pkgutil.resolve_name(path)
    rows = [
        [f"`{kind}`", _call(maker.__name__, maker), inspect.getdoc(maker)] for kind, maker in registry.items()
    ]
    if not any(map(inspect.isclass, registry.values())):
        rows = [[kind, re.sub(r"\w+\(\*, (.*)\)", r"\1", call), text] for kind, call, text in rows]
    return _table(["`kind`", "keys", "meaning"], rows)


def members(path, *names):
    """Methods, properties and fields of a class. With no names, all that are public and its own."""
    cls, rows = pkgutil.resolve_name(path), []
    for name in names or [name for name in vars(cls) if not name.startswith("_")]:
        member = inspect.getattr_static(cls, name, None)
        shown = _call(name, member) if inspect.isfunction(member) else f"`{name}`"
        rows.append([shown, _field_docstring(cls, name) or _summary(member, f"{path}.{name}")])
    return _table(["name", "meaning"], rows)


def exports(path, *left_out):
    """The public names of a package, but for modules and for what `kinds` describes."""
    from netsim.scenario.from_toml import FAULTS, MODELS

    package, rows = pkgutil.resolve_name(path), []
    described = [maker for registry in (FAULTS, *MODELS.values()) for maker in registry.values()]
    for name in sorted(set(package.__all__) - set(left_out), key=str.lower):
        thing = getattr(package, name)
        if not inspect.ismodule(thing) and thing not in described:
            shown = _call(name, thing) if inspect.isfunction(thing) else f"`{name}`"
            rows.append([shown, _summary(thing, f"{path}.{name}")])
    return _table(["name", "meaning"], rows)


def calls(*paths):
    return "".join(f"- {_call(path, pkgutil.resolve_name(path))}\n" for path in paths)


def _written(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    return parameter.opts[0] + f" {parameter.metavar or parameter.name.upper()}" * (not parameter.is_flag)


def commands():
    from netsim.cli.app import app

    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        usage = [_written(each) if each.required else f"[{_written(each)}]" for each in command.params]
        sections.append(f"### netsim {name}\n\n`{' '.join(['netsim', name, *usage])}`\n\n{command.help}\n")
    return "\n".join(sections)


def command_options():
    from netsim.cli.app import app

    takers = {}
    for name, command in typer.main.get_command(app).commands.items():
        for each in command.params:
            takers.setdefault((f"`{_written(each)}`", each.help), []).append(name)
    rows = [[shown, _listed(names), text] for (shown, text), names in sorted(takers.items())]
    return _table(["argument", "commands", "meaning"], rows)


def shipped():
    from netsim.cli.shelf import _about

    rows = [[f"`{name}`", *_about(path)] for name, path in netsim.scenario.shipped().items()]
    return _table(["name", "command", "description"], sorted(rows, key=lambda row: row[1]))


def functions_that_compile():
    from netsim.compiler.codegen import arrays, calls, program  # noqa: F401 (it registers the functions)

    homes = {"Python": builtins, "`math`": math, "`np`": np, "`np.linalg`": np.linalg}
    homes |= {"arrays": np.ndarray, "lists": list, "dicts": dict}
    known, rows = set(map(id, calls.choosers)), []
    for title, home in homes.items():
        names = [name for name, member in vars(home).items() if id(member) in known and name[0] != "_"]
        names += arrays.FACTS if home is np.ndarray else ()
        rows.append([title, _listed(sorted(names))])
    return _table(["from", "functions"], rows)


def renewed(text):
    return _PLACE.sub(lambda place: place[1] + globals()[place[2]](*place[3].split()) + "\n", text)


if __name__ == "__main__":
    for page in sorted(Path(__file__).parent.rglob("*.md")):
        if (new := renewed(old := page.read_text("utf-8"))) != old:
            page.write_text(new, "utf-8")
            print("Renewed", page)
