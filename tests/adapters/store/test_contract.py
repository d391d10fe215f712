import pytest

from goalloop import open_store
from goalloop.testing.contracts.store import StoreContract


class TestMemory(StoreContract):
    @pytest.fixture
    async def store(self, opened):
        return await opened(open_store(":memory:"))


class TestDurable(StoreContract):
    @pytest.fixture
    async def store(self, opened, location):
        return await opened(open_store(location))
