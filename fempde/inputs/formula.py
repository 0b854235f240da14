"""Formulas that are mathematics and can never run code.

Python's parser supplies the syntax tree. Its nodes are translated, through a whitelist, into
steps of a stack machine on floating-point arrays, so 9^9^9^9 is infinity at once.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.functions import CONSTANTS, FUNCTIONS, OPERATORS, Comparison, Operation
from fempde.inputs.messages import counted, listed, shown, suggestion

MAX_LENGTH = 10_000
MAX_NESTING = 50

# Besides the power: what word processors make of a formula.
_SPELLINGS = {"^": "**", "\u2212": "-", "\u00d7": "*", "\u00b7": "*", "\u03c0": "pi"}

type _Step = float | str | tuple[Operation, int]
type Steps = tuple[_Step, ...]
"""A formula in postfix order: numbers, names, and operations with their counts of operands."""


def evaluate(steps: Steps, values: Mapping[str, Any]) -> Any:
    stack: list[Any] = []
    for step in steps:
        if isinstance(step, tuple):
            operation, count = step
            stack[-count:] = [np.asarray(operation(*stack[-count:]), dtype=float)]
        else:
            stack.append(values[step] if isinstance(step, str) else step)
    return stack[0]


class Formula:
    """A function of some of `variables`, such as "1 + sin(pi*x)^2".

    `names` holds the variables that it uses, and `where` begins its error messages.
    """

    def __init__(
        self, text: str, variables: Iterable[str] = ("x", "y", "z", "t"), where: str = "formula"
    ) -> None:
        self.text = text
        self.variables = tuple(variables)
        self.where = where
        self.steps: Steps = tuple(_Translator(text, self.variables, where).translate())
        self.names = frozenset(step for step in self.steps if isinstance(step, str))

    def __call__(self, **values: ArrayLike) -> Array:
        """The values, in the shape to which all arguments broadcast. They may be NaN or inf."""
        self.require_only(values)
        arrays = {name: np.asarray(value, dtype=float) for name, value in values.items()}
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        with np.errstate(all="ignore"):
            return np.full(shape, evaluate(self.steps, arrays), dtype=float)

    def require_only(self, available: Iterable[str]) -> None:
        """Refuses a formula that needs other variables, as one in z does on a square."""
        available = [name for name in available if name in self.variables]
        if missing := self.names.difference(available):
            if "D" not in missing:  # any formula of an equation may use it
                available = [name for name in available if name != "D"]
            raise InputError(
                f"{self.where}: {shown(self.text)} uses {listed(sorted(missing))}, "
                f"but here it can depend on {listed(available) or 'no variable'} only."
            )

    def __reduce__(self) -> tuple[type, tuple[str, tuple[str, ...], str]]:
        return Formula, (self.text, self.variables, self.where)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"


class _Translator:
    def __init__(self, text: str, variables: tuple[str, ...], where: str) -> None:
        self.text, self.variables, self.where = text, variables, where
        self.steps: list[_Step] = []
        if len(text) > MAX_LENGTH:
            raise InputError(f"{where}: a formula may have at most {MAX_LENGTH:,} characters.")
        if not text.strip():
            raise InputError(f"{where}: the formula is empty.")
        start = len(text) - len(text.lstrip())
        pieces = [" " if c.isspace() else _SPELLINGS.get(c, c) for c in text[start:]]
        self.source = "".join(pieces)
        # For each character of the source, its place in what the user typed.
        self.places = [place for place, piece in enumerate(pieces, start) for _ in piece]

    def translate(self) -> list[_Step]:
        if stray := re.search(r"[^\w +\-*/%().,<>=!]", self.source, re.ASCII):
            hint = " Join conditions with 'and' and 'or'." if stray[0] in "&|" else ""
            self.refuse(stray.start(), f"{stray[0]!r} has no meaning in a formula.{hint}")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.source, mode="eval")
        except SyntaxError as error:
            self.refuse((error.offset or 0) - 1, self.explain(error))
        except RecursionError, MemoryError:
            self.refuse(0, "the formula has too many terms, or is nested too deeply.")
        self.visit(tree.body, 0)
        return self.steps

    def explain(self, error: SyntaxError) -> str:
        if "too many nested" in error.msg:
            return f"a formula may be nested at most {MAX_NESTING} deep."
        if "never closed" in error.msg or "unmatched" in error.msg:
            return "this bracket has no partner."
        if re.search(r"\d,\d", self.source) and "leading zeros" in error.msg:
            return "write decimals with a point."
        if re.search(r"(\b[\d.]+|\)) *(?!and|or|e[-+]?\d)[a-zA-Z]", self.source):
            return "an operator is missing. Write products with *, as in 2*x."
        return "the formula does not parse." if error.offset else "the formula ends too early."

    def refuse(self, column: int, cause: str) -> NoReturn:
        place = self.places[min(column, len(self.places) - 1)]
        excerpt = self.text if len(self.text) < 78 else self.text[max(place - 30, 0) : place + 30]
        raise InputError(f"{self.where}: at character {place + 1} of {excerpt!r}: {cause}")

    def visit(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_NESTING:
            self.refuse(node.col_offset, f"a formula may be nested at most {MAX_NESTING} deep.")
        # A long sum is a deep tree, but is not nesting: walk down its left side in a loop.
        pending = []
        while isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            pending.append(node)
            node = node.left
        self.visit_term(node, depth)
        for binary in reversed(pending):
            self.visit(binary.right, depth + 1)
            self.steps.append((OPERATORS[type(binary.op)], 2))

    def visit_term(self, node: ast.expr, depth: int) -> None:
        match node:
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                if value > sys.float_info.max:
                    self.refuse(node.col_offset, "this number is too large.")
                self.steps.append(float(value))
            case ast.Name(id=name):
                self.steps.append(self.look_up(name, node.col_offset))
            case ast.UnaryOp(op=operator, operand=operand) if type(operator) in OPERATORS:
                self.apply(OPERATORS[type(operator)], [operand], depth)
            case ast.BoolOp(op=junction, values=operands):
                self.apply(OPERATORS[type(junction)], operands, depth)
            case ast.Compare(ops=tests) if all(type(test) in OPERATORS for test in tests):
                operation = Comparison(tuple(OPERATORS[type(test)] for test in tests))
                self.apply(operation, [node.left, *node.comparators], depth)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                self.apply(self.function(name, len(arguments), node.col_offset), arguments, depth)
            case ast.Call(func=ast.Constant() | ast.BinOp() | ast.Call()):
                self.refuse(node.col_offset, "write products with *, as in 2*(x + 1).")
            case ast.Tuple(elts=[_, *_]):
                self.refuse(node.col_offset, "a stray comma. Write decimals with a point.")
            case ast.IfExp():
                self.refuse(node.col_offset, "write a choice as where(condition, a, b).")
            case _:
                part = self.source[node.col_offset : node.end_col_offset]
                self.refuse(node.col_offset, f"{shown(part)} is not allowed in a formula.")

    def apply(self, operation: Operation, operands: list[ast.expr], depth: int) -> None:
        for operand in operands:
            self.visit(operand, depth + 1)
        self.steps.append((operation, len(operands)))

    def look_up(self, name: str, column: int) -> float | str:
        if name in self.variables:
            return name
        if name in FUNCTIONS:
            self.refuse(column, f"{name} is a function: write {name}(...).")
        if name not in CONSTANTS:
            hint = suggestion(name, [*self.variables, *CONSTANTS])
            if "D" in self.variables and name not in ("x", "y", "z", "t"):
                hint += " A number to infer must be declared in [unknowns]."
            self.refuse(column, f"the name {shown(name)} is unknown here. {hint}")
        return CONSTANTS[name]

    def function(self, name: str, count: int, column: int) -> Operation:
        if name in self.variables or name in CONSTANTS:
            self.refuse(column, f"{name} is not a function. For a product write {name}*(...).")
        if name not in FUNCTIONS:
            self.refuse(column, f"unknown function {shown(name)}. {suggestion(name, FUNCTIONS)}")
        operation, wanted = FUNCTIONS[name]
        if count != (wanted or max(count, 2)):
            takes = counted(wanted, "argument") if wanted else "2 or more arguments"
            self.refuse(column, f"{name} takes {takes}, not {count}.")
        return operation
