"""The playground and the API reference, in Chromium."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator

import pytest
from conftest import HOSTILE, KEY
from fakes import HEAD, Outside
from playwright.sync_api import Browser, Page, expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser: Browser, sluice: str) -> Iterator[Page]:
    """Fails its test if a script throws, the policy is broken, or anything is asked of another site."""
    faults: list[str] = []
    with browser.new_context(base_url=sluice, permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda log: faults.append(log.text) if "Content Security Policy" in log.text else None)
        page.on("request", lambda sent: None if sent.url.startswith((sluice, "data:")) else faults.append(sent.url))
        yield page
        assert page.evaluate("window.hacked") is None
    assert faults == []


def enter(page: Page, address: str = "/") -> None:
    page.goto("about:blank")
    page.goto(address)
    expect(page.get_by_role("status")).to_contain_text(re.compile("Enter a key|uses a model"))
    page.locator("#options").evaluate("options => options.open = true")
    page.get_by_label("API key").fill(KEY)


def ask(page: Page, query: str, keys: str = "Enter", repos: str = "local:demo") -> None:
    enter(page)
    page.get_by_label("Repositories").fill(repos)
    page.get_by_label("Question").fill(query)
    page.keyboard.press(keys)


def test_by_keyboard_alone_from_a_refusal_to_contexts(page: Page) -> None:
    page.goto("/")
    page.keyboard.type("coupon discounts")
    page.keyboard.press("Tab")
    page.keyboard.type("local:demo\n")
    expect(page.locator("#key-note")).to_have_text("This service needs an API key.")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(f"{KEY}\n")

    first = page.locator("#context-1")
    expect(first.get_by_role("heading")).to_contain_text("cart.py:")
    expect(first.locator("mark").first).to_have_text("apply_discount")
    expect(first.locator(".keyword").last).to_have_text("return")
    expect(page.locator("#sources")).to_have_text("code: ok")
    assert KEY not in page.url

    page.reload()
    expect(page.get_by_label("Question")).to_have_value("coupon discounts")


def test_repository_text_stays_text_and_fits_a_narrow_screen(page: Page) -> None:
    page.set_viewport_size({"width": 340, "height": 700})
    ask(page, "banner")
    expect(page.locator("#context-1 pre")).to_contain_text(HOSTILE)
    expect(page.locator("#context-1 h3")).to_contain_text("<b>banner.html")
    expect(page.locator("#results").locator("img, script, b")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_an_answer_streams_while_the_gates_show_it(page: Page, outside: Outside) -> None:
    outside.may_finish.clear()
    ask(page, "How is the coupon rounded?", "Control+Enter")
    answer = page.locator("#answer-text")
    expect(answer).to_contain_text("The total is rounded down")
    running = page.get_by_role("row", name="llm").get_by_role("cell").nth(1)
    expect(running).to_have_text("1")

    outside.may_finish.set()
    expect(page.get_by_role("status")).to_contain_text("1 model call")
    expect(answer).to_contain_text('<img src="x"')
    expect(running).to_have_text("0")
    expect(page.locator("#context-1 header")).to_contain_text("cited")
    expect(answer.locator("img, a:not(.citation)")).to_have_count(0)
    expect(answer.locator("strong, li")).to_have_count(2)

    # Back finds the answer, and a link to it spends nothing.
    page.locator("#context-1 h3 a").click()
    expect(page.get_by_role("status")).to_contain_text("Lines 1 to")
    page.go_back()
    expect(answer).to_contain_text("rounded down")
    page.reload()
    expect(page.get_by_role("status")).to_have_text("This uses a model. Press Answer to run it.")


def test_only_citations_are_links_and_a_click_counts_while_the_answer_streams(page: Page, outside: Outside) -> None:
    outside.may_finish.clear()
    ask(page, "Where is a coupon used?", "Control+Enter")
    citations = page.locator("#answer-text a")
    expect(citations).to_have_text(["[1]", "1", "2", "2", "3"])
    citations.last.hover()
    page.mouse.down()
    outside.may_finish.set()
    expect(page.get_by_role("status")).to_contain_text("1 model call")
    page.mouse.up()
    expect(page.locator("#context-3")).to_be_focused()


def test_escape_ends_the_work(page: Page, outside: Outside) -> None:
    outside.may_finish.clear()
    ask(page, "What does the coupon lower?", "Control+Enter", "local:demo acme/down")
    running = page.get_by_role("row", name="llm").get_by_role("cell").nth(1)
    expect(running).to_have_text("1")
    page.keyboard.press("Escape")
    expect(page.get_by_role("status")).to_have_text("Stopped.")
    expect(page.get_by_role("alert")).to_contain_text("acme/down: GitHub answered 502")
    expect(running).to_have_text("0", timeout=15_000)
    outside.may_finish.set()


def test_the_copied_command_runs_and_holds_no_secret(page: Page) -> None:
    ask(page, "the coupon's $(discount) `rate`")
    expect(page.locator("#context-1")).to_be_visible()
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#copy-note")).to_have_text("Copied.")
    command = page.evaluate("navigator.clipboard.readText()")
    assert KEY not in command
    ended = subprocess.run(["sh", "-c", command], env={"SLUICE_KEY": KEY}, capture_output=True, check=True)
    assert json.loads(ended.stdout)["contexts"][0]["path"] == "cart.py"
    page.get_by_label("Question").fill("zeppelin")
    expect(page.locator("#command")).to_contain_text('"query":"zeppelin"')


def test_failure_does_not_look_like_no_match(page: Page) -> None:
    ask(page, "zeppelin")
    expect(page.get_by_role("status")).to_contain_text("Nothing matched")
    ask(page, "coupon", repos="local:nowhere")
    expect(page.get_by_role("alert")).to_contain_text("local:nowhere does not exist")


def test_every_gap_and_copy_is_shown(page: Page) -> None:
    ask(page, "httpx Gebühr", repos="local:demo acme/down")
    expect(page.locator("#context-1 footer")).to_have_text("Also in local:demo wants.txt:1")
    expect(page.get_by_role("alert")).to_contain_text("local:demo: 1 file was not UTF-8")
    expect(page.get_by_role("alert")).to_contain_text("acme/down: GitHub answered 502")


def test_it_works_behind_a_balancer_that_hides_metrics(page: Page) -> None:
    page.route("**/metrics", lambda route: route.fulfill(status=403, body="<h1>Forbidden</h1>"))
    ask(page, "coupon")
    expect(page.locator("#gates-note")).to_contain_text("/metrics is not reachable")
    expect(page.locator("#context-1")).to_be_visible()


def test_it_follows_the_colour_scheme(page: Page) -> None:
    page.goto("/")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_the_reference_needs_nothing_from_outside(page: Page) -> None:
    page.goto("/docs")
    page.get_by_text("Ranked, cited context for a question").click()
    expect(page.locator("textarea")).to_contain_text("pallets/flask")


def test_the_reference_suits_a_phone_at_night(browser: Browser, sluice: str) -> None:
    with browser.new_context(viewport={"width": 380, "height": 700}, is_mobile=True, color_scheme="dark") as phone:
        page = phone.new_page()
        page.goto(f"{sluice}/docs/")
        expect(page).to_have_title("Sluice API reference")
        expect(page.locator(".opblock-summary-path").first).to_have_attribute("data-path", "/v1/retrieve")
        expect(page.locator("html")).to_have_css("background-color", re.compile(r"rgb\(\d\d?, \d\d?, \d\d?\)"))
        expect(page.locator(".info code").first).to_have_css("padding-top", "0px")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_the_address_holds_the_whole_search(page: Page) -> None:
    enter(page)
    for label, value in [("Paths", "*.{py,md}"), ("Languages", "python"), ("Contexts", "1")]:
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("explain scores").check()
    page.get_by_label("Repositories").fill("local:demo")
    addresses = []
    for query in ("ring_up", "apply_discount"):
        page.get_by_label("Question").fill(query)
        page.keyboard.press("Enter")
        expect(page.locator("#context-1")).to_contain_text(f"def {query}")
        addresses.append(page.url)
    page.go_back()
    expect(page.locator("#context-1")).to_contain_text("def ring_up")
    expect(page.get_by_label("Question")).to_have_value("ring_up")
    page.goto(addresses[1])
    expect(page.locator("#context-1")).to_contain_text("def apply_discount")

    enter(page, addresses[0])
    page.keyboard.press("Enter")
    expect(page.locator(".result")).to_contain_text(["def ring_up"])
    expect(page.get_by_label("Paths")).to_have_value("*.{py,md}")
    page.get_by_text("What the signals mean").click()
    meanings = page.locator("#view dd").all_inner_texts()
    assert meanings and all(meanings)


def test_from_the_first_screen_to_a_file_a_definition_and_its_uses(page: Page) -> None:
    enter(page)
    page.keyboard.press("Enter")
    for name in ("local:demo", "till.py", "apply_discount"):
        page.locator("#view").get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("status")).to_contain_text("1 definition and 1 use")
    expect(page.locator(".lines")).to_contain_text("ring_up")
    page.get_by_role("link", name="cart.py:4-6").click()
    expect(page.locator(".chosen")).to_contain_text(["def apply_discount", "Lower the total", "return"])

    page.get_by_label("Question").fill("total += 79")
    page.get_by_role("button", name="Grep").click()
    page.get_by_role("link", name="82", exact=True).click()
    expect(page.locator(".chosen")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("query", "repos"),
    [
        ("acme/shop#7", "local:demo"),
        ("", "acme/shop#7"),
        ("LINK/acme/shop/pull/7/files", ""),
        ("LINK/acme/shop/issues/7", ""),
    ],
)
def test_a_pull_request_opens_as_one(page: Page, outside: Outside, query: str, repos: str) -> None:
    ask(page, query.replace("LINK", outside.url), repos=repos)
    expect(page.locator(".result h3").first).to_have_text("acme/shop#7: Add a mean")
    expect(page.locator(".prose")).to_contain_text("<b>Means</b> are wanted.")
    expect(page.locator(".addition").first).to_contain_text("+")


def test_a_traces_line_is_marked_and_in_view(page: Page) -> None:
    ask(page, 'Traceback (most recent call last):\n  File "/app/till.py", line 70, in ring_up\nTypeError: no')
    page.locator("#context-1").scroll_into_view_if_needed()
    expect(page.locator("#context-1 .chosen")).to_have_text("    total += 67")
    expect(page.locator("#context-1 .chosen")).to_be_in_viewport()


def test_a_wrong_option_or_key_is_named_where_it_can_be_seen(page: Page) -> None:
    page.set_viewport_size({"width": 1366, "height": 650})
    ask(page, "coupon")
    for label, value, message in [
        ("Paths", "nosuch", "no file"),
        ("Contexts", "200", "Contexts must be from 1 to 100"),
    ]:
        page.get_by_label(label, exact=True).fill(value)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.locator(".result")).to_have_count(0)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#key-note")).to_have_text("That API key is not known.")
    expect(page.locator("#key-note")).to_be_in_viewport(ratio=1)


def test_a_trace_marks_only_its_own_file_and_opens_it_at_the_line(page: Page) -> None:
    ask(page, 'Traceback (most recent call last):\n  File "/lib/shop/stock.py", line 3, in restock\nTypeError: rack')
    expect(page.get_by_role("link", name="src/shop/old/stock.py")).to_be_visible()
    expect(page.locator(".chosen")).to_have_text(["shelf.count()"])
    page.get_by_role("link", name="src/shop/stock.py").click()
    expect(page.locator(".whole .chosen")).to_have_text(["shelf.count()"])


def test_back_finds_the_place_and_the_focus(page: Page) -> None:
    page.set_viewport_size({"width": 1000, "height": 500})
    ask(page, "total +=")
    page.get_by_role("button", name="Grep").click()
    line = page.get_by_role("link", name="70", exact=True)
    line.press("Enter")
    expect(page.locator(".chosen")).to_be_in_viewport()
    expect(page.locator("#results")).to_be_focused()
    page.go_back()
    expect(line).to_be_in_viewport()
    expect(line).to_be_focused()
    page.go_forward()
    expect(page.locator(".chosen")).to_be_in_viewport()


def test_back_finds_an_unfinished_answer(page: Page, outside: Outside) -> None:
    outside.may_finish.clear()
    ask(page, "What rounds the coupon?", "Control+Enter")
    expect(page.locator("#answer-text")).to_contain_text("rounded down")
    page.locator("#context-1 h3 a").click()
    expect(page.get_by_role("status")).to_contain_text("Lines 1 to")
    outside.may_finish.set()
    page.go_back()
    expect(page.locator("#answer-text")).to_contain_text("rounded down")
    expect(page.get_by_role("status")).to_have_text("Stopped.")


def test_a_grep_takes_its_pattern_as_typed_and_marks_the_match(page: Page) -> None:
    enter(page)
    page.get_by_label("Repositories").fill("local:demo")
    page.get_by_label("Languages").fill("rust")
    for pattern, is_regex, marks in [
        (" shelf", False, ["shelf", "shelf"]),
        ("rack.load(", False, ["rack", ".", "load", "("]),
        (r"^\s+rack\.w\w+", True, ["rack", ".", "weigh"]),
    ]:
        page.get_by_label("a regular expression").set_checked(is_regex)
        page.get_by_label("Question").fill(pattern)
        page.get_by_role("button", name="Grep").click()
        expect(page.locator("mark")).to_have_text(marks)
    expect(page.get_by_role("alert")).to_contain_text("Languages does not narrow this search")


def test_a_shared_file_opens_after_a_key_and_its_long_lines_are_plain(page: Page) -> None:
    enter(page, "/#view=file&repo=local:demo&path=packed.js")
    page.get_by_role("button", name="Retrieve").click()
    expect(page.locator('[data-line="1"] a')).to_have_text("short")
    expect(page.locator('[data-line="2"]')).to_have_text("f(a,b);" * 1000)
    expect(page.locator('[data-line="2"] *')).to_have_count(0)


def test_a_pasted_link_opens_what_it_names(page: Page, outside: Outside) -> None:
    shop = f"{outside.url}/acme/shop"
    ask(page, f"{shop}/blob/{HEAD}/cart.py#L5-L6")
    expect(page.locator(".chosen")).to_contain_text(["def mean", "len(cart)"])
    expect(page.get_by_role("status")).to_contain_text("Lines 1 to")
    for query, repos in [(f"{shop}/blob/{HEAD}/lib", ""), ("", f"{shop}/tree/{HEAD}/lib")]:
        ask(page, query, repos=repos)
        expect(page.locator(".entries")).to_have_text("cart.py")
        expect(page.locator(".result h3")).to_have_text(f"acme/shop@{HEAD[:12]} / lib")
    ask(page, f"{shop}/commit/{HEAD}")
    expect(page.get_by_role("alert")).to_contain_text("sluice compare")
    ask(page, "acme/shop#8")
    expect(page.locator(".result h3")).to_contain_text("acme/shop#8")
    expect(page.locator("#command")).to_contain_text("/v1/issue")
