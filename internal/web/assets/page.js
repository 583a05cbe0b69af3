// Keeps the parts marked data-live up to date. Every page works without this script.
"use strict";

const outage = document.getElementById("outage");
const shortestPause = 2500;
// shown is each live part as the server last sent it, since the browser's copy changes as people open things.
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let upToDateAt = new Date();
let timer;

function isAtEnd(box) {
  return box.scrollHeight - box.scrollTop - box.clientHeight < 40;
}

// replace keeps the focus and the scroll positions.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const boxes = [...part.querySelectorAll(".log, .drawing")].map((box) => ({
    id: box.id, left: box.scrollLeft, top: "tail" in box.dataset && isAtEnd(box) ? Infinity : box.scrollTop,
  }));
  part.replaceChildren(...fresh.childNodes);
  for (const box of part.querySelectorAll(".log, .drawing")) {
    const before = boxes.find(({ id }) => id === box.id) ?? { left: 0, top: "tail" in box.dataset ? Infinity : 0 };
    box.scrollTo(before.left, Math.min(before.top, box.scrollHeight));
  }
  if (focused) {
    const same = focused.id ? `#${CSS.escape(focused.id)}` : `[href="${CSS.escape(focused.getAttribute("href") ?? "")}"]`;
    part.querySelector(same)?.focus({ preventScroll: true });
  }
}

function update(page) {
  document.title = page.title;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const beingCopied = !selection.isCollapsed && part.contains(selection.anchorNode) && part.id !== "standing";
    if (fresh && fresh.innerHTML !== shown.get(part.id) && !beingCopied) {
      shown.set(part.id, fresh.innerHTML);
      replace(part, fresh);
    }
  }
  if (document.querySelector("[data-outdated]")) {
    document.querySelector("#decision fieldset")?.setAttribute("disabled", "");
  }
}

function warn(why) {
  const text = why && `${why}. What you see is from ${upToDateAt.toLocaleTimeString()}.`;
  if (outage.textContent !== text) outage.textContent = text;
}

async function refresh() {
  clearTimeout(timer);
  const began = performance.now();
  if (!document.hidden) {
    try {
      const address = document.querySelector("[data-refresh]")?.dataset.refresh ?? location.href;
      const response = await fetch(address, { headers: { "Tfagent-Refresh": "1" }, signal: AbortSignal.timeout(20000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (response.ok && document.querySelector("[data-problem]")) {
        location.reload();
      } else if (response.ok) {
        update(page);
        upToDateAt = new Date();
        warn("");
      } else if (!document.querySelector("[data-problem]")) {
        warn(response.status === 401 ? "You are signed out, so reload this page" : page.querySelector("h1")?.textContent ?? "The page's server cannot be reached");
      }
    } catch {
      warn("The page's server cannot be reached");
    }
  }
  clearTimeout(timer);
  // A large fleet is asked less often, so that open pages cannot keep the API server busy.
  timer = setTimeout(refresh, Math.min(Math.max(shortestPause, 10 * (performance.now() - began)), 15000));
}

if (shown.size > 0 || document.querySelector('[data-problem="502"]') && !document.querySelector("[data-problem] a")) {
  timer = setTimeout(refresh, shortestPause);
  document.addEventListener("visibilitychange", refresh);
}

for (const box of document.querySelectorAll("[data-tail]")) box.scrollTop = box.scrollHeight;

// A notice is for the moment after a request, and must not come back with a reload or a copied link.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
  setTimeout(() => document.getElementById("notice")?.classList.add("past"), 8000);
}

for (const button of document.querySelectorAll("[data-unfold]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const open = button.textContent === "Open all";
    for (const resource of document.querySelectorAll(".resource")) resource.open = open;
    button.textContent = open ? "Close all" : "Open all";
  });
}

document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (button && "confirm" in button.dataset && !confirm(`${button.textContent}? ${button.title}`)) event.preventDefault();
});

// A filter loads the page again, and must not lose what was typed about the plan.
const reason = document.getElementById("reason");
if (reason) {
  const key = `reason ${reason.form.elements.plan.value}`;
  reason.value ||= sessionStorage.getItem(key) ?? "";
  reason.addEventListener("input", () => sessionStorage.setItem(key, reason.value));
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea") && document.getElementById("search")) {
    event.preventDefault();
    document.getElementById("search").focus();
  }
});

addEventListener("beforeunload", () => document.body.classList.add("loading"));
addEventListener("pageshow", () => document.body.classList.remove("loading"));
