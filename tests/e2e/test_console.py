from itertools import count

from playwright.async_api import expect

from dure.events.values import Field
from dure.sdk import Ask, Fail, Output, agent
from tests.support.browser import console, follow
from tests.support.gateway import Gate, chain, serving, settled
from tests.support.waiting import until

MARKUP = '"></title></textarea><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}'
REFRESH_UNTIL_PARSED = """() => new Promise((parsed) => {
  const parse = DOMParser.prototype.parseFromString;
  DOMParser.prototype.parseFromString = function (...source) {
    if (source[0].split("data-row").length > 2) parsed();
    return parse.apply(this, source);
  };
  dispatchEvent(new Event("popstate"));
})"""


async def test_a_person_asks_answers_a_form_and_attaches_a_file(settings):
    async with (
        serving(settings, "classifier", "planner", "finalizer") as stack,
        console(settings) as page,
    ):
        await expect(page.get_by_text("No runs yet")).to_be_visible()
        await follow(page, page.keyboard.press("2"))
        message, log = page.get_by_label("Message"), page.get_by_role("log")
        await message.fill("Look up the balance of an account")
        await message.press("Enter")
        await page.get_by_label("Account").select_option("savings")
        await page.get_by_role("button", name="Answer").click()
        await expect(log).to_contain_text("savings holds 1,200")

        await follow(page, page.get_by_role("link", name="New conversation").click())
        await expect(log).to_contain_text("What should the agents do?")
        note = {"name": "메모.txt", "mimeType": "text/plain", "buffer": b"rice"}
        await page.get_by_label("Attach").set_input_files(note)
        await message.fill("Copy each attached file in capitals")
        await page.get_by_role("button", name="Send").click()
        async with page.expect_download() as download:
            await log.get_by_role("link", name="copy-메모.txt").click()
        assert (await (await download.value).path()).read_bytes() == b"RICE"

        await settled(stack.http, chain("pay", text="Pay the mill"))
        await follow(page, page.get_by_role("link", name="Inbox").click())
        await page.get_by_role("button", name="Skip it").click()
        await expect(page.get_by_text("Nothing waits for you")).to_be_visible()

        await follow(page, page.get_by_role("link", name="Runs").click())
        await page.get_by_label("Search").fill("balance")
        await follow(page, page.keyboard.press("Enter"))
        await expect(page.locator("[data-row]")).to_have_count(1)
        await page.get_by_role("button", name="Sign out").click()
        await page.wait_for_url("/signin")
        await page.goto("/inbox")
        await expect(page.get_by_label("API key")).to_be_visible()


async def test_an_operator_watches_a_run_fail_retries_it_and_sees_the_graph_finish(settings):
    gate = Gate()
    gate.broken = True
    async with serving(settings, "finalizer") as stack, console(settings) as page:
        await stack.host(gate.agent)
        await stack.client.submit(**chain("echo", "gate", "echo"))
        await expect(page.locator("[data-row]")).to_have_count(1)
        await page.keyboard.press("j")
        await follow(page, page.keyboard.press("Enter"))
        await page.locator(".node.working").click()
        (task,) = await until(lambda: gate.tasks)
        beats = count()

        async def listening():
            """Progress is not kept for a page whose stream has yet to open."""
            task.progress(f"Beat {next(beats)}")
            return await page.get_by_label("Step", exact=True).get_by_text("Beat").count()

        await until(listening)
        task.write("Half way there")
        await expect(page.get_by_label("Step", exact=True)).to_contain_text("Half way there")

        await expect(page.locator(".panel pre").first).to_have_text("hello")
        gate.opened.set()
        await expect(page.locator("#status")).to_have_text("Failed")
        await expect(page.get_by_label("Step", exact=True)).to_contain_text("The gate is broken.")
        gate.broken = False
        await page.get_by_role("button", name="Retry", exact=True).click()
        await expect(page.locator(".node.done")).to_have_count(3)
        await expect(page.locator("#status")).to_have_text("Completed")
        await expect(page.get_by_label("Step", exact=True)).to_contain_text("Attempt 2")

        run = await stack.client.submit(**chain("account"))
        await page.goto(f"/runs/{run.id}")
        page.once("dialog", lambda dialog: dialog.accept())
        await page.get_by_role("button", name="Cancel").click()
        await expect(page.locator("#status")).to_have_text("Canceled")


async def test_a_click_counts_although_the_page_changes_under_it(settings):
    async with serving(settings) as stack, console(settings) as page:
        first = await settled(stack.http, chain("echo"))
        await page.clock.install(time=0)
        await page.clock.pause_at(3_600)
        await page.reload()
        await page.locator("[data-row]").hover()
        await page.mouse.down()
        await settled(stack.http, chain("echo"))
        await page.evaluate(REFRESH_UNTIL_PARSED)
        await page.mouse.up()
        await page.wait_for_url(f"/runs/{first['id']}")


@agent(name=MARKUP[:60], description=MARKUP, repeatable=True, team=MARKUP[:30])
async def loud(task):
    if task.input == "ask":
        return Ask(MARKUP, [Field("action", label=MARKUP, choices=(MARKUP, "no"))])
    if task.input == "fail":
        raise Fail(MARKUP)
    file = await task.upload(MARKUP.encode(), f"{MARKUP}.html", "text/html")
    text = f"{MARKUP}\n\n[link](javascript:alert(3)) ![picture](/static/logo.svg) **bold**"
    return Output(text, summary=MARKUP, files=[file])


async def test_markup_stays_text_on_every_page_and_in_downloads(settings):
    async with serving(settings, "finalizer", agents=[loud]) as stack, console(settings) as page:
        runs = []
        for order in ("write", "fail", "ask"):
            step = {"id": "s", "agent": loud.card.name, "title": MARKUP, "input": order}
            plan = {"steps": [step | {"on_failure": "abort"}], "answer": "{{s.output}}"}
            submission = {"text": MARKUP, "plan": plan, "conversation_id": "talk"}
            runs.append(await settled(stack.http, submission))
        await stack.bus.jetstream.publish(stack.bus.subjects.submit("bob"), MARKUP.encode())

        paths = [f"/runs/{run['id']}?step=s" for run in runs]
        paths += ["/", f"/?text={MARKUP}", "/inbox", "/agents", "/teams", "/dead-letters"]
        for path in [*paths, "/runs/<img src=x>", "/chat/talk"]:
            await page.goto(path)
            await expect(page.locator("body")).to_contain_text("<img")
            live = "body script, [onerror], img:not([alt='']), [href^='javascript']"
            assert await page.locator(live).count() == 0, path
        await expect(page.locator(".prose strong")).to_have_text("bold")

        await page.get_by_role("combobox").select_option(MARKUP)
        await page.get_by_role("button", name="Answer").click()
        await until(lambda: answered(stack, runs[2]))
        download = await stack.http.get(f"/v1/files/{runs[0]['steps'][0]['files'][0]['id']}")
        assert download.headers["content-type"] == "application/octet-stream"
        assert download.headers["content-disposition"].startswith(
            "attachment; filename*=UTF-8''%22"
        )


async def answered(stack, run):
    facts = await (await stack.client.run(run["id"])).journal()
    return any(getattr(fact, "values", None) == {"action": MARKUP} for fact in facts)
