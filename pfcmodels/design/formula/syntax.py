"""Formula text to terms, with R's dot and backticks.

Sums are read here, because patsy recurses once per term and overflows near 500. Each product
(`:`, `*`, `/`, `**`) goes to patsy for its algebra.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import reduce
from keyword import iskeyword
from math import comb, prod

import patsy

from ...numerics.checks import TooLargeError, require_memory

Term = tuple[str, ...]
"""The factors of one term. Each is a column name or Python code."""

MAX_TERMS = 250_000
"""The most terms that one product may expand to."""

_TOKEN = re.compile(
    r"""\s*(?:`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\W\d][\w.]*"""
    r"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\*\*|//|!=|%(?:/|in)?%|\S)"
)
_QUOTED = re.compile(r"""Q\(\s*(["'])((?:(?!\1).)*)\1\s*\)""")
_PRODUCTS = {":": ":", "*": "*", "/": "/", "**": "**", "^": "**"}
_FROM_R = {"^": "**", "as.factor": "factor", "is.na": "isna", "Boundary.knots": "boundary_knots"}
_LOGICAL = {"&": " and ", "|": " or ", "!": " not "}
"""Python's words have the precedence that R gives these signs."""
_NOT_IN_PYTHON = {"%%": "%", "%/%": "//", "%in%": "g.isin([...]), or a:b for nesting"}


def quoted(name: str) -> str:
    """The column as it is written in a formula."""
    return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"


class Formula:
    """A formula's response, and its terms once the columns of the dot are known."""

    def __init__(
        self, text: str, columns: Collection[str], nrows: int, one_sided: bool = False
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f'The formula must be text such as "y ~ .", not {type(text).__name__}.')
        self.text, self._columns, self._nrows = text, columns, nrows
        self.code: dict[str, str] = {}
        """Python code for each factor that is not simply a column."""
        self.written: dict[str, None] = {}
        """Every factor that the formula spells out, subtracted ones included."""
        self._has_one = self._bare_numbers = False
        sides = self._split(_TOKEN.findall(text), {"~"})
        self._dot: list[Term] | None = None
        if one_sided:
            if len(sides) > 2 or (sides[1:] and sides[0][1]):
                raise ValueError(f'adjust={text!r} must name its terms, as in "age + C(batch)".')
            self._right = sides[-1][1]
            return
        if len(sides) != 2 or not sides[0][1] or not sides[1][1]:
            raise ValueError(f'The formula {text!r} must have the form "response ~ predictors".')
        left, self._right = sides[0][1], sides[1][1]
        self.response = "".join(left).strip().replace("`", "")
        """The left side as it is shown."""
        self.is_censored = False
        self.parts = [(label, self._factor(own)) for label, own in self._responses(left)]
        """The factors of the left side, each with any keyword that it was given under."""
        self.written.clear()

    def _responses(self, tokens: Sequence[str]) -> list[tuple[str, Sequence[str]]]:
        """One response; or those of a + b, cbind(a, b) or Surv(time, event)."""
        words = [token.strip() for token in tokens]
        if "".join(tokens).strip() in self._columns:
            return [("", tokens)]
        pieces = self._split(tokens, {"+"})
        function = words[0].rpartition(".")[2]
        is_call = words[1:2] == ["("] and words[-1] == ")" and len(self._split(tokens, {")"})) == 2
        if is_call and function in ("cbind", "Surv"):
            pieces, self.is_censored = self._split(tokens[2:-1], {","}), function == "Surv"
        elif len(pieces) == 1:
            return [("", tokens)]
        parts: list[tuple[str, Sequence[str]]] = []
        for _, own in pieces:
            if not own:
                raise ValueError(f"The left side of {self.text!r} lacks a variable.")
            if own[0].strip() == "Surv" and own[1:]:
                raise ValueError(
                    f"In {self.text!r}, Surv(time, event) must stand alone on the left."
                )
            signs = [token.strip() for token in own[1:3]]
            is_named = len(signs) == 2 and signs[0] == "=" != signs[1]
            parts.append((own[0].strip().strip("`"), own[2:]) if is_named else ("", own))
        return parts

    def terms(self, dot: Iterable[str] | None) -> list[Term]:
        self._dot = None if dot is None else [(name,) for name in dot]
        terms = self._sum(self._right)
        if self._has_one and "1" in self._columns and self._bare_numbers:
            raise ValueError(
                f"In {self.text!r}, 1 could be the intercept or the column of that name. Write "
                "numbered columns in backticks, as in `1` + `2`."
            )
        return terms

    def _split(self, tokens: Sequence[str], at: Collection[str]) -> list[tuple[str, list[str]]]:
        """The pieces between the operators `at` outside brackets, each with its operator."""
        pieces: list[tuple[str, list[str]]] = [("", [])]
        depth = 0
        for token in tokens:
            word = token.lstrip()
            depth += (word in "([{") - (word in ")]}")
            if depth < 0:
                break
            if depth == 0 and word in at:
                pieces.append((word, []))
            else:
                pieces[-1][1].append(token)
        if depth:
            raise ValueError(f"The brackets in the formula {self.text!r} do not match.")
        return pieces

    def _sum(self, tokens: Sequence[str]) -> list[Term]:
        if len(self._split(tokens, {"|"})) > 1 and "".join(tokens).strip() not in self._columns:
            raise ValueError(
                f"'|' in {self.text!r} is not supported. For rows that belong together pass "
                'groups="column"; for covariates, adjust="a + b". For a logical or, write I(a | b).'
            )
        terms: dict[Term, Term] = {}
        for sign, piece in self._split(tokens, {"+", "-"}):
            text = "".join(piece).strip()
            self._has_one |= text == "1"
            if (text, sign) == ("1", "-") or (
                text == "0" and (sign != "-" or "0" in self._columns)
            ):
                raise ValueError(
                    f"These models always have an intercept. Remove '{sign}{text}' from the "
                    f"formula; a column of that name is written `{text}`."
                )
            if text in ("0", "1") or not (sign or text):
                continue
            for term in self._product(piece):
                key = term if len(term) == 1 else tuple(sorted(term))
                if sign == "-":
                    terms.pop(key, None)
                else:
                    terms.setdefault(key, term)
        return list(terms.values())

    def _product(self, tokens: Sequence[str]) -> list[Term]:
        pieces = self._split(tokens, _PRODUCTS)
        if len(pieces) == 1:
            return self._operand(tokens)
        aliases: dict[str, str] = {}
        text, sizes = "", [0]
        for operator, piece in pieces:
            text += _PRODUCTS.get(operator, "")
            if _PRODUCTS.get(operator) == "**":
                power = "".join(piece).strip()
                if not power.isdecimal() or int(power) == 0:
                    raise ValueError(
                        f"'{operator}{power}' in a formula crosses terms and needs a positive "
                        "whole number. For arithmetic, write I(x**0.5)."
                    )
                order = min(int(power), max(sizes[-1], 1))
                text += str(order)
                sizes[-1] = sum(comb(sizes[-1], k + 1) for k in range(order))
                continue
            terms = self._operand(piece)
            if not terms:
                raise ValueError(f"'{''.join(piece).strip()}' in {self.text!r} has no terms.")
            sizes.append(len(terms))
            text += _balanced(
                [
                    ":".join(aliases.setdefault(f, f"v{len(aliases)}") for f in term)
                    for term in terms
                ]
            )
        self._check_size(prod(sizes[1:]), "".join(tokens).strip())
        factors = list(aliases)
        crossed = patsy.ModelDesc.from_formula(f"0 + {text}").rhs_termlist
        return [tuple(factors[int(f.code[1:])] for f in term.factors) for term in crossed]

    def _check_size(self, count: int, text: str) -> None:
        what = f"{text!r} has {count:,} terms"
        remedy = "Cross fewer columns, as in 'y ~ . + (a + b + c)**2'."
        if count > MAX_TERMS:
            size = 8 * min(count, 10**30) * self._nrows / 1e9
            raise TooLargeError(f"{what} ({size:,.1f} GB); the limit is {MAX_TERMS:,}. {remedy}")
        require_memory(count * self._nrows, f"{what} and", remedy)

    def _operand(self, tokens: Sequence[str]) -> list[Term]:
        words = [token.strip() for token in tokens]
        if not words:
            raise ValueError(f"An operator in the formula {self.text!r} lacks an operand.")
        if words == ["."]:
            if self._dot is None:
                raise ValueError(f"The dot has no meaning in adjust={self.text!r}. Name the terms.")
            return self._dot
        if words[0] == "(" and words[-1] == ")" and len(self._split(tokens, {")"})) == 2:
            return self._sum(tokens[1:-1])
        return [(self._factor(tokens),)]

    def _factor(self, tokens: Sequence[str]) -> str:
        name = "".join(tokens).strip()
        if len(tokens) == 1 and name[0] == "`" and len(name) > 1:
            name = name[1:-1]
        elif match := _QUOTED.fullmatch(name):
            name = match[2]
        elif name not in self._columns:
            code = self._code(name, tokens)
            # patsy's spacing makes 'log( x )' and 'log(x)' one factor.
            name = name.replace("`", "") if "`" in name else _patsy_name(name)
            self.code[name] = code
        else:
            self._bare_numbers |= name.isdecimal()
        self.written[name] = None
        return name

    def _code(self, name: str, tokens: Sequence[str]) -> str:
        """Python code, with R's precedence for &, | and ! wherever that is the only reading."""
        words, python = [token.strip() for token in tokens], list(map(self._python, tokens))
        for word in _NOT_IN_PYTHON.keys() & words:
            raise ValueError(f"{word} in {name!r} is not supported. Write {_NOT_IN_PYTHON[word]}.")
        code = "".join(python).strip()
        if _LOGICAL.keys().isdisjoint(words) or {"and", "or", "not"}.intersection(words):
            return code
        as_python, as_r = _tree(code), _tree("".join(map(_LOGICAL.get, words, python)).strip())
        # k & 1 == 1 is surely Python, and a > 0 & b < 1 is surely R.
        if as_r is None or _compares(as_r, lambda own: not re.search(r"[^\W\d]", ast.unparse(own))):
            return code
        rewritten = ast.unparse(_Elementwise().visit(as_r))
        if as_python is None or _compares(as_python, lambda own: len(own.ops) > 1):
            return rewritten
        if ast.unparse(as_python) == rewritten:
            return code
        raise ValueError(
            f"R and Python read {name!r} differently. Put brackets around each operand of & and |."
        )

    def _python(self, token: str) -> str:
        """Write as Q("name") any column that Python would not read as one name."""
        word = token.lstrip()
        if word in _FROM_R and word not in self._columns:
            return f" {_FROM_R[word]}"
        if word[0] == "`":
            return f" Q({word[1:-1]!r})"
        if word[0].isalpha() and word not in ("if", "else", "and", "or", "not", "in", "is"):
            parts = word.split(".")
            for end in range(len(parts), 0, -1):
                name = ".".join(parts[:end])
                if name in self._columns and (end > 1 or iskeyword(name) or not name.isascii()):
                    return f" Q({name!r}){word[len(name) :]}"
        return token


class _Elementwise(ast.NodeTransformer):
    """`and`, `or` and `not` as the operations on columns."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, operator, b), map(self.visit, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return ast.Call(ast.Name("logical_not"), [self.visit(node.operand)], [])


def _tree(code: str) -> ast.Expression | None:
    try:
        return ast.parse(code, mode="eval")
    except SyntaxError:
        return None


def _compares(tree: ast.AST, test: Callable[[ast.Compare], bool]) -> bool:
    return any(isinstance(node, ast.Compare) and test(node) for node in ast.walk(tree))


def _patsy_name(code: str) -> str:
    try:
        return patsy.EvalFactor(code).name()
    except patsy.PatsyError:
        return code


def _balanced(terms: Sequence[str]) -> str:
    """The sum as a balanced tree, which patsy reads with shallow recursion."""
    if len(terms) <= 32:
        return f"({'+'.join(terms)})"
    half = len(terms) // 2
    return f"({_balanced(terms[:half])}+{_balanced(terms[half:])})"
