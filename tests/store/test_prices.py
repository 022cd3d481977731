import pytest

from tests.support.home import badges


def cost(home, *counts, **options):
    return home.stats(home.claude().call(*counts, **options))["costUsd24h"]


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        ("claude-opus-4.7", 0.5),
        ("claude-opus-4-7[1m]", 0.5),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 0.5),
        ("claude-sonnet-4-5@20250929", 0.3),
        ("gpt-5.4", 0.25),
        ("gpt-5.4-mini", 0.075),
        ("claude-opus-4-99", None),
        ("gpt-5.4-tiny", None),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", None),
    ],
)
def test_a_model_has_its_exact_price_or_none(home, model, dollars):
    assert cost(home, 100_000, model=model) == dollars


def test_a_long_prompt_puts_the_whole_call_at_the_upper_rate(home):
    assert cost(home, 200_000, out=1000, model="claude-sonnet-4-5") == pytest.approx(0.615)
    assert cost(home, 201_000, out=1000, model="claude-sonnet-4-5") == pytest.approx(1.2285)


def test_only_calls_marked_fast_cost_more(home):
    home.write(".claude/settings.json", {"fastMode": True})
    assert cost(home, 100_000, model="claude-opus-4-8") == 0.5
    assert cost(home, 100_000, model="claude-opus-4-8", usage={"speed": "fast"}) > 0.5


def test_an_unpriced_model_makes_a_floor_and_token_alerts_still_work(home):
    session = home.claude().call(100_000, ago=60).call(0, 300_000, model="mystery")
    row = home.row(session)
    assert (row["usageStats"]["costUsd24h"], row["usageStats"]["unpricedModels"]) == (0.5, ["mystery"])
    assert badges(row) == {"CTX": "warn"}
    shown = home.run("--once")
    assert "≥$0.50" in shown.stdout
    assert "No price is known for mystery" in shown.stderr


def test_an_override_applies_at_once_to_what_is_cached(home):
    session = home.claude().call(1_000_000, 1_000_000, out=1_000_000, model="mystery")
    assert home.stats(session)["costUsd24h"] is None
    home.configure('[prices."Mystery"]\ninput = 2\noutput = 10\ncache_read = 0.25')
    assert home.stats(session)["costUsd24h"] == 12.25
    assert home.json("report")["totals"]["costUsd"] == 12.25
