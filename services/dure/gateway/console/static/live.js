// Keeps a page current. The server renders it again, and the regions that changed are swapped.
const rendered = new Map();
const partial = new Map();
let source, loading, again, leaving, pressed;

function remember() {
  for (const region of document.querySelectorAll("[data-region]")) {
    rendered.set(region.dataset.region, region.innerHTML);
  }
}

// A form that is still there keeps what was typed in it, and the reader keeps their place.
function swap(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = [...region.querySelectorAll("[data-scroll]")].map((box) => [box.scrollLeft, box.scrollTop]);
  for (const form of fresh.querySelectorAll("form[data-key]")) {
    const kept = region.querySelector(`form[data-key="${CSS.escape(form.dataset.key)}"]`);
    if (kept) form.replaceWith(kept);
  }
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll("[data-scroll]").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  const link = focused?.getAttribute("href");
  (link ? region.querySelector(`[href="${CSS.escape(link)}"]`) : focused)?.focus({ preventScroll: true });
}

// A click is lost if its target is swapped between the press and the release.
function holdSwaps() {
  pressed = new Promise((release) => {
    addEventListener("click", () => setTimeout(release), { once: true, capture: true });
    setTimeout(release, 2000); // A drag or a menu ends in no click.
  });
}

async function load() {
  const address = location.href;
  const response = await fetch(address);
  if (leaving) return;
  if (response.redirected) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (let awaited; awaited !== pressed; ) await (awaited = pressed);
  if (!response.ok || address !== location.href) return;
  const atEnd = innerHeight + scrollY >= document.body.scrollHeight - 60;
  for (const fresh of page.querySelectorAll("[data-region]")) {
    const name = fresh.dataset.region;
    if (rendered.get(name) === fresh.innerHTML) continue;
    rendered.set(name, fresh.innerHTML);
    swap(document.querySelector(`[data-region="${name}"]`), fresh);
  }
  showPartial();
  showTimes();
  listen();
  if (atEnd && document.querySelector(".thread")) scrollTo(0, document.body.scrollHeight);
}

// One load at a time, with a pause as long as the load took, so that a large run stays usable.
export function refresh() {
  again = true;
  loading ??= (async () => {
    while (again) {
      again = false;
      const began = performance.now();
      await load().catch(() => {}); // The gateway is away. The next event or tick tries again.
      if (again) await new Promise((wake) => setTimeout(wake, 150 + performance.now() - began));
    }
    loading = null;
  })();
  return loading;
}

// A refresh that found the session gone would otherwise reload this page in its place.
export function leave(address) {
  leaving = true;
  location.assign(address);
}

function showPartial() {
  for (const box of document.querySelectorAll("[data-partial]")) {
    const { text, progress } = partial.get(box.dataset.partial) ?? {};
    box.textContent = text?.join("") || progress || "";
  }
}

function onEvent({ data }) {
  const event = JSON.parse(data);
  if (event.type !== "step.progress") return refresh();
  const key = `${event.run}/${event.step}`;
  const before = partial.get(key) ?? { text: [] };
  // `text_from` counts code points.
  const text = event.text ? [...before.text.slice(0, event.text_from ?? 0), ...event.text] : before.text;
  partial.set(key, { text, progress: event.progress ?? before.progress });
  showPartial();
}

// Browsers allow six connections to a host, so a hidden tab gives its stream up.
function listen() {
  const address = document.hidden ? null : document.querySelector("[data-events]")?.dataset.events;
  if (address && source && source.readyState !== EventSource.CLOSED) return;
  source?.close();
  source = address ? Object.assign(new EventSource(address), { onmessage: onEvent }) : null;
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) time.title = new Date(time.dateTime).toLocaleString();
}

export function start() {
  remember();
  showTimes();
  listen();
  if (!rendered.size) return;
  document.addEventListener("visibilitychange", () => (document.hidden ? listen() : refresh()));
  addEventListener("popstate", refresh);
  addEventListener("pointerdown", holdSwaps);
  setInterval(() => {
    if (!document.hidden && getSelection().isCollapsed && !document.querySelector("[data-still]")) refresh();
  }, 3000);
}
