// Conveniences. Every page works without them.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

addEventListener("keydown", (event) => {
  const typing = event.target.matches?.("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
  document.getElementById("search")?.select();
});

function showTicked() {
  for (const form of all("form[data-ticks]")) {
    const rows = all("tbody input[type=checkbox]", form);
    const ticked = rows.filter((box) => box.checked).length;
    for (const button of all("[data-needs-ticks]", form)) button.disabled = ticked === 0;
    for (const count of all("[data-tick-count]", form)) count.textContent = `${ticked} selected`;
    for (const box of all("[data-tick-all]", form)) {
      box.checked = ticked > 0 && ticked === rows.length;
      box.indeterminate = ticked > 0 && ticked < rows.length;
    }
  }
}

addEventListener("change", ({ target }) => {
  if (target.matches("[data-tick-all]")) for (const box of all("tbody input[type=checkbox]", target.form)) box.checked = target.checked;
  showTicked();
});

addEventListener("click", async (event) => {
  const copy = event.target.closest("[data-copy]");
  if (copy) {
    const link = new URL(copy.dataset.copy, location.href).href;
    try {
      await navigator.clipboard.writeText(link);
      copy.querySelector("span").textContent = "Copied";
    } catch {
      prompt("Copy this link", link); // there is no clipboard without HTTPS
    }
  } else if (event.target.closest("[data-back]")) {
    history.back();
  } else if (event.target.closest("a[href]:not([download], [href^='#'])") && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    document.documentElement.classList.add("loading");
  }
});

addEventListener("submit", ({ submitter }) => {
  document.documentElement.classList.add("loading");
  if (submitter?.dataset.busy) {
    submitter.dataset.idle ??= submitter.textContent;
    submitter.textContent = submitter.dataset.busy;
  }
});

// Empty filters would only lengthen the URL.
addEventListener("formdata", ({ target, formData }) => {
  if (target.matches(".filters form")) for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}, true);

function enhance() {
  for (const element of all("[data-needs-script]")) element.hidden = false;
  showTicked();
}

// This also runs on going back to a page that the browser has kept.
addEventListener("pageshow", () => {
  document.documentElement.classList.remove("loading");
  for (const button of all("[data-idle]")) button.textContent = button.dataset.idle;
  enhance();
});
document.addEventListener("refreshed", enhance);

// On a phone, unused filters would fill the first screen.
const phone = matchMedia("(max-width: 48rem)");
const foldFilters = () => all(".filters:not([data-in-use])").forEach((filters) => (filters.open = !phone.matches));
phone.addEventListener("change", foldFilters);
foldFilters();
