"""Every operation on every back end, against one reference. A back end refuses what it does not support."""

import numpy as np
import pytest

import einpgm as ep
from einpgm.backends import base
from einpgm.backends.generated.engine import Generated
from einpgm.backends.numba import NARROW, Effort, narrow_least, tape
from einpgm.backends.numba.narrow.engine import Narrow
from einpgm.backends.numpy.dense import Dense
from einpgm.circuit.nodes import circuit_of
from einpgm.program import Builder, Op, Role
from einpgm.program.function import Function, Group
from einpgm.program.loops import once

SIZES, ROWS, LIMIT = (2, 3, 4), 67, 1 << 30
RNG = np.random.default_rng(0)
TABLES = [RNG.random(SIZES) + 0.1, RNG.random((4, 3)) + 0.1]


def reference(program, inputs):
    """Each step by its definition, for one row."""
    values = []
    for op, args, axes, detail, _ in program.steps:
        given, scopes = [values[i] for i in args], [list(program.steps[i].axes) for i in args]
        shape = program.shape(axes)
        if op in (Op.SUM, Op.MAX):
            every = [*axes, *sorted({axis for scope in scopes for axis in scope} - {*axes})]
            terms = np.einsum(*(x for pair in zip(given, scopes) for x in pair), every).reshape(*shape, -1)
            value = terms.sum(-1) if op is Op.SUM else terms.max(-1)
        elif op in (Op.INPUT, Op.CODE):
            value = inputs[slice(*program.input_starts[detail : detail + 2])].reshape(shape)
        elif op is Op.TAKE:
            codes = dict(zip(detail, given[1:]))
            value = given[0][tuple(int(codes[axis]) if axis in codes else slice(None) for axis in scopes[0])]
        else:
            value = {
                Op.TABLE: lambda detail=detail: TABLES[detail],
                Op.FILL: lambda shape=shape, detail=detail: np.full(shape, detail),
                Op.INDICATOR: lambda code, shape=shape: (np.arange(*shape) == code) | (code < 0),
                Op.ARGMAX: np.argmax,
                Op.DRAW: lambda x, uniform: np.searchsorted(x.cumsum(), uniform * x.sum(), "right"),
                Op.ADD: np.add,
                Op.DIVIDE: lambda x, y: x / np.where(x == 0, 1, y),
                Op.LOG: np.log,
                Op.EXP: np.exp,
                Op.IS_ZERO: np.logical_not,
            }[op](*given)
        values.append(np.asarray(value, float))
    return np.concatenate([values[i].ravel() for i in program.outputs])


def example(op):
    """A program whose outputs depend on `op`, and its inputs."""
    b = Builder(SIZES)
    code = b.input(Role.CODE, 2)
    x, y, uniform = b.input(Role.WEIGHTS, 1, (1,)), b.input(Role.MESSAGE, 0, (0, 1)), b.input(Role.NOISE, 0)
    cube, table = b.add(Op.TABLE, (), (0, 1, 2), 0), b.add(Op.TABLE, (), (2, 1), 1)
    row_table = b.contract([x, table])
    outputs = {
        Op.TABLE: lambda: [table, b.arrange(cube, (2, 0, 1))],
        Op.FILL: lambda: [b.contract([x, b.add(Op.FILL, (), (0,), 3)]), b.add(Op.FILL, (), (), 0)],
        Op.INPUT: lambda: [x, y],
        Op.CODE: lambda: [code],
        Op.INDICATOR: lambda: [b.contract([b.add(Op.INDICATOR, [code], (2,)), table])],
        Op.TAKE: lambda: [b.take(cube, {2: code}), b.take(row_table, {2: code})],
        Op.SUM: lambda: [b.contract([y, cube], (2,)), b.contract([y], (0,)), b.contract([y, table], (0,))],
        Op.MAX: lambda: [b.contract([y, cube], (2,), Op.MAX), b.contract([y], (0,), Op.MAX)],
        Op.ARGMAX: lambda: [b.add(op, [x], ())],
        Op.DRAW: lambda: [b.add(op, [x, uniform], ())],
        Op.ADD: lambda: [b.plus(y, b.contract([x, y])), b.plus(x, table)],
        Op.DIVIDE: lambda: [b.add(op, [y, b.contract([y], ())], (0, 1)), b.add(op, [b.contract([x, x]), x], (1,))],
        Op.LOG: lambda: [b.add(op, [b.contract([y], (1,))], (1,))],
        Op.EXP: lambda: [b.add(op, [x], (1,))],
        Op.IS_ZERO: lambda: [b.add(op, [x], (1,))],
    }[op]()
    rng = np.random.default_rng(op)
    inputs = rng.random((11, ROWS))
    inputs[0] = rng.integers(-(op is not Op.TAKE), 4, ROWS)
    inputs[1:3] *= rng.random((2, ROWS)) > 0.3
    return b.finish(outputs), inputs


