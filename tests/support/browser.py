"""The system's Chromium, signed in to a console."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@asynccontextmanager
async def console(settings, **options):
    """A page at the list of runs. A script error or a breach of its policy fails the test."""
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    assert program, "The console's tests need Chromium on PATH."
    expect.set_options(timeout=60_000)
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        page = await browser.new_page(base_url=settings.url, **options)
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
        await page.goto(f"/signin#{settings.token}")
        await page.get_by_role("button", name="Sign in").click()
        await page.wait_for_url("/")
        yield page
        await browser.close()
    assert faults == []


async def follow(page, action):
    """Does what leads to another page. That shows its controls before its script has loaded."""
    async with page.expect_event("load"):
        await action
