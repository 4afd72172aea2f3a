"""Tests of how the files of large blueprints are stored, shared and deleted."""

import base64
import lzma

import orjson
import pytest

from landscaper.api import names
from landscaper.api.builtin import PART_KEY, Secret, content_of
from landscaper.base.errors import BadInput
from landscaper.deployer.redaction import Redactor
from landscaper.engine.core.writes import finalize_and_delete
from landscaper.engine.inputs.snapshots import SNAPSHOT_KEY, public_words
from landscaper.formats.compression import packed, unpacked, xz_decompressed
from landscaper.formats.folders import Folder
from landscaper.jobs.preview import Change
from tests.builders import blueprint, config_map, installation, item, ours, typed_item, wiring
from tests.large_charts import noise


def files_of(version, size=300_000):
    shown = config_map("{{ installation.name }}", version=version)
    reader = typed_item("mock", "reader", {"path": "files"})
    return blueprint(item("main", shown), reader, files={"files": {"large.bin": noise(size)}})


def app(files, **spec):
    return installation("app", Folder.from_inline(files).to_spec(), **spec)


def fleet(files):
    members = [{"name": name} for name in "abc"]
    return ours("Fleet", "app", spec={"template": app(files)["spec"], "members": members})


async def parts(tenant):
    """Returns the Secrets with packed files, and checks that no other Secret repeats those."""
    secrets = await tenant.all("Secret")
    found = [secret for secret in secrets if PART_KEY in secret["data"]]
    assert all(len(orjson.dumps(secret)) < 5000 for secret in secrets if secret not in found)
    return found


def packed_inline(listing, content=b""):
    value = lzma.compress(
        orjson.dumps({"version": 1, "unreadable": {}} | listing) + b"\n" + content, preset=0
    )
    return {"$type": "packed", "value": base64.b64encode(value).decode()}


def test_a_folder_is_the_same_in_every_form_and_a_small_one_is_not_packed():
    small = Folder({"a/b.txt": b"text", "empty": b""}, {"link": "leads nowhere"})
    assert small.to_spec() == small.to_inline()
    large = Folder({**small.files, "a/zeros": bytes(2**20)}, small.unreadable)
    read = Folder.from_inline(large.to_spec())
    assert len(orjson.dumps(large.to_spec())) < 1000
    assert (read.entries, read.digest) == (large.entries, large.digest)
    assert read.subfolder("a").digest == large.subfolder("a").digest


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (lambda: {"$type": "packed", "value": "?"}, "not base64"),
        (lambda: {"$type": "packed", "value": "AAAA"}, "damaged"),
        (lambda: packed_inline({"sizes": {}}) | {"blueprint.yaml": ""}, 'has "blueprint.yaml" too'),
        (lambda: packed_inline({"sizes": {"a": 2}}, b"x"), "damaged"),
        (lambda: packed_inline({"sizes": {"a": 2, "b": -1}}, b"x"), "damaged"),
        (lambda: packed_inline({"sizes": {"a": 0, "a/b": 0}}), "damaged"),
        (lambda: packed_inline({"sizes": {"../a": 0}}), "leads out"),
        (lambda: packed_inline({"version": 2}), "newer Landscaper"),
        (lambda: packed_inline({"sizes": dict.fromkeys(map(str, range(50_001)), 0)}), "50000 files"),
    ],
)
def test_wrong_packed_files_are_refused(tree, message):
    with pytest.raises(BadInput, match=message):
        Folder.from_inline(tree())


def test_unpacking_stops_at_its_limit():
    with pytest.raises(ValueError, match="too large"):
        xz_decompressed(lzma.compress(bytes(1001), preset=0), 1000)


def test_a_blueprint_that_no_installation_can_hold_names_the_way_out():
    with pytest.raises(BadInput, match=r"more than 1 MiB packed.*use blueprint\.source"):
        app(files_of("1", 1_100_000))


def test_a_plan_does_not_print_packed_files():
    before, after = (app(files_of(version)) for version in "12")
    (change,) = Redactor([]).changes([Change("update", "Installation app", before, after)])
    (field,) = change.fields
    assert field.before != field.after
    assert len(field.after) < 50


def test_a_state_that_repeats_itself_fits_into_a_secret():
    state = [noise(600_000)] * 2
    assert len(content := packed(state)) < 2**20
    assert unpacked(content) == state


def test_an_archive_in_the_blueprint_makes_no_word_public():
    assert "x7" not in public_words(Folder.from_inline(files_of("1")), [], ("tenant", "app"))


