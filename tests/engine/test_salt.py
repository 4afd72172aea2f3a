"""Digests from before the salt keep their items at rest, and give way to salted ones with a new secret."""

import pytest

from landscaper.engine.inputs.salt import Salt
from tests.builders import blueprint, installation, secret, typed_item
from tests.engine.test_renames import World


def app(size):
    files = blueprint(
        typed_item("mock", "login", export={"password": "{{ imports.password }}"}),
        typed_item("mock", "other", export={"size": "{{ imports.size }}"}),
        imports=["password", "size"],
    )
    wired = {"password": {"secretRef": {"name": "login", "key": "password"}}}
    return installation("app", files, imports=wired, values={"size": size})


def unsalted(monkeypatch, password):
    with monkeypatch.context() as patch:
        patch.setattr(Salt, "or_new", lambda salt: salt)
        return World().put(secret("login", password=password), app(1)).settle()


@pytest.mark.parametrize("sizes", [(2,), (2, 1, 3)])
def test_the_run_that_brings_the_salt_repeats_no_job(monkeypatch, sizes):
    world = unsalted(monkeypatch, "1234")
    world.applied.clear()
    for size in sizes:
        world.put(app(size)).settle()
    assert [name.split("-")[1] for name in world.applied] == ["other"] * len(sizes)


def test_a_password_that_is_changed_afterwards_cannot_be_guessed(monkeypatch):
    def digests(world):
        run = world.get("app").status.run
        return {run.inputs, run.content, *run.items.values()}

    world = unsalted(monkeypatch, "1234")
    before, guess = digests(world), digests(unsalted(monkeypatch, "4321"))
    assert digests(world.put(secret("login", password="4321")).settle()) & guess <= before
