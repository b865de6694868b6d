import pytest

from support.nodes import two_nodes


@pytest.fixture
def transport():
    """The default one, unless the test says otherwise."""
    return None


@pytest.fixture
def nodes(transport):
    with two_nodes(transport=transport) as both:
        yield both


@pytest.fixture
def there(nodes):
    """The node that has the objects."""
    return nodes[0]


@pytest.fixture
def here(nodes):
    return nodes[1]


@pytest.fixture
def writer(there):
    with there.daemon.client() as client:
        yield client


@pytest.fixture
def reader(here):
    with here.daemon.client() as client:
        yield client
