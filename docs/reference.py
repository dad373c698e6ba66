"""Writes reference.md from the docstrings: python docs/reference.py"""

import inspect
from annotationlib import Format
from pathlib import Path

import einpgm as ep
from einpgm.queries.request import Options

PAGE = Path(__file__).with_name("reference.md")
SECTIONS = {
    "Models": ["model"],
    "Evidence": ["evidence", "case_files"],
    "Queries and results": ["queries", "planning"],
    "Approximate answers": ["approximate"],
    "Decisions": ["decisions"],
    "Analysis": ["analysis"],
    "Learning": ["learning"],
    "Files and other libraries": ["formats", "converters"],
    "Pictures": ["plotting"],
    "Graphs": ["graph"],
    "Errors": ["errors"],
}


def public():
    """Each function and class, by the name that follows `ep.`."""
    found = {name: getattr(ep, name) for name in dir(ep) if not name.startswith("_")}
    for module in "approximate", "graph":
        found |= {f"{module}.{name}": getattr(getattr(ep, module), name) for name in getattr(ep, module).__all__}
    return {name: x for name, x in found.items() if callable(x)}


def heading(name, x):
    """With its parameters but not their types, unless only einpgm makes it."""
    if not callable(x) or (inspect.isclass(x) and not x.__module__.startswith(("einpgm.model", "einpgm.evidence"))):
        return f"`{name}`"
    given = inspect.signature(x, annotation_format=Format.STRING).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in given if p.name != "self" and not p.name.startswith("_")]
    return f"`{name}{inspect.Signature(kept)}`"


def described(x):
    """Its docstring, with any example fenced."""
    parts = (inspect.getdoc(x) or "").split("\n\n")
    return [f"```pycon\n{part}\n```" if part.startswith(">>>") else part for part in parts if part]


def members(kind):
    own = {name: x for base in reversed(kind.__mro__) if "einpgm" in base.__module__ for name, x in vars(base).items()}
    for name, x in sorted(own.items()):
        if not name.startswith("_") and (inspect.isfunction(x) or hasattr(x, "__get__")) and x.__doc__:
            yield f"- {heading(name, x)}: {' '.join(described(x)[0].split())}"


def text():
    parts = ["# Reference", "Each name follows `import einpgm as ep`. `python docs/reference.py` writes this page."]
    keywords = inspect.getdoc(Options).split("\n\n")[1].replace("\n    ", " ").splitlines()
    parts += ["## Keywords of every verb", "\n".join("- `{}`: {}".format(*x.split(": ", 1)) for x in keywords)]
    names = public()
    for title, packages in SECTIONS.items():
        parts.append(f"## {title}")
        for name in [name for name, x in names.items() if x.__module__.split(".")[1] in packages]:
            x = names.pop(name)
            parts += [f"### {heading(name, x)}", *described(x), "\n".join(members(x) if inspect.isclass(x) else ())]
    assert not names, f"No section lists {list(names)}."
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text())