async def test_revisions_share_the_files_until_none_needs_them(in_memory):
    await in_memory.deploy(app(files_of("1"), revisionHistoryLimit=2))
    (first,) = await parts(in_memory)
    await in_memory.annotate("app", names.OPERATION, "reconcile")
    assert await parts(in_memory) == [first]
    await in_memory.deploy(app(files_of("2", 300_001), revisionHistoryLimit=2))
    await in_memory.patch("Installation", "app", {"spec": {"revision": 1}})
    await in_memory.holds("app", version="1")
    assert len(await parts(in_memory)) == 2
    for version in "345":
        await in_memory.deploy(
            app(blueprint(item("main", config_map("app", v=version))), revisionHistoryLimit=2)
        )
    assert await parts(in_memory) == []
    await in_memory.at_rest()


async def test_a_blueprint_that_was_stored_as_text_does_not_run_again_once_it_is_packed(in_memory):
    await in_memory.deploy(installation("app", files_of("1")))
    await in_memory.deploy(app(files_of("1")))
    assert await in_memory.runs("app") == [1]


async def test_children_use_the_files_of_their_parent_and_a_small_one_keeps_none(in_memory):
    children = [{"name": name, "blueprint": {"path": name}} | wiring() for name in ("large", "small")]
    small = blueprint(item("main", config_map("small")))
    await in_memory.deploy(
        app(blueprint(subinstallations=children, files={"large": files_of("1"), "small": small}))
    )
    assert len(await parts(in_memory)) == 1
    run = (await in_memory.get("Installation", "app/small"))["status"]["run"]
    stored = unpacked(content_of(await in_memory.get("Secret", run["snapshot"]))[SNAPSHOT_KEY])
    assert (stored["version"], stored["files"]) == (1, small)
    await in_memory.delete("app")
    assert await in_memory.all("Secret") == []


async def test_members_use_the_files_of_their_fleet_and_can_go_back_to_older_ones(in_memory):
    await in_memory.deploy(fleet(files_of("1")))
    assert len(await parts(in_memory)) == 1
    await in_memory.deploy(fleet(files_of("2")))
    await in_memory.holds("app-c", version="2")
    await in_memory.patch("Fleet", "app", {"spec": {"revision": 1}})
    await in_memory.holds("app-c", version="1")
    assert len(await parts(in_memory)) == 2
    await in_memory.at_rest()
    await in_memory.uninstall("app", "Fleet")
    assert await in_memory.all("Secret") == []


@pytest.mark.parametrize("owner", [app, fleet])
async def test_lost_files_are_stored_again(in_memory, owner):
    await in_memory.deploy(owner(files_of("1")))
    (lost,) = await parts(in_memory)
    for write in finalize_and_delete(Secret.model_validate(lost)):
        in_memory.cluster.write(write)
    await in_memory.deploy(owner(files_of("1")))
    assert [secret["data"] for secret in await parts(in_memory)] == [lost["data"]]
    await in_memory.at_rest()


@pytest.mark.parametrize("owner", [app, fleet])
async def test_the_files_outlast_a_deletion_that_is_undone(in_memory, owner):
    given = owner(files_of("1"))
    await in_memory.deploy(given)
    await in_memory.annotate("app", names.RESTORE, "true", given["kind"])
    await in_memory.delete("app", given["kind"])
    (left,) = await parts(in_memory)
    assert not left["metadata"].get("finalizers")
    await in_memory.deploy(given)
    (kept,) = await parts(in_memory)
    assert kept["metadata"]["uid"] == left["metadata"]["uid"]
    assert kept["metadata"]["finalizers"] == [names.SECRET_FINALIZER]


async def test_a_root_with_the_former_name_of_another_has_files_of_its_own(in_memory):
    files = blueprint(
        typed_item("mock", "reader", {"path": "files"}), files={"files": {"it": noise(300_000)}}
    )
    await in_memory.put(app(files))
    await in_memory.put(app(files, movedFrom="app") | {"metadata": {"name": "moved"}})
    await in_memory.put(app(files))
    await in_memory.put(app(files | {"notes": "another version"}))
    await in_memory.delete("moved")
    secrets = {secret.name: secret for secret in in_memory.cluster.all(Secret)}
    needed = {name for secret in secrets.values() for name in secret.needs}
    assert len(needed) == 2
    assert needed <= secrets.keys()
