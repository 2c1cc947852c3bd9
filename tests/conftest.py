"""Services that all tests share. Each client has a tenant of its own, so tests do not meet."""

import pytest
from hypothesis import settings

from tests import servers
from tests.real_data import unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    if not (servers.program("initdb") and servers.program("redis-server")):
        unavailable("PostgreSQL with Redis")
    with servers.Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def embedded(tmp_path_factory):
    with servers.Service(tmp_path_factory.mktemp("embedded")) as service:
        yield service


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, postgres):
    with servers.cluster(tmp_path_factory.mktemp("cluster"), postgres) as service:
        yield service


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def either(request):
    """The service in each mode."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def api(embedded):
    with embedded.client() as client:
        yield client


@pytest.fixture
def either_api(either):
    with either.client() as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show the servers' logs with a failure, since replies hold no tracebacks."""
    report = yield
    if report.failed:
        for log in sorted(item.config._tmp_path_factory.getbasetemp().glob("*[0-9]/[sw]*.log")):
            if text := log.read_text()[-4000:]:
                report.sections.append((f"{log.parent.name}/{log.name}", text))
    return report
