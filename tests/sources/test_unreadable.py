"""Tests that what a checkout lacks fails those who read it, and prunes nothing."""

import pytest

from landscaper.base.errors import BadInput
from landscaper.formats import yaml
from landscaper.formats.folders import Folder
from landscaper.sources.blueprint_folders import packed_folder
from landscaper.sources.build.checkouts import write_folder
from tests.builders import as_file, blueprint, chart, config_map, installation, source, typed_item, unplaced
from tests.remotes import GitRepository
from tests.sources.polling import poll
from tests.sources.test_sources import folder_item


def manifest(name):
    return yaml.dump(unplaced(config_map(name)))


async def test_a_template_whose_file_has_moved_prunes_nothing(tenant, repository):
    def release(name, source):
        return typed_item("helm", source=source) | {"config": {"name": name, "namespace": tenant.namespace}}

    template = manifest("{{ .Release.Name }}-linked")
    await repository.commit(
        {"app": blueprint(release("own", {"path": "chart"})) | {"chart": chart(), "it.yaml": template}}
    )
    (repository.folder / "app/chart/templates").mkdir(exist_ok=True)
    (repository.folder / "app/chart/templates/it.yaml").symlink_to("../../it.yaml")
    await repository.commit({})
    own = installation("own", {})
    own["spec"]["blueprint"] = {"source": {"name": "platform", "path": "app"}}
    named = installation("named", blueprint(release("named", {"name": "platform", "path": "app/chart"})))
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(own, named)

    await repository.git("mv", "app/it.yaml", "app/moved.yaml")
    planned = await tenant.cli("plan", "--source", f"platform={repository.folder}")
    assert 'templates/it.yaml" is a link to "../../it.yaml"' in planned.out + planned.err
    await repository.commit({})
    await poll(tenant)
    for name in ("own", "named"):
        await tenant.fails(name, 'templates/it.yaml" is a link to "../../it.yaml", which does not exist')
        assert await tenant.get("ConfigMap", f"{name}-linked")

    await repository.git("rm", "app/chart/templates/it.yaml")
    await repository.commit({})
    await poll(tenant)
    for name in ("own", "named"):
        await tenant.gone(f"{name}-linked", "ConfigMap")


async def test_a_folder_that_becomes_a_submodule_prunes_nothing(tenant, repository):
    await repository.commit({"app": {"own.yaml": manifest("own"), "library": {"it.yaml": manifest("it")}}})
    remote = {"url": str(repository.folder)}
    await tenant.put(source("platform", git=remote))
    await tenant.deploy(installation("app", blueprint(folder_item("app"))))
    uid = await tenant.uid("ConfigMap", "it")
    library = GitRepository(repository.folder.parent / "library")
    library.folder.mkdir()
    await library.git("init")
    await library.commit({"it.yaml": manifest("it")})
    await repository.git("rm", "-r", "app/library")
    await repository.git("-c", "protocol.file.allow=always", "submodule", "add", "../library", "app/library")
    await repository.commit({})
    await poll(tenant)
    await tenant.fails("app", '"app/library" is a submodule that was not fetched')
    assert await tenant.uid("ConfigMap", "it") == uid
    await tenant.put(source("platform", git=remote, ignore="library/"))
    await tenant.gone("it", "ConfigMap")


async def test_a_link_out_of_the_repository_fails_only_its_readers(tenant, repository):
    await repository.commit({name: {"it.yaml": manifest(name)} for name in ("app", "other", "tools")})
    (repository.folder / "tools/python").symlink_to("../../bin/python")
    (repository.folder / "other/more.yaml").symlink_to(repository.folder.parent / "more.yaml")
    (repository.folder.parent / "more.yaml").write_text(manifest("more"))
    await repository.commit({})
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(installation("app", blueprint(folder_item("app"))))
    assert await tenant.get("ConfigMap", "app")
    await tenant.put(installation("other", blueprint(folder_item("other"))))
    assert "leads out of the source" in await tenant.fails("other", '"other/more.yaml" is a link')
    assert not await tenant.get("ConfigMap", "more")


async def test_a_kustomization_that_builds_nothing_prunes_nothing(tenant, repository):
    await repository.commit(
        {"app": {"kustomization.yaml": "resources: [it.yaml]", "it.yaml": manifest("it")}}
    )
    await tenant.put(source("platform", git={"url": str(repository.folder)}))
    await tenant.deploy(installation("app", blueprint(folder_item("app"))))
    empty_list = as_file({"apiVersion": "v1", "kind": "List", "items": []}).decode()
    for files in (
        {"kustomization.yaml": "resources: []"},
        {"kustomization.yaml": "resources: [it.yaml]", "it.yaml": "# commented out"},
        {"kustomization.yaml": "resources: [in]", "in/kustomization.yaml": "resources: []"},
        {"kustomization.yaml": "resources: [it.yaml]", "it.yaml": empty_list},
    ):
        run = (await tenant.get("Installation", "app"))["status"]["run"]["snapshot"]
        await repository.commit({"app": files})
        await poll(tenant)
        await tenant.until(
            "Installation", "app", lambda obj, run=run: obj["status"]["run"]["snapshot"] != run
        )
        await tenant.fails("app", 'the folder "app" builds no objects')
        assert await tenant.get("ConfigMap", "it")


@pytest.mark.parametrize(
    ("link", "target", "cause"),
    [
        ("app/it.yaml", "../moved.yaml", 'app/it.yaml" is a link to "../moved.yaml", which does not exist'),
        ("app/it.yaml", "it.yaml", "app/it.yaml"),
        ("app/base", "../bases/one", 'app/base/kustomization.yaml has a path with ".."'),
    ],
)
def test_apply_packs_no_blueprint_with_a_link_that_would_read_otherwise(tmp_path, link, target, cause):
    bases = {"one/kustomization.yaml": "resources: [../it.yaml]", "it.yaml": ""}
    write_folder(Folder.from_inline({"blueprint.yaml": "", "app/keep": "", "bases": bases}), tmp_path)
    (tmp_path / link).symlink_to(target)
    with pytest.raises(BadInput, match=cause):
        packed_folder(tmp_path)
