from otelmetrics.judges import run_judge
from otelmetrics.judges.grading import Grade
from tests.llm import Llm


def test_a_requests_loopback_url_is_not_sent_through_a_proxy(llm, monkeypatch):
    with Llm() as proxy, Llm() as own:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        judge = run_judge(llm.settings(allowed_urls=[own.url])).using(url=own.url)
        judge.ask("Grade this.", "text", Grade)
    assert (len(own.requests), len(proxy.requests)) == (1, 0)
