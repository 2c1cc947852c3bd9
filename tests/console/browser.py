"""The console in headless Chromium, for tests and the benchmark."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.real_data import unavailable

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 120_000
# Resolves once the page that an address names has been built, and nothing on it is loading or being drawn.
OPEN = """async (address) => {
  if (location.hash !== `#${address}`) history.pushState(null, "", `#${address}`);
  const began = performance.now();
  dispatchEvent(new Event("hashchange"));
  await new Promise((done) => {
    const check = () => document.querySelector("[aria-busy]") || done(watcher.disconnect());
    const watcher = new MutationObserver(check);
    watcher.observe(document.body, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
  });
  return performance.now() - began;
}"""


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        unavailable("Chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Console:
    """A tab. Its clock is in a zone that no site has, so a time shown on the wrong clock is noticed."""

    def __init__(self, browser, url):
        self.page = browser.new_page(viewport={"width": 1360, "height": 900}, timezone_id="America/Denver")
        self.url, self.faults, self.requests = url, [], []
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._note)
        self.page.on("request", lambda request: self.requests.append(request))
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.goto(url)

    def _note(self, message):
        """Chromium reports a breach of the content security policy here. A refusal by the API is no fault."""
        if message.type == "error" and "responded with a status of 4" not in message.text:
            self.faults.append(message.text)

    def sign_in(self, key):
        self.field("API key").fill(key)
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        self.settle()

    def open(self, address):
        """The seconds that it took."""
        return self.page.evaluate(OPEN, address) / 1000

    def settle(self):
        self.page.evaluate("new Promise((done) => setTimeout(done))")  # a changed address is followed first
        self.page.wait_for_selector("[aria-busy]", state="detached")

    def press(self, name):
        self.button(name).click()
        self.settle()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()
        self.settle()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    def field(self, label):
        return (
            self.page.locator("label").filter(has=self.page.get_by_text(label, exact=True)).locator("[name]")
        )

    def card(self, title):
        return self.page.locator(".card").filter(has=self.page.get_by_role("heading", name=title, exact=True))

    def traces(self, title):
        """What a card's first chart draws."""
        return self.card(title).locator("plotly-chart").first.evaluate("(chart) => chart.data")

    def rows(self, title):
        return [row.split("\t") for row in self.card(title).locator("tbody tr").all_inner_texts()]

    def figure(self, name):
        return self.page.locator(f".figures dt:text-is('{name}') + dd").inner_text()

    def download(self):
        with self.page.expect_download() as started:
            self.press("Download CSV")
        return started.value.path().read_text()

    @property
    def text(self):
        return self.page.locator("main").inner_text()
