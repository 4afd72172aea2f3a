"""A secret is masked however it was escaped, and however often."""

import base64
import html
import json
import random
import shlex
from urllib.parse import quote

import pytest

from landscaper.base.masking import masked

SECRETS = (
    *("Tr0ub4dor&3horse", "pässw0rd<ß>\U0001f511ключ", 'it\'s "quoted"\\now', "first\nsecond\tthird"),
    *("100%41sure&amp;fine", "AKIA+slash/equal=", "dollar${brace}"),
)


def go_json(text):
    encoded = json.dumps(text, ensure_ascii=False)
    return encoded.replace("&", "\\u0026").replace("<", "\\u003c").replace(">", "\\u003e")


ESCAPES = (
    *(go_json, json.dumps, repr, ascii, html.escape, shlex.quote),
    lambda text: quote(text, safe=""),
    lambda text: repr(text.encode()),
    lambda text: "'" + text.replace("'", "''") + "'",
    lambda text: json.dumps(text).replace("/", "\\/").replace("${", "$${"),
)


@pytest.mark.parametrize("secret", SECRETS)
def test_any_nesting_of_escapes_is_masked_and_the_rest_is_kept(secret):
    chance = random.Random(secret)
    for _ in range(300):
        text = f"BEFORE:{secret}:AFTER"
        for escape in chance.choices(ESCAPES, k=chance.randint(1, 5)):
            text = escape(text)
        shown = masked(text, [secret])
        before, mask, after = shown.partition("***")
        assert mask, text
        assert text.startswith(before)
        assert text.endswith(after)
        # All that is left between the two markers is the colons, however those were escaped.
        assert before.partition("BEFORE")[2].strip("%253A") in (":", ""), shown
        assert after.partition("AFTER")[0].strip("%253A") in (":", ""), shown


def test_base64_is_masked_around_json_and_when_decoded():
    secret = "Tr0ub4dor&3horse"
    assert "***" in masked(base64.b64encode(go_json({"auth": secret}).encode()).decode(), [secret])
    assert masked(f"bad {secret}", [base64.b64encode(secret.encode()).decode()]) == "bad ***"


@pytest.mark.parametrize("unit", ["\\", "%25", "&amp;", "'", "\\u005c", " ", "%", "\\x5c"])
def test_a_long_text_of_nothing_but_escapes_is_masked(unit):
    assert masked(unit * 200_000 + "z a\\u0026bcd", ["a&bcd"]).endswith("***")
