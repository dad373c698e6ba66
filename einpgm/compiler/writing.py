"""Small pieces of LLVM code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

INT, INT32, DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()


def call(builder: Any, name: str, returns: ir.Type, *args: Any) -> Any:
    """A function of the C library, or one of LLVM's own."""
    known = builder.module.globals.get(name)
    kind = ir.FunctionType(returns, [x.type for x in args])
    return builder.call(known or ir.Function(builder.module, kind, name), args)


@contextmanager
def counting(b: Any, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """A loop that runs at least once."""
    if isinstance(stop, int) and stop <= start + step:
        yield INT(start)
        return
    start, stop = (INT(x) if isinstance(x, int) else x for x in (start, stop))
    before, body = b.block, b.append_basic_block()
    b.branch(body)
    b.position_at_end(body)
    index = b.phi(INT)
    index.add_incoming(start, before)
    yield index
    index.add_incoming(following := b.add(index, INT(step), flags=["nsw"]), b.block)
    b.cbranch(b.icmp_signed("<", following, stop), body, after := b.append_basic_block())
    b.position_at_end(after)


def cell(b: Any, kind: ir.Type, value: Any = None) -> Any:
    """A local variable."""
    with b.goto_entry_block():
        b.position_at_start(b.block)
        address = b.alloca(kind)
    if value is not None:
        b.store(value, address)
    return address


def converted(b: Any, x: Any, kind: ir.Type) -> Any:
    """A vector, in another precision."""
    if x.type.element == kind:
        return x
    return (b.fpext if kind == DOUBLE else b.fptrunc)(x, ir.VectorType(kind, x.type.count))


def vector_at(b: Any, array: Any, index: Any, count: int) -> Any:
    return b.bitcast(b.gep(array, [index]), ir.VectorType(array.type.pointee, count).as_pointer())
