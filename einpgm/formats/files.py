"""From a path to its format's reader or writer."""

import importlib
import os
import warnings
from collections.abc import Iterator
from types import ModuleType

from einpgm.errors import FormatError, TooLargeError, listing
from einpgm.formats.text_file import MOST_BYTES, TextFile, is_gzip
from einpgm.model import BayesianNetwork, Dynamic, Label, Model, Network
from einpgm.model.decisions import InfluenceDiagram

# Each module has `parse(file) -> Model`, and `lines(model)` if it writes. It is imported on first use.
_WRITERS = {
    ".json": "native",
    ".bif": "bif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".xml": "xmlbif",
    ".net": "net",
    ".xdsl": "xdsl",
    ".uai": "uai",
}
_READERS = _WRITERS | {".dne": "dne", ".dnet": "dne", ".dsc": "dsc"}


def read(path: str | os.PathLike[str], *, encoding: str | None = None) -> Model:
    """The model in a JSON file of einpgm's, or in a BIF, XMLBIF, NET, XDSL, DNE, DSC or UAI file.

    The extension gives the format, and `.gz` may follow it. Decisions or utilities make it an `InfluenceDiagram`.

    encoding: of the text, such as "cp1252". The default is UTF-8, or the one that an XML file declares.
    """
    file = _text_file(path, "read", encoding)
    model = _format(file.name, _READERS, "unknown model format").parse(file)
    for message in file.warnings:
        warnings.warn(message, stacklevel=2)
    return model


def write(model: Model, path: str | os.PathLike[str], *, numbered: bool = False) -> None:
    """Save a model as JSON, BIF, XMLBIF, NET, XDSL or UAI. The extension gives the format, and `.gz` may follow it.

    JSON holds every model whole. The others keep its names, order, intervals and distribution exactly, or nothing is
    written and a `FormatError` says why. UAI has no names: `numbered=True` writes variables and states by position.
    """
    import gzip

    from einpgm.atomic import replacing

    if not isinstance(model, Model):
        raise FormatError(f"write takes a model, then a path; got {type(model).__name__}.")
    name = _name(path, "write")
    module = writer_of(name)
    try:
        _check(model, module.__name__.rpartition(".")[2], numbered)
        # A table from JAX is made a checked float64 array first.
        data = b"".join(_encoded(module.lines(model._replaced(model._concrete_tables())._with_counts(model._counts))))
        with replacing(name) as file:
            file.write(gzip.compress(data, 6, mtime=0) if is_gzip(name) else data)
    except BrokenPipeError:
        raise
    except TooLargeError as error:
        advice = "Write .json. XDSL can keep a table noisy too, if its absent state is last (descending=True)."
        raise FormatError(f"{name}: cannot be written: {str(error).partition(' Queries')[0]} {advice}") from None
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error)
        raise FormatError(f"{name}: cannot be written: {cause.rstrip('.')}.") from None


def writer_of(name: str) -> ModuleType:
    return _format(name, _WRITERS, "not a format that can be written")


def read_evidence(path: str | os.PathLike[str], model: Network, *, encoding: str | None = None) -> dict[str, Label]:
    """The case in a UAI evidence file, as name -> label. The file counts variables and states in declared order."""
    from einpgm.formats.uai_tasks import parse_evidence

    return parse_evidence(_text_file(path, "read_evidence", encoding), model)


def read_query(path: str | os.PathLike[str], model: Network, *, encoding: str | None = None) -> list[str]:
    """The names of the targets in a UAI query file."""
    from einpgm.formats.uai_tasks import parse_query

    return parse_query(_text_file(path, "read_query", encoding), model)


def _name(path: str | os.PathLike[str], function: str) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"{function} takes the path of a file; got {type(path).__name__}.")
    return os.fsdecode(path)


def _text_file(path: str | os.PathLike[str], function: str, encoding: str | None) -> TextFile:
    if not isinstance(encoding, str | None):
        raise FormatError(f"encoding= is a name, such as 'cp1252'; got {encoding!r:.40}.")
    return TextFile(_name(path, function), encoding)


def _format(name: str, modules: dict[str, str], complaint: str) -> ModuleType:
    extension = os.path.splitext(name.lower().removesuffix(".gz"))[1]
    if extension not in modules:
        raise FormatError(f"{name}: {complaint}. The name must end in {', '.join(modules)}, with or without .gz.")
    return importlib.import_module(f"einpgm.formats.{modules[extension]}")


def _check(model: Model, kind: str, numbered: bool) -> None:
    uai = kind == "uai"
    if kind != "native":
        if not model.variables:
            raise FormatError("the model has no variables.")
        if model.continuous:
            raise FormatError(f"only .json holds Gaussian variables, such as {model.continuous[0]!r:.80}.")
        if isinstance(model, Dynamic):
            raise FormatError("only .json holds a dynamic network. For a fixed length, write unroll(steps).")
        if isinstance(model, InfluenceDiagram):
            if kind != "xdsl":
                raise FormatError("only .json and .xdsl hold decisions and utilities.")
        elif not uai and not isinstance(model, BayesianNetwork):
            raise FormatError("only UAI holds a Markov network, besides einpgm's own .json.")
    if uai and model.intervals and not numbered:
        raise FormatError(
            f"UAI would lose the intervals of {listing(list(model.intervals)):.200}."
            " Write .json, or pass numbered=True (--numbered) to write states by position."
        )
    if numbered and not uai:
        raise FormatError("numbered=True (--numbered) is only for UAI; this format keeps names.")
    for i, (name, states) in enumerate(model.states.items() if uai and not numbered else ()):
        if name != str(i) or any(str(state) != str(k) for k, state in enumerate(states)):
            raise FormatError(
                f"UAI has no names, so those of {name!r:.80} and its states would be lost."
                " Pass numbered=True (--numbered) to write variables and states by position."
            )


def _encoded(lines: Iterator[str]) -> Iterator[bytes]:
    size = 0
    for line in lines:
        yield (data := line.encode() + b"\n")
        # An entry takes at least four bytes, so this keeps the entries within their limit too.
        if (size := size + len(data)) > MOST_BYTES:
            raise FormatError(f"the text would be over the limit of {MOST_BYTES >> 20} MiB that can be read.")
