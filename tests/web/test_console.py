"""The console, driven in headless Chromium against real workers that want a token."""

import json
import os
import re
import shutil
from urllib.parse import urlencode

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect, sync_playwright

from tests.web.shop import Http, stock

TOKEN = "s3cret+t0ken/="
MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def shop(browser, module_workers, module_settings):
    _, serve = module_workers.start_both(module_settings, http_token=TOKEN, freshness_wait=20)
    shop = stock(Http(serve.url, TOKEN))
    # Enough other books that one can sink out of the top ten.
    shop.publish(
        "items", [{"item_id": f"atlas{n}", "title": f"Atlas {n}", "categories": ["Maps"]} for n in range(12)]
    )
    return shop


@pytest.fixture
def blank_page(browser, shop):
    """Fails the test on a script error, an alert, a breach of the CSP or a call to another server."""
    faults = []
    with browser.new_context(viewport={"width": 1440, "height": 1000}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(shop.url) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def page(blank_page, shop):
    blank_page.goto(f"{shop.url}/#token={TOKEN}")
    expect(titles(blank_page, "blend")).to_have_count(10)
    assert TOKEN not in blank_page.url
    return blank_page


def card(page, algorithm):
    return page.locator(f"[data-algorithm={algorithm}]")


def titles(page, algorithm):
    return card(page, algorithm).locator("ol .title")


def pick_user(page, user_id):
    page.get_by_label("Find a user").fill(user_id)
    page.get_by_label("Matching users").get_by_role("button", name=user_id, exact=True).click()
    expect(page.locator("#whom")).to_have_text(user_id)


def test_marking_an_item_revises_the_lists_and_undo_restores_them(page, shop):
    pick_user(page, "ann")
    expect(page.locator("#history .title")).to_have_text(["Emma", "Foundation", "Dune"])
    expect(card(page, "urpa").locator("li").first).to_contain_text(re.compile("Hyperion.*Rated.*Dune"))
    first = titles(page, "popcs").all_inner_texts()

    card(page, "popcs").get_by_role("button", name="Not interested in Hyperion").click()
    expect(page.locator("#history li").first).to_contain_text(re.compile("Hyperion.*Not interested"))
    revised = shop.post("/recommend", {"user_id": "ann", "algorithm": "popcs"}).json["items"]
    expect(titles(page, "popcs")).to_have_text([item["title"] for item in revised])
    expect(page.locator("#lists [data-item=hyperion]")).to_have_count(0)
    expect(card(page, "popcs").locator("footer")).to_contain_text("Hyperionout")
    expect(card(page, "popcs").get_by_role("img", name="rose from place").first).to_be_visible()

    page.get_by_role("button", name="Undo").click()
    expect(titles(page, "popcs")).to_have_text(first)
    expect(card(page, "popcs").get_by_role("img", name="sank from place").first).to_be_visible()


def test_a_new_user_rates_with_the_keyboard(page, shop):
    page.get_by_label("Find a user").fill("newcomer")
    page.keyboard.press("Enter")
    expect(page.locator("#whom")).to_have_text("newcomer")
    card(page, "popcs").locator("[data-item=emma]").get_by_label("Rate 1").focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#history li")).to_have_text(["Emmajust now4"])
    expect(titles(page, "popcs").first).to_have_text("Persuasion")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#history li")).to_have_count(0)


def test_a_visitor_is_served_from_seeds_and_interests_and_nothing_is_stored(page, shop):
    published = shop.get("/console/activity").json["events"]
    page.get_by_text("Visitor", exact=True).click()
    page.get_by_label("Interests").get_by_role("button", name="Maps").click()
    expect(titles(page, "blend").first).to_contain_text("Atlas")
    page.get_by_label("Interests").get_by_role("button", name="Maps").click()
    expect(titles(page, "blend").first).not_to_contain_text("Atlas")

    page.get_by_label("Algorithms to show").get_by_role("button", name="Similar").click()
    page.get_by_label("Find an item").fill("emm")
    expect(page.get_by_label("Matching items").get_by_role("button")).to_have_text(["Emma"])
    page.get_by_label("Matching items").get_by_role("button").click()
    similar = shop.post("/recommend", {"algorithm": "similar", "seed_items": ["emma"]}).json["items"]
    expect(titles(page, "similar")).to_have_text([item["title"] for item in similar])
    assert shop.get("/console/activity").json["events"] == published


def test_a_shopper_has_a_history_reasons_and_baskets(page, shop):
    bought = [("shopper", "atlas1"), *((buyer, item) for buyer in "xyz" for item in ("atlas1", "atlas2"))]
    shop.publish("interactions", [{"user_id": u, "item_id": i, "kind": "purchase"} for u, i in bought])
    shop.settle()
    page.goto(f"{shop.url}/#user=shopper")
    expect(page.locator("#history li")).to_have_text(["Atlas 1just nowpurchase"])
    expect(card(page, "blend").locator("[data-item=atlas2]")).to_contain_text("Chose Atlas 1")
    page.get_by_label("Algorithms to show").get_by_role("button", name="Bought together").click()
    expect(titles(page, "bought-together").first).to_have_text("Atlas 2")
    expect(page.locator("#totals")).to_contain_text("interactions7")


def test_users_text_stays_text(page, shop, module_settings):
    shop.publish("items", [{"item_id": MARKUP + n, "title": MARKUP, "categories": [[MARKUP]]} for n in "12"])
    shop.publish("ratings", {"user_id": MARKUP, "item_id": MARKUP + "1", "rating": 5})
    shop.publish("users", {"user_id": MARKUP, "interests": [[MARKUP]], MARKUP: 1})
    producer = Producer({"bootstrap.servers": module_settings.kafka})
    producer.produce(f"{module_settings.namespace}.feedback", json.dumps({"kind": MARKUP}))
    assert producer.flush(30) == 0

    page.goto(f"{shop.url}/#{urlencode({'user': MARKUP})}")
    for place in ("#whom", "#history .title", "#user-interests"):
        expect(page.locator(place)).to_have_text(MARKUP)
    expect(titles(page, "popcs").first).to_have_text(MARKUP)
    expect(page.locator("#dead-letters")).to_contain_text(MARKUP)
    expect(page.locator("#notes")).to_contain_text(f"Unknown fields, which are ignored: {MARKUP[:64]} (1)")
    card(page, "popcs").get_by_role("button", name=f"Not interested in {MARKUP}").click()
    expect(page.locator("#notice")).to_contain_text(MARKUP)
    expect(page.locator("main img, body script, #notice img")).to_have_count(0)


def test_the_plots_follow_the_traffic(page, shop):
    events = page.get_by_role("region", name="Events").get_by_role("img")
    expect(page.get_by_role("region", name="Events").locator("strong")).to_have_text("0")
    shop.publish("feedback", [{"user_id": "busy", "item_id": "dune", "kind": "seen"}] * 5000)
    shop.listed()
    expect(events).to_have_accessible_name(re.compile(r"highest was ([\d.]+K|\d{3})"))
    latency = page.get_by_role("region", name="Latency").get_by_role("img")
    expect(latency).to_have_accessible_name(re.compile(r"highest was (?!0 ms)"))
    expect(page.locator("#health")).to_have_text("Live")


def test_no_figure_stays_up_while_the_worker_cannot_be_reached(page):
    lag = page.get_by_role("region", name="Lag").locator("strong")
    expect(lag).to_have_text("0")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_have_text("Not working: the worker does not answer")
    expect(lag).to_have_text("–")
    page.context.set_offline(False)
    expect(page.locator("#health")).to_have_text("Live")


def test_the_page_asks_for_the_token_until_it_is_right(blank_page, shop):
    blank_page.goto(shop.url)
    for token in ("wrong", TOKEN):
        blank_page.get_by_label("Token", exact=True).fill(token)
        blank_page.get_by_role("button", name="Connect").click()
        if token != TOKEN:
            expect(blank_page.get_by_text("refused that token")).to_be_visible()
    expect(titles(blank_page, "blend")).to_have_count(10)


def test_a_narrow_window_does_not_scroll_sideways(page):
    for width in (320, 900):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator("html").evaluate("root => root.scrollWidth") <= width
