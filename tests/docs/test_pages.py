from landscaper.sandbox.components import webhook
from tests.pages import follow_page


async def test_the_shop_is_broken_explained_and_rolled_back(plane, tmp_path):
    async with webhook(plane, "--namespaces=default"):
        assert await follow_page("walkthrough.md", plane, tmp_path) > 10


async def test_two_products_share_a_mesh(plane, tmp_path):
    assert await follow_page("modules.md", plane, tmp_path) > 8
