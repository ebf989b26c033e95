"""What to change in a file that is refused, judged by the slips that people commonly make."""

import re
from typing import Final

_CURLY: Final = 'Use straight quotes (") in place of curly ones.'
_PLAIN_SPACE: Final = "Replace the no-break or wide space with a plain one."
_FENCE: Final = "Remove the ``` lines around the text."
_YAML: Final = {
    r"^ *\t": "Indent with spaces, not tabs.",
    r"^```": _FENCE,
    r"[\xa0\u3000]": _PLAIN_SPACE,
    r"^[ -]*\w+(：|:[^\s/])": "Write a plain colon and a space after the key.",
    r'"[^"\n]*\\[^"\\nt]': "Put text with backslashes in single quotes.",
    r"[“”]": _CURLY,
    r"""^[^"'\n]*\{\{""": "Put quotes around text that holds '{{'.",
    "": "Check its indentation, and quote text that starts with a sign or holds ': '.",
}
_JSON: Final = {
    r"[“”]": _CURLY,
    r"'": 'Use double quotes (").',
    r"```": _FENCE,
    r"[\xa0\u3000]": _PLAIN_SPACE,
    r"//|/\*|#": "JSON has no comments.",
    r",?\s*[\]}]": "Look for a comma or a missing value before the bracket.",
}
_VALUE: Final = {
    r"Expected `array[^`]*`, got `str`": "Write a list, such as [a, b].",
    r"Expected `(int|float)[^`]*`, got `str`": "Write the number alone, with no quotes or unit.",
    r"Expected .*, got `null`": "Give it a value, or leave the key out.",
    r"Unknown key '(\\xa0|\\u3000)": _PLAIN_SPACE,
}


def value_hint(mistake: str) -> str:
    """For text that parses, but does not fit its struct. The hint may be empty."""
    return next((hint for slip, hint in _VALUE.items() if re.match(slip, mistake)), "")


def yaml_hint(line: str) -> str:
    return next(hint for slip, hint in _YAML.items() if re.search(slip, line[:2_000]))


def json_hint(rest: str) -> str:
    """`rest` is the text from where the parser stopped. The hint may be empty."""
    return next((hint for slip, hint in _JSON.items() if re.match(slip, rest[:2_000])), "")
