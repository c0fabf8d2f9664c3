"""Every offered example works, with each kind of model."""

import pytest
from playwright.sync_api import expect

import argalign_ray
from argalign_ray.service.settings import ServeSettings
from tests.chat_endpoint import CHAIN, serve_answers
from tests.support import require_hub_model, write_jsonl

WHALING_ROW = {
    "claim": "Whaling should be banned",
    "premise": "Hunting has left the whales endangered.",
    "reasoning": "Banning whaling causes more whales. And more whales suppresses extinction",
}
BASE_SETTINGS = {"aligners": ["overlap"], "verify": False, "infer_conclusions": False}


def run_documented_examples(server):
    """Post each example in the OpenAPI description, and return the routes that have any."""
    routes = set()
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        content = methods.get("post", {}).get("requestBody", {}).get("content", {})
        for example in content.get("application/json", {}).get("examples", {}).values():
            response = server.post(route := path.removeprefix("/v1/"), example["value"])
            assert (response.status_code, '"error"' in response.text) == (200, False), response.text
            routes.add(route)
    return routes


def click_argument_examples(browser, server):
    page = browser.new_page()
    page.goto(f"{server.url}/#arguments")
    expect(page.locator("#align .examples button").first).to_be_attached()
    buttons = page.locator("#reason .examples button").all()
    for button in buttons:
        with page.expect_response("**/v1/reason", timeout=120_000):
            button.click()
        expect(page.locator("#explanations")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#reason [role=alert]")).to_be_empty()
        expect(page.locator("#explanations .box").first).to_be_visible()
    return [button.text_content() for button in buttons]


def test_server_without_models_offers_only_alignment(start_server):
    server = start_server(ServeSettings(**BASE_SETTINGS))
    assert run_documented_examples(server) == {"align"}
    for text in server.get("/examples").json()["abstracts"].values():
        assert server.post("align", {"abstract": text}).status_code == 200


@pytest.mark.parametrize(
    ("kind", "expected_count"),
    [("sample", 2), ("whaling", 1), ("other topic", 0), ("trained", 2), ("hosted", 2)],
)
def test_reasoner_is_offered_only_examples_that_work(
    kind, expected_count, start_server, browser, serve, monkeypatch, tiny, tmp_path
):
    model = "retrieval:sample:"
    if kind == "hosted":
        model = "openai:any"
        serve_answers(serve, monkeypatch, [CHAIN])
    elif kind == "trained":
        options = {"model": tiny("bart"), "epochs": 1, "max_tokens": 16, "workers": 0}
        model = argalign_ray.train_reasoner("sample:", tmp_path / "m", **options).location.path
    elif kind != "sample":
        row = (
            WHALING_ROW if kind == "whaling" else WHALING_ROW | {"claim": "We should ban harpoons"}
        )
        model = f"retrieval:{write_jsonl(tmp_path / 'pairs.jsonl', [row])}"
    server = start_server(ServeSettings(models={"irac": model}, **BASE_SETTINGS))
    assert ("reason" in run_documented_examples(server)) == bool(expected_count)
    assert len(click_argument_examples(browser, server)) == expected_count


@pytest.mark.slow
def test_local_chat_model_serves_both_tasks(start_server, browser):
    models = {"chat": require_hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")}
    server = start_server(ServeSettings(models=models, **BASE_SETTINGS))
    assert run_documented_examples(server) == {"align", "conclude", "sufficiency", "reason"}
    assert len(click_argument_examples(browser, server)) == 2
