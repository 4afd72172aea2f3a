from landscaper.sandbox.components import webhook
from tests.pages import follow_page


async def test_the_shop_is_broken_explained_and_rolled_back(plane, tmp_path):
    async with webhook(plane, "--namespaces=default"):
        assert await follow_page("walkthrough.md", plane, tmp_path) > 10
