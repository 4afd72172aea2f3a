"""Helpers that render objects with the engine, without a cluster."""

from landscaper.api import names
from landscaper.base.errors import BadInput
from landscaper.engine.simulation.offline import render_offline
from tests.builders import blueprint, jinja, target, template


def call(function, argument):
    try:
        return function(argument)
    except BadInput as error:
        return error


def simulate(*objects):
    everything = [target("cluster", {"kubeconfig": "x"}), *objects]
    return render_offline(
        [obj | {"metadata": obj["metadata"] | {"namespace": "ns"}} for obj in everything], call
    )


def echo_imports(*imports, **fields):
    text = '{% set data = dict(imports | items | rejectattr("0", "eq", "cluster")) %}\n'
    text += template({"deployItems": [{"name": "main", "type": "t", "config": "{{ data }}"}]})
    return blueprint(imports=imports, deployExecutions=jinja(text), **fields)


def configs(result):
    assert not result.errors
    return {each["metadata"]["annotations"][names.PATH]: each["spec"].get("config") for each in result.items}
