"""Source text with a slip of the hand in it, which Python itself still accepts."""

import re
import warnings

from tests.support.programs import imported
from tilefoundry import TileFoundryError
from tilefoundry.utils.errors import InternalError

_TOKEN = re.compile(r"""[A-Za-z_]\w*|\d+\.?\d*|"[^"\n]*"|'[^'\n]*'|[-+*/%<>=@]=?|//|\.\.\.|[:,]""")
_ODD = (
    *("0", "1", "-1", "7", "99", "0.5", "1e99", "None", "True", "()", "[]", "(0,)", "[1, 0]", "{}", "{1}", "...", "''"),
    *("'i32'", "'bool'", "'f64'", "'f4e2m1'", "'sum'", "tf", "range", "tile", "len", "(lambda: 0)", "2**62", "1j"),
    *("+", "-", "*", "/", "//", "%", "@", "<", "==", "and", "or not", "if 1 else", "in", "is", "&", ",", ":", ""),
)


def mutated(text, dice):
    """The text with one change after its last decorator."""
    head, body = re.fullmatch(r"(?s)(.*\n@[^\n]*\ndef \w+)(.*)", text).groups()
    while True:
        tokens, lines = list(_TOKEN.finditer(body)), body.splitlines(keepends=True)
        token, other, at = dice.choice(tokens), dice.choice(tokens), dice.randrange(1, len(lines))
        new = dice.choice([other[0], other[0], dice.choice(_ODD), dice.choice(_ODD), token[0][:-1], f"-{token[0]}"])
        moved = dice.choice([[], [lines[at]] * 2, [lines[at][4:]], [lines[-1], lines[at]]])
        changed = body[: token.start()] + new + body[token.end() :]
        changed = changed if dice.random() < 0.9 else "".join(lines[:at] + moved + lines[at + 1 :])
        if changed != body and _is_one_function(head + changed, changed):
            return head + changed


def _is_one_function(text, body):
    with warnings.catch_warnings(action="error"):
        try:
            compile(text, "mutated", "exec")
        except (SyntaxError, Warning):
            return False
    return not re.search(r"\n\S", body) and "=" not in body.partition("\n")[0]  # Python would run those itself


def defined(text):
    """Its globals; or None if it is refused, as it must be, with an error of ours that points into it."""
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return imported(text)
    except TileFoundryError as error:
        assert not isinstance(error, InternalError) and error.span.file.startswith("<script"), error
        return None