def on_cpu(build):
    def run(program, inputs):
        def feed(matrix, rows):
            matrix[:-1] = inputs[:, rows]

        return base.run(build(program), feed, ROWS, LIMIT)[0]

    return run


def on_jax(lowering, numbers):
    def run(program, inputs):
        jax = pytest.importorskip("jax")
        from einpgm.backends.jax import dense, loop
        from einpgm.backends.jax import numbers as kinds

        groups = (Group(len(program.inputs), True),), (Group(len(program.outputs), True),)
        function = Function(program, TABLES, *groups)
        circuit = circuit_of(program, TABLES, LIMIT, lookups=False)
        steps = dense.Steps(function, "cpu") if lowering == "dense" else loop.Loop(function, circuit, 1)
        with jax.enable_x64(True):
            blocks = jax.jit(lambda x: steps.run(getattr(kinds, numbers), [x], np.float64))(inputs)
        return np.concatenate([np.broadcast_to(block, (len(block), ROWS)) for block in blocks])

    return run


def generated(lanes):
    def run(program, inputs):
        groups = (Group(len(program.inputs), True),), (Group(len(program.outputs), True),)
        code = Generated.of(once(Function(program, TABLES, *groups)), inputs.dtype)
        out, course = np.zeros((ROWS, program.output_starts[-1])), np.array([range(ROWS), [1] * ROWS], np.int32)
        arrays = *course, inputs.T.copy(), out
        addresses = np.array([x.ctypes.data for x in arrays])
        assert code.sweep(inputs.dtype, lanes).run(addresses.ctypes.data, 0, ROWS)
        return out.T

    return run


class Refusing:
    """So that the narrow engine must answer every row itself."""

    footprint = base.Footprint(0, 0, 8, 1, 1)


def narrow(program):
    return Narrow(program, TABLES, Refusing, narrow_least(program), forced=True)


def with_wide_vectors(program):
    return tape.TapeExecutable(program, circuit_of(program, TABLES, LIMIT), None, unroll=True, wide_vectors=True)


def in_wide_numbers(program):
    executable = tape.build(program, TABLES, LIMIT)
    executable.worker = lambda: tape._Worker(executable, executable.tape, flags=0)
    return executable


BACK_ENDS = {
    "numpy": on_cpu(lambda program: Dense(program, TABLES)),
    "tape": on_cpu(lambda program: tape.build(program, TABLES, LIMIT)),
    "tape-wide": on_cpu(in_wide_numbers),
    "tape-polished": on_cpu(lambda program: tape.build(program, TABLES, LIMIT, Effort.POLISH)),
    "tape-unrolled": on_cpu(with_wide_vectors),
    "narrow": on_cpu(narrow),
    **{f"generated-{lanes}": generated(lanes) for lanes in (1, 8)},
    **{
        f"jax-{lowering}-{kind}": on_jax(lowering, kind)
        for lowering in ("dense", "tape")
        for kind in ("Plain", "Wider")
    },
}


@pytest.mark.parametrize("op", Op, ids=lambda op: op.name)
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_each_operation(back_end, op):
    program, inputs = example(op)
    assert op in {step.op for step in program.steps}
    if back_end == "narrow" and op not in NARROW.operations:
        with pytest.raises(ep.QueryError, match=f"needs the operation {op.name}, which backend='narrow' does not"):
            BACK_ENDS[back_end](program, inputs)
        return
    if back_end.startswith("generated") and op is Op.DRAW:
        groups = (Group(4, True),), (Group(1, True),)
        assert Generated.of(once(Function(program, TABLES, *groups)), inputs.dtype) is None
        return
    expected = np.stack([reference(program, column) for column in inputs.T], 1)
    np.testing.assert_allclose(BACK_ENDS[back_end](program, inputs), expected, rtol=1e-12, atol=1e-15)


def test_derivatives_and_negative_numbers_are_refused_where_they_would_be_wrong():
    b = Builder(SIZES)
    x = b.input(Role.WEIGHTS, 0, (0,))
    with pytest.raises(ep.QueryError, match="needs derivatives"):
        narrow(b.finish([x], is_derivative=True))
    with pytest.raises(ep.QueryError, match="needs negative numbers, which backend='numpy'"):
        Dense(b.finish([b.contract([x, b.input(Role.TANGENT, 0, (0,))])]), TABLES)


@pytest.mark.parametrize("back_end", ["numpy", "tape", "narrow", "jax-dense-Plain"])
def test_a_table_may_be_an_input_of_each_row(back_end):
    program, inputs = example(Op.SUM)
    program = program.with_tables_as_inputs([1], per_row=True)
    assert program.signature.spans[Role.TABLE, 1] == slice(11, 23)
    inputs = np.vstack([inputs, RNG.random((12, ROWS))])
    expected = np.stack([reference(program, column) for column in inputs.T], 1)
    np.testing.assert_allclose(BACK_ENDS[back_end](program, inputs), expected, rtol=1e-12)
