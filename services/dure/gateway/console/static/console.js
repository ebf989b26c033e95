import { call, post, upload } from "./api.js";
import { leave, refresh, start } from "./live.js";

const filled = (data) => Object.fromEntries([...data].filter(([, value]) => value !== ""));

// What each kind of form does. `data-do` names it.
const actions = {
  async signin(form, data) {
    await call("POST", form.action, null, { Authorization: `Bearer ${data.get("key").trim()}` });
    location.assign(form.dataset.next);
  },
  async signout(form) {
    await call("DELETE", form.action);
    leave("/signin");
  },
  discard: (form) => call("DELETE", form.action),
  post: (form, data) => post(form.getAttribute("action"), filled(data)),
  answer: (form, data) =>
    post(form.getAttribute("action"), { question_id: form.dataset.question, values: filled(data) }),
  async say(form, data) {
    const attached = [...form.elements.files.files];
    const files = (await Promise.all(attached.map(upload))).map((file) => file.id);
    await post(form.action, { text: data.get("text"), files, conversation_id: form.dataset.conversation });
    form.reset();
    showAttached(form);
    await refresh();
    scrollTo(0, document.body.scrollHeight);
  },
};

function showAttached(form) {
  const names = [...form.elements.files.files].map((file) => file.name);
  form.querySelector("[data-attached]").textContent = names.join(", ");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const action = actions[form.dataset.do];
  if (!action) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  const data = new FormData(form, event.submitter);
  const problem = form.querySelector(".problem");
  const buttons = form.querySelectorAll("button");
  problem.textContent = "";
  form.ariaBusy = "true";
  for (const button of buttons) button.disabled = true;
  try {
    await action(form, data);
    if (document.querySelector("[data-region]")) await refresh();
  } catch (error) {
    problem.textContent = error.message;
  }
  form.ariaBusy = null;
  for (const button of buttons) button.disabled = false;
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") showAttached(target.form);
  else if (target.matches("[role=search] select")) target.form.requestSubmit();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-soft]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    history.pushState(null, "", link.getAttribute("href"));
    refresh();
  } else if (event.target.closest("[data-theme-switch]")) {
    const root = document.documentElement.dataset;
    const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.theme = dark ? "light" : "dark";
  }
});

function moveFocus(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("input, select, textarea")) {
    if (key === "Escape") target.blur();
    if (key === "Enter" && !event.shiftKey && target.matches("textarea")) {
      event.preventDefault();
      target.form.requestSubmit();
    }
  } else if (key === "j" || key === "k") {
    moveFocus(key === "j" ? 1 : -1);
  } else {
    const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
    if (!control) return;
    event.preventDefault();
    control.matches("a") ? control.click() : control.focus();
  }
});

// A link may carry a key after `#`. It is only filled in: another site must not sign anyone in.
const key = document.querySelector("[data-do=signin] [name=key]");
if (key && location.hash) {
  key.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
}
if (document.querySelector(".thread")) scrollTo(0, document.body.scrollHeight);
start();
