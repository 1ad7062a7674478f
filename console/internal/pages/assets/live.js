// Keeps the elements marked data-live up to date, by fetching the page again and changing only what differs.
// It waits while text is selected or a row is ticked, and never touches a field or whatever has the focus.

const indicator = document.querySelector(".live");
const interval = () => Number(document.querySelector("main").dataset.refresh);
let paused = false;
let updatedAt = new Date();

function show(state, text) {
  const status = indicator.querySelector("[role=status]");
  indicator.dataset.state = state;
  if (status.textContent !== text) status.textContent = text;
}

function whyWaiting() {
  if (paused) return "Paused";
  if (!getSelection().isCollapsed || document.querySelector("[data-live] input[type=checkbox]:checked")) return "Paused for your selection";
  return "";
}

// The property id of a form is its field of that name, if it has one.
const idOf = (node) => node.getAttribute?.("id");
const holdsFocus = (node) => node.contains(document.activeElement);

function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  // A control must not come to do something else under the reader's hand.
  if (node.matches("input, select, textarea") || (node === document.activeElement && node.matches("a, button"))) return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === wanted.getAttribute(name)) continue;
    if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
    else node.removeAttribute(name);
  }
  patchChildren(node, wanted);
}

function patchChildren(parent, wantedParent) {
  const unused = new Set(parent.childNodes);
  const children = [...wantedParent.childNodes].map((wanted) => {
    for (const node of unused) {
      if (node.nodeName === wanted.nodeName && idOf(node) === idOf(wanted)) {
        unused.delete(node);
        patch(node, wanted);
        return node;
      }
    }
    return wanted;
  });
  for (const node of unused) if (!holdsFocus(node)) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    // Moving an element takes the focus from it, so the others move around that one.
    if (child === next || holdsFocus(child)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

async function refresh() {
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(30000) });
  if (response.type === "opaqueredirect" || response.status === 401) return show("failing", "Signed out: reload to sign in");
  if (response.status === 404) return show("failing", "No longer there: reload");
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (whyWaiting()) return;
  for (const region of document.querySelectorAll("[data-live]")) patch(region, page.getElementById(idOf(region)));
  document.title = page.title;
  document.querySelector("main").dataset.refresh = page.querySelector("main").dataset.refresh;
  updatedAt = new Date();
  show("live", "Live");
  document.dispatchEvent(new Event("refreshed"));
}

async function tick() {
  if (whyWaiting()) show("waiting", whyWaiting());
  else if (!document.hidden) await refresh().catch(() => show("failing", `Not updated since ${updatedAt.toISOString().slice(11, 19)} UTC; retrying`));
  indicator.hidden = !interval();
  if (interval()) setTimeout(tick, interval());
}

if (interval()) {
  indicator.hidden = false;
  indicator.querySelector("button").addEventListener("click", (event) => {
    paused = !paused;
    event.currentTarget.textContent = paused ? "Resume" : "Pause";
    show(paused ? "waiting" : "live", paused ? "Paused" : "Live");
  });
  setTimeout(tick, interval());
}
