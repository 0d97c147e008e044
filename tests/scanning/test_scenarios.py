import pytest

from tests.support.scenarios import SCENARIOS, serve_scenario


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_gives_expected_urls_and_status(name, cli):
    scenario, requests = SCENARIOS[name], []
    with serve_scenario(name, requests=requests) as base:
        result = cli("urls", scenario.get_start_url(base), "--read-timeout", "1")
    assert sorted(result.out.splitlines()) == sorted(scenario.get_expected_urls(base))
    assert result.status in ((2, 3) if scenario.report == "required" else (0,))
    if scenario.report != "optional":
        assert bool(result.err) == (scenario.report == "required")
    if name not in ("child-500-once", "child-429"):
        assert len(requests) == len(set(requests))
