"""Generates versions and ranges from few numbers, so that they often meet at their edges."""

SIGNS = ("", "=", "<", "<=", ">", ">=", "~", "^")
HELM_SIGNS = (*SIGNS, "!=", "~>", "=>", "=<")


def suffixes(rng):
    prerelease = rng.choice(["-0", "-alpha", "-rc.1", "-rc.2", "-rc.10"]) if rng.random() < 0.3 else ""
    return prerelease + (rng.choice(["+a", "+b.1"]) if rng.random() < 0.1 else "")


def version(rng):
    return ".".join(rng.choices("0012", k=3)) + suffixes(rng)


def pattern(rng):
    numbers = rng.choices("0012xX*", [6, 6, 12, 12, 2, 1, 1], k=rng.choice([1, 2, 3, 3, 3]))
    return "v" * (rng.random() < 0.1) + ".".join(numbers) + suffixes(rng)


def version_range(rng, signs):
    def term():
        sign = rng.choice(signs)
        return sign + " " * bool(sign and rng.random() < 0.2) + pattern(rng)

    def alternative():
        first = f"{pattern(rng)} - {pattern(rng)}" if rng.random() < 0.1 else term()
        return rng.choice([" ", ",", ", "]).join([first, *(term() for _ in range(rng.choice([0, 0, 1, 2])))])

    alternatives = [alternative() for _ in range(rng.choice([1, 1, 1, 2]))]
    # Helm takes a "||" without spaces for a part of a hyphen range beside it, and refuses the range.
    return (" || " if " - " in "".join(alternatives) else rng.choice(["||", " || "])).join(alternatives)
