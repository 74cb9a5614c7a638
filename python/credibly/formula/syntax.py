"""The words of a formula, and the check that an expression is one that we allow.

No text is ever run as Python. Names and strings become placeholders, so that they may hold any
character. What is left is parsed, checked against the lists here, and then only interpreted.
"""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from credibly.errors import InputError, counted

MAX_CHARACTERS, MAX_NODES = 200_000, 500

_UNARY = "abs ceil cos exp expm1 floor log log10 log1p log2 sign sin sqrt tan tanh"
ELEMENTWISE: dict[str, Any] = {"I": np.positive} | {
    name: getattr(np, name) for name in (*_UNARY.split(), "maximum", "minimum", "power")
}
LEARNT = ("center", "scale")
# These make a whole factor, so nothing can be computed from them. Their options are literals.
OUTERMOST = {
    "C": ("reference", "levels"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "offset": (),
}
FUNCTIONS = (*OUTERMOST, *LEARNT, *ELEMENTWISE)
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.In: np.isin,
    ast.NotIn: lambda values, choices: ~np.isin(values, choices),
}

_KEYWORDS = {word: word for word in ("True", "False", "and", "or", "not", "in", ".")}
_KEYWORDS |= {"TRUE": "True", "FALSE": "False", "np.pi": repr(np.pi)}
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# Anything but spaces and ASCII punctuation, so that every script's letters and accents pass.
_LETTER = r"[^\s!-\-/:-@\[-^`{-~]"
_NUMBER = rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_LETTER})"
_TOKEN = (
    rf"(?s)Q\(\s*(?P<asked>{_STRING})\s*\)|`(?P<quoted>(?:\\.|[^`\\])*)`|(?P<string>{_STRING})"
    rf"|(?P<number>{_NUMBER})|(?P<word>{_LETTER}+)(?P<use>\s*\(|\s*=(?!=))?|\s+|."
)
_PARTS = (
    "A formula cannot be cut into parts by |, as other packages do for instruments or absorbed "
    "effects. Group effects go in brackets, as in (1 | group). For a fixed effect of each group, "
    "pass absorb= to fit, or add C(group). For a logical or, write I(a | b)."
)
_ADVICE = {
    "cbind": "Put the successes left of ~, and pass trials=.",
    "factor": "Write C(...).",
    "ns": "For a natural spline, pass basis={name: Spline(df)}.",
}


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    if re.fullmatch(f"{_LETTER}+", name) and not (name in _KEYWORDS or re.match(_NUMBER, name)):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


class Words:
    """Stands `v0`, `v1`, ... in for the names of columns, and `s0`, `s1`, ... for strings."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """Each column's placeholder."""
        self.meanings: dict[str, str] = {}
        """What each placeholder stands for."""
        self._strings: dict[str, str] = {}

    def for_name(self, name: str) -> str:
        return self._placeholder(name, "v", self.names)

    def _placeholder(self, text: str, prefix: str, known: dict[str, str]) -> str:
        self.meanings[known.setdefault(text, f"{prefix}{len(known)}")] = text
        return known[text]

    def hide(self, text: str, inside: bool) -> str:
        """`text` with placeholders. `inside` says that it is an expression, not a whole formula."""
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"The formula is longer than the limit, {MAX_CHARACTERS:,} characters."
            )
        parts, computing = [], [inside]
        for token in re.finditer(_TOKEN, text):
            is_bar = token[0] == "|" and not computing[-1]
            if is_bar and len(computing) == 1:
                raise InputError(_PARTS)
            part = "|" if is_bar else self._hidden(token, text)
            if part[-1] in "({":
                computing.append(computing[-1] or part != "(")
            elif part in ")}" and len(computing) > 1:
                computing.pop()
            parts.append(part)
        return "".join(parts).strip()

    def _hidden(self, token: re.Match[str], text: str) -> str:
        word, use, whole = token["word"], (token["use"] or "").strip(), token[0]
        if token["asked"] is not None:
            return f" {self.for_name(_unescaped(token['asked'][1:-1]))} "
        if token["quoted"] is not None:
            return f" {self.for_name(_unescaped(token['quoted']))} "
        if token["string"] is not None:
            return f" {self._placeholder(_unescaped(whole[1:-1]), 's', self._strings)} "
        if word in _KEYWORDS:
            return f"{_KEYWORDS[word]} {use}".strip()
        if use == "(":
            return _function(word) + use
        if use == "=":
            if not any(word in options for options in OUTERMOST.values()):
                raise InputError(
                    f"{text!r:.200} has {word}=, which no function takes. To compare, use ==."
                )
            return word + use
        if word is not None:
            return self.for_name(word)
        if whole in "`'\"#\\$;@":
            raise InputError(
                f"{text!r:.200} has a stray {whole} at position {token.start()}. A name that is "
                "not a plain word goes in backticks, with \\` for a backtick of its own."
            )
        # Python's own ^, & and | bind in ways that nobody who writes a formula expects.
        return {"^": "**", "&": " and ", "|": " or "}.get(whole, " " if whole.isspace() else whole)

    def show(self, hidden: str) -> str:
        """The reverse of `hide`."""

        def spelt(match: re.Match[str]) -> str:
            text = self.meanings[match[0]]
            if match[0][0] == "v":
                return quoted(text)
            mark = '"' if "'" in text else "'"
            return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark

        return re.sub(r"\b[vs]\d+\b", spelt, hidden)


