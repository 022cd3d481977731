from datetime import UTC, datetime

import pytest

from tests.support.home import badges
from usagetop.readers.ledger import Call
from usagetop.store.model.names import short_name
from usagetop.store.pricing import listing, price_list
from usagetop.store.pricing.prices import Prices
from usagetop.store.pricing.rates import Override

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp()


def call(model, prompt=100_000, time=NOON):
    return Call(time, model, prompt, 0, 0, 0, 0)


def cost(home, *counts, **options):
    return home.stats(home.claude().call(*counts, **options))["costUsd24h"]


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        ("claude-opus-4.7", 0.5),
        ("claude-opus-4-7[1m]", 0.5),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 0.55),
        ("global.anthropic.claude-opus-4-5-20251101-v1:0", 0.5),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-6", 0.33),
        ("amazon-bedrock:us.anthropic.claude-opus-4-6-v1[1m]", 0.55),
        ("us.amazon.nova-pro-v1:0", 0.08),
        ("claude-sonnet-4-6@default", 0.3),
        ("claude-3-5-sonnet-v2@20241022", 0.3),
        ("gemini-2.0-flash-001", 0.01),
        ("gemini-3.1-pro-preview-customtools", 0.2),
        ("gemini-3.6-flash-lite", None),
        ("claude-opus-4-10", None),
        ("claude-opus-4-1-5", None),
        ("ollama:deepseek-r1", None),
        ("ollama_chat/deepseek-r1", None),
        ("lmstudio:openai/gpt-oss-20b", None),
        ("deepseek-r1:14b", None),
        ("deepseek/deepseek-r1:free", None),
        ("claude-sonnet-4-5@20250929", 0.3),
        ("gpt-5.4", 0.25),
        ("gpt-5.4-mini", 0.075),
        ("claude-opus-4-99", None),
        ("gpt-5.4-tiny", None),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", None),
    ],
)
def test_a_model_has_its_exact_price_or_none(model, dollars):
    assert Prices({}, {}).cost(call(model)) == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("model", "shown"),
    [
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", "opus-4-5"),
        ("anthropic:claude-opus-4-7[1m]", "opus-4-7[1m]"),
        ("claude-sonnet-4-6@default", "sonnet-4-6"),
        ("qwen3-coder:30b", "qwen3-coder:30b"),
        ("ollama:qwen3-coder:30b", "qwen3-coder:30b"),
        ("mistral:latest", "mistral:latest"),
        ("openrouter:deepseek/deepseek-v3:free", "deepseek-v3:free"),
        ("us.deepseek.r1-v1:0", "deepseek.r1"),
        ("gpt-5.4", "gpt-5.4"),
    ],
)
def test_a_short_name_still_names_the_model(model, shown):
    assert short_name(model) == shown


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("claude-opus-99", "claude-opus-"),
        ("us.anthropic.claude-haiku-99-20290101-v1:0", "claude-haiku-"),
        ("claude-sonnet-99-thinking", "claude-sonnet-"),
        ("gpt-99-nova", "gpt-"),
    ],
)
def test_an_unlisted_model_is_estimated_as_the_newest_of_its_family(model, family):
    prices = Prices({}, {})
    stand_in = prices.stand_in(model)
    assert stand_in.startswith(family)
    assert int(stand_in.removeprefix(family)[0]) >= 5
    assert prices.estimate(call(model)) == prices.cost(call(stand_in)) > 0
    assert prices.cost(call(model)) is None


@pytest.mark.parametrize("model", ["mystery-9", "claude-opus-4-7", "ollama:deepseek-v9", "claude-opus-98", ""])
def test_other_models_have_no_stand_in(model):
    prices = Prices({}, {"claude-opus-98": Override(1, 1)})
    assert (prices.stand_in(model), prices.estimate(call(model))) == (None, None)


def test_what_was_looked_up_needs_no_price_list_again(monkeypatch):
    def ask(prices):
        return prices.window("claude-opus-4-5"), prices.estimate(call("claude-opus-99")), prices.cost(call("gpt-5.4"))

    worker, memory = Prices({}, {}), {}
    answers = ask(worker)
    Prices(memory, {}).adopt(worker.take_news())
    monkeypatch.delattr(price_list, "_find")
    assert ask(Prices(memory, {})) == answers
    assert answers[0] == 200_000


def test_the_list_is_read_as_the_library_itself_reads_it():
    from genai_prices.data_snapshot import get_snapshot

    def plain(price):
        tiers = [(tier.start, float(tier.price)) for tier in getattr(price, "tiers", ())]
        return float(getattr(price, "base", price)), sorted(tiers)

    for provider in get_snapshot().providers:
        for theirs, ours in zip(provider.models, listing.models_of(provider.id), strict=True):
            assert (ours.id, ours.context_window) == (theirs.id, theirs.context_window)
            for name in (ours.id.lower(), ours.id.lower() + "-x"):
                assert ours.match.matches(name) == theirs.is_match(name)
            days = [86400, NOON - 43200, *(rule.since for rule in ours.constraints if rule.since)]
            hours = [0, *(hour for rule in ours.constraints for hour in rule.hours)]
            moments = {day + hour - before for day in days for hour in hours for before in (0, 1)}
            for context in [{}, *(variant.when for variant in ours.price_variants or ())]:
                for moment in moments:
                    expected = vars(theirs.get_prices(datetime.fromtimestamp(moment, UTC), context))
                    found = ours.prices_at(moment, context)
                    assert {key: plain(price) for key, price in found.items()} == {
                        key: plain(price) for key, price in expected.items()
                    }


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
