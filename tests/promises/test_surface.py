from scripts.generate import PROMISED
from scripts.surface import surface


def test_nothing_that_was_public_has_gone_or_changed():
    promised = set(PROMISED.read_text().splitlines())
    assert {line.split()[0] for line in promised} == {
        "chart",
        "command",
        "field",
        "kind",
        "metric",
        "name",
        "python",
    }
    assert sorted(promised - surface()) == []
