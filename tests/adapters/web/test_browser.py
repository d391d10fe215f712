import asyncio

import pytest
from playwright.async_api import async_playwright, expect

from goalloop import CriterionResult, Tool, Verdict
from goalloop.testing import tool_call
from tests.adapters.web.showcase import showcase
from tests.adapters.web.support import CHROMIUM, TOKEN, launch, serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium was not found on PATH")
expect.set_options(timeout=30_000)

HTML = """</textarea></pre></title>"'><img src=x class=injected><script>alert(1)</script>{{7*7}}"""


@pytest.fixture
async def page():
    """A page on which a script error or a breach of the content security policy fails the test."""
    async with async_playwright() as playwright:
        browser = await launch(playwright)
        page, faults = await browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture
def visit(page, opened):
    """Serves the agent, signs in, and follows the list's link to its one goal."""

    async def visit(agent):
        await page.goto(f"{await opened(serving(agent))}/?token={TOKEN}")
        await page.locator("#goals a").click()
        await expect(page.get_by_role("status")).to_have_text("Live")

    return visit


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def status(page):
    return page.locator("#goal .badge")


async def test_a_goal_is_followed_and_steered_live(new_agent, page, visit):
    verdicts = asyncio.Queue()

    async def judge(case):
        return await verdicts.get()

    agent = await new_agent([tool_call("look"), "Finished."], [judge])
    await agent.set_objective("Ship it", thread_id="t", max_runs=2)
    await visit(agent)
    await expect(page.get_by_text("No attempts yet")).to_be_visible()
    await page.get_by_label("Message").fill("Start with the tests")
    await button(page, "Send").click()
    await expect(page.locator("#timeline")).to_contain_text("Start with the tests")
    await expect(page.get_by_label("Message")).to_have_value("")

    await page.locator("#timeline details:has([aria-label=Failed]) summary").click()
    await page.get_by_label("Message").fill("Half a thought")
    verdicts.put_nowait(Verdict("continue", "Nothing is tested."))
    await expect(page.get_by_text("Nothing is tested.")).to_be_visible()
    await expect(page.locator("#timeline details[open]")).to_have_count(1)
    await expect(page.get_by_label("Message")).to_have_value("Half a thought")
    await expect(page.get_by_label("Message")).to_be_focused()

    await button(page, "Pause").click()
    await expect(status(page)).to_have_text("Paused")
    await page.get_by_text("Change the limits").click()
    await page.get_by_label("Cost limit").fill("2.5")
    await button(page, "Save limits").click()
    await expect(page.locator("#spend")).to_contain_text("of $2.50")
    await button(page, "Resume").click()
    await expect(status(page)).to_have_text("Active")
    verdicts.put_nowait(Verdict("continue", "Nearly."))
    await page.locator("#halted").get_by_label("Run limit").fill("1")
    await button(page, "Raise and resume").click()
    await expect(page.get_by_role("alert")).to_contain_text("Raise max_runs")
    await page.locator("#halted").get_by_label("Run limit").fill("5")
    await button(page, "Raise and resume").click()
    verdicts.put_nowait("done")
    await expect(status(page)).to_have_text("Done")
    await expect(page.locator("#spend")).to_contain_text("3 of 5")


async def test_calls_are_declined_and_approved_by_keyboard(new_agent, page, visit):
    deployed = []

    def deploy(to: str):
        deployed.append(to)

    replies = [tool_call("deploy", to="production"), tool_call("deploy", to="staging"), "Finished."]
    agent = await new_agent(replies, tools=[Tool(deploy, requires_approval=True)])
    await agent.set_objective("Ship it", thread_id="..", message="Go")
    await visit(agent)
    await expect(page.locator(".notice")).to_contain_text("production")
    await button(page, "Decline").press("Enter")
    await expect(page.locator(".notice")).to_contain_text("staging")
    await page.get_by_role("slider").press("Tab")
    await page.keyboard.press("Tab")
    await expect(button(page, "Approve")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(status(page)).to_have_text("Done")
    assert deployed == ["staging"]


async def test_the_page_catches_up_after_the_server_restarts(new_agent, page):
    agent = await new_agent(judge=["continue", "continue", "done"])
    await agent.set_objective("Ship it", thread_id="t")
    async with serving(agent) as url:
        await page.goto(f"{url}/goal?thread=t&token={TOKEN}")
        await expect(page.get_by_role("status")).to_have_text("Live")
    await expect(page.get_by_role("status")).to_have_text("Reconnecting")
    await button(page, "Pause").click()
    await expect(page.get_by_role("alert")).to_contain_text("Cannot reach the server")
    await agent.run(thread_id="t")
    async with serving(agent, port=int(url.rpartition(":")[2])):
        await expect(page.get_by_role("status")).to_have_text("Live")
        await expect(page.locator(".attempt h2")).to_have_text([f"Attempt {n}" for n in (3, 2, 1)])


async def test_html_from_people_models_and_tools_stays_text(new_agent, page, visit):
    def echo(text: str):
        return text

    criterion = CriterionResult(name=HTML, passed=False, evidence=HTML)
    verdict = Verdict("impossible", HTML, criteria=[criterion])
    checks = {HTML: lambda _: Verdict("continue", HTML)}
    replies = [tool_call("echo", text=HTML), HTML]
    agent = await new_agent(replies, [verdict], tools=[echo], goal={"checks": checks})
    await agent.set_objective(HTML, thread_id=HTML, resource_id=HTML, actor=HTML, criteria=[HTML])
    await visit(agent)
    await page.get_by_label("Message").fill(HTML)
    await button(page, "Send").click()
    await expect(status(page)).to_have_text("Paused")
    await expect(page.get_by_role("heading", level=1)).to_have_text(HTML)
    for link in ["What the judge saw", "Goals", "goalloop"]:
        await expect(page.locator("main")).to_contain_text(HTML)
        await expect(page.locator(".injected, main script")).to_have_count(0)
        await page.get_by_role("link", name=link, exact=True).click()


async def test_the_slider_shows_an_earlier_version_without_its_buttons(new_agent, page, visit):
    agent = await new_agent(judge=["continue"])
    await agent.set_objective("Ship it", thread_id="t", max_runs=3)
    await agent.run(thread_id="t")
    await visit(agent)
    await page.get_by_role("slider").fill("4")
    await expect(page.locator("#spend")).to_contain_text("1 of 3")
    await expect(page.locator(".attempt")).to_have_count(1)
    await expect(page.get_by_role("button")).to_have_count(0)
    await page.reload()
    await expect(status(page)).to_have_text("Active")
    await page.get_by_role("slider").press("End")
    await expect(button(page, "Raise and resume")).to_be_visible()


async def test_a_dark_phone_signs_in_and_needs_no_sideways_scroll_or_other_host(page):
    await page.set_viewport_size({"width": 360, "height": 740})
    await page.emulate_media(color_scheme="dark")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    async with showcase() as agent, serving(agent) as url:
        await agent.set_objective("x" * 500, thread_id="y" * 255)
        await page.goto(url)
        await page.get_by_label("Token").fill(TOKEN)
        await button(page, "Sign in").click()
        await expect(page.locator("#goals")).to_be_visible()
        await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
        for path in ["/", "/goal?thread=api/health", "/goal?thread=" + "y" * 255]:
            await page.goto(url + path)
            assert await page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(each.startswith(url) for each in requested)