@lru_cache(maxsize=32)
def has_group_terms(text: str) -> bool:
    """Whether a formula has any such as (1 | group)."""
    return "|" in text and "|" in Words().hide(text, inside=False)


def _unescaped(text: str) -> str:
    return re.sub(r"""\\([`'"\\])""", r"\1", text)


def _function(word: str) -> str:
    name = re.sub(r"^(np|numpy)\.", "", word)
    if name in (*FUNCTIONS, "Treatment"):
        return name
    advice = _ADVICE.get(name, f"The functions are {', '.join(FUNCTIONS)}.")
    if name.rpartition(".")[2] in ("mean", "std", "sd", "median", "min", "max", "sum"):
        advice = (
            "It would be computed afresh from any new rows, and so change the model. Use center() "
            "or scale(), which are learnt once, or write the number itself."
        )
    raise InputError(f"A formula cannot call {word:.80}(). {advice}")


class Tree:
    """A checked expression."""

    def __init__(self, text: str) -> None:
        self.words, self._text = Words(), text
        self.transforms: list[ast.Call] = []
        """Each `center` and `scale`, after any that are inside it."""
        hidden = self.words.hide(text, inside=True)
        if hidden.count("(") > MAX_NODES or len(re.findall(r"[-+*/%]|not", hidden)) > MAX_NODES:
            raise InputError(f"{text!r:.100} has more than {MAX_NODES} operations, the limit.")
        try:
            root = ast.parse(hidden, mode="eval").body
            self.text = self.words.show(ast.unparse(root))
            self.function, self.options = None, dict[str, Any]()
            """Any function that makes a whole factor, and its options. `root` is its argument."""
            if isinstance(root, ast.Call) and _called(root) in OUTERMOST:
                self.function, self.options = _called(root), self._options(root)
                root = root.args[0]
            self._check(root)
        except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
            raise InputError(f"{text!r:.200} is not an expression that can be read.") from error
        self.root = root
        self.value_text = self.words.show(ast.unparse(root))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(self.words.names)

    @property
    def column(self) -> str | None:
        """The column's name, if `root` is nothing else."""
        return self.names[0] if isinstance(self.root, ast.Name) and self.names else None

    @property
    def name(self) -> str:
        """What the model's columns are named after."""
        return self.text if self.function or self.column is None else self.column

    @property
    def is_comparison(self) -> bool:
        """Whether its value is true or false."""
        node = self.root
        while isinstance(node, ast.Call) and _called(node) == "I":
            node = node.args[0]
        is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        return is_negation or isinstance(node, ast.Compare | ast.BoolOp)

    def _refusal(self, node: ast.AST, reason: str = "is not allowed in a formula") -> InputError:
        part = self.words.show(ast.unparse(node))
        return InputError(f"In {self._text!r:.200}, {part:.100} {reason}.")

    def _check(self, node: ast.expr) -> None:
        children: list[ast.expr] = []
        match node:
            case ast.Name(id=name) if name in self.words.meanings:
                pass
            case ast.Constant(value=int() | float() as number):
                float(number)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                children = [operand]
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                children = [left, right]
            case ast.BoolOp(_, values):
                children = values
            case ast.Compare(left, [ast.In() | ast.NotIn()], [ast.List(items) | ast.Tuple(items)]):
                children = [left]
                for item in items:
                    self.literal(item)
            case ast.Compare(left, ops, rights) if all(
                type(op) in OPERATORS and not isinstance(op, ast.In | ast.NotIn) for op in ops
            ):
                children = [left, *rights]
            case ast.Call(_, args, keywords) if _called(node) in (*LEARNT, *ELEMENTWISE):
                count = getattr(ELEMENTWISE.get(_called(node)), "nin", 1)
                if keywords or len(args) != count:
                    raise self._refusal(node, f"must have {counted(count, 'argument')}")
                children = args
            case ast.Call() if _called(node) in OUTERMOST:
                raise self._refusal(
                    node, "makes a whole factor, so it cannot be inside an expression"
                )
            case _:
                raise self._refusal(node)
        for child in children:
            self._check(child)
        if isinstance(node, ast.Call) and _called(node) in LEARNT:
            self.transforms.append(node)

    def _options(self, call: ast.Call) -> dict[str, Any]:
        allowed = OUTERMOST[_called(call)]
        given = dict(zip(allowed, call.args[1:], strict=False))
        given |= {str(one.arg): one.value for one in call.keywords}
        # An option that is given twice, or a spare one, leaves fewer names than arguments.
        count = len(call.args) - 1 + len(call.keywords)
        if not call.args or len(given) < count or given.keys() - allowed:
            expected = ", ".join(["values", *allowed])
            raise self._refusal(call, f"must have the arguments ({expected})")
        return {name: self.literal(value, name == "reference") for name, value in given.items()}

    def literal(self, node: ast.expr, reference: bool = False) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
                return -number
            case ast.Name(id=name) if name[0] == "s" and name in self.words.meanings:
                return self.words.meanings[name]
            case ast.List(items) | ast.Tuple(items):
                return [self.literal(item) for item in items]
            case ast.Call(ast.Name("Treatment"), [level], []) | ast.Call(
                ast.Name("Treatment"), [], [ast.keyword("reference", level)]
            ) if reference:
                return self.literal(level)
        raise self._refusal(node, "must be a number, a string in quotes, or a list of those")


@lru_cache(maxsize=256)
def tree_of(text: str) -> Tree:
    """Cached, because a factor is parsed again as its value, and for each of its transforms."""
    return Tree(text)


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", "")
