// Every page works without this. With it, a form is saved and adapts as it is answered, and progress shows by itself.
"use strict";

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

// Brings `old` up to date. What has not changed is left alone, so that focus, typing and an open list survive.
function merge(old, fresh) {
  const key = (element) => element.id || element.textContent;
  const known = new Map([...old.children].map((child) => [key(child), child]));
  const wanted = [...fresh.children].map((child) => {
    const twin = known.get(key(child));
    known.delete(key(child));
    if (!twin) return child;
    if (!child.hasAttribute("data-parts")) return twin.textContent === child.textContent ? twin : child;
    merge(twin, child);
    if (child.open && child.querySelector(".fault")) twin.open = true;
    return twin;
  });
  for (const child of [...old.children]) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, at) => old.children[at] === child || old.insertBefore(child, old.children[at] ?? null));
}

// The form's answers, without its files.
const answersOf = (form) => new URLSearchParams([...new FormData(form)].filter(([, value]) => typeof value === "string"));

// Sends every change at once, so that a reload finds it.
function save(form) {
  form.addEventListener("input", () => {
    const body = answersOf(form);
    body.set("go", "save");
    body.set("at", performance.timeOrigin + performance.now());
    // A failure loses nothing yet: the answers are sent again with the next change or button.
    fetch(form.action, { method: "POST", body, keepalive: true }).catch(() => {});
  });
}

function adapt(questions) {
  const form = questions.closest("form");
  // Once errors are shown, mending one must not hide the others.
  const check = document.getElementById("faults") ? "&check=1" : "";
  const answers = () => `${answersOf(form)}&go=adapt${check}`;
  const headers = { "Content-Type": "application/x-www-form-urlencoded" };
  let pressed = false;
  // Fields that move between the press and the release of a button would swallow the click.
  addEventListener("pointerdown", (event) => (pressed = Boolean(event.target.closest("button, label, summary"))));
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(() => (pressed = false)));
  questions.addEventListener("change", async ({ target }) => {
    if (form.ariaBusy === "true" || target.type === "file") return;
    form.ariaBusy = "true";
    try {
      let body, fresh;
      do {
        body = answers();
        fresh = parse(await (await fetch(form.action, { method: "POST", headers, body })).text());
      } while (body !== answers() || pressed);
      const focused = document.activeElement.id;
      if (fresh.getElementById(questions.id)) merge(questions, fresh.getElementById(questions.id));
      if (focused && document.activeElement.id !== focused) document.getElementById(focused)?.focus();
    } catch {
      // The server does not answer. The form stays as it is, and its buttons still send it.
    } finally {
      form.ariaBusy = "false";
    }
  });
}

async function watch(live) {
  try {
    const answer = await fetch(location.href, { redirect: "manual" });
    const fresh = parse(await answer.text()).getElementById(live.id);
    if (!fresh) return location.reload();
    merge(live, fresh);
  } catch {
    live.querySelector("#stage span").textContent = "The server does not answer. Trying again…";
  }
  setTimeout(watch, 1000, live);
}

// The server can only cut off an upload that is too large, which would lose the rest of the form.
function limit(form) {
  const most = Number(form.dataset.mostMegabytes);
  form.addEventListener("change", ({ target }) => {
    if (target.type !== "file") return;
    const inputs = [...form.querySelectorAll("input[type=file]")];
    const bytes = inputs.reduce((sum, input) => sum + (input.files[0]?.size ?? 0), 0);
    target.parentElement.querySelector(".fault")?.remove();
    if (bytes <= most * 2 ** 20) {
      target.removeAttribute("aria-invalid");
      // A file among other questions is sent at once, since they may depend on it and a reload would lose it.
      if ("uploads" in target.dataset && target.files.length) {
        form.action = `${location.pathname}#${target.id}`;
        document.getElementById("upload")?.click();
      }
      return;
    }
    const fault = Object.assign(document.createElement("p"), { className: "fault", id: `${target.name}-error` });
    fault.role = "alert";
    fault.textContent = `With ${target.files[0].name}, the files come to more than the limit of ${most} MB. Upload less.`;
    target.value = "";
    target.after(fault);
    target.setAttribute("aria-describedby", `${fault.id} ${target.name}-hint`);
    target.ariaInvalid = "true";
  });
}

addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) (document.getElementById("busy") ?? submitter).textContent = submitter.dataset.busy;
});
document.querySelectorAll("[data-saves]").forEach(save);
document.querySelectorAll("[data-adapts]").forEach(adapt);
document.querySelectorAll("[data-most-megabytes]").forEach(limit);
document.querySelectorAll("#live").forEach((live) => setTimeout(watch, 500, live));
for (const time of document.querySelectorAll("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}
