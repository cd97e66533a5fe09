// Keeps the page up to date, and makes the form's calls. Only the server's own HTML is parsed.
const base = new URL(".", import.meta.url);
const byId = (id) => document.getElementById(id);
const LONGEST_RESULT = 100000;

async function fetchHtml(path) {
  const response = await fetch(base + path, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(response.statusText);
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return template.content;
}

// Changes only what differs, so that the focus, a selection and scrolling stay where they are.
function morph(old, fresh) {
  const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
  olds.slice(news.length).forEach((node) => node.remove());
  news.forEach((node, at) => {
    const kept = olds[at];
    if (!kept) old.append(node);
    else if (kept.nodeName !== node.nodeName) kept.replaceWith(node);
    else if (kept.isEqualNode(node)) return;
    else if (node.nodeType === Node.TEXT_NODE) kept.data = node.data;
    else {
      for (const name of kept.getAttributeNames()) {
        if (name !== "open" && !node.hasAttribute(name)) kept.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) kept.setAttribute(name, value);
      morph(kept, node);
    }
  });
}

let timer;
let lastRefresh = 0;
// The run that is shown until the reader chooses one.
let watched = "";

async function refresh() {
  const [view, own] = [byId("view"), ++lastRefresh];
  clearTimeout(timer);
  if (document.hidden) return;
  const run = location.hash.slice(1) || encodeURIComponent(watched);
  const query = `run=${run}&width=${view.clientWidth}&span=${byId("span").value}`;
  const fresh = await fetchHtml(`view?${query}`).catch(() => null);
  if (own !== lastRefresh) return;
  const link = view.contains(document.activeElement) && document.activeElement.hash;
  if (fresh) morph(view, fresh);
  // A new run pushes the rows down, and the focus must follow its own.
  if (link && link !== document.activeElement.hash) view.querySelector(`[href="${link}"]`)?.focus();
  watched = view.querySelector("[data-live]")?.dataset.live || watched;
  byId("offline").hidden = fresh !== null;
  timer = setTimeout(refresh, 1000);
}

addEventListener("hashchange", refresh);
addEventListener("resize", refresh);
document.addEventListener("visibilitychange", refresh);
byId("span").addEventListener("change", refresh);
refresh();

// JSON is sent as it was typed, since JavaScript would round a large integer. Anything else goes
// as a string, which the server takes as a letter or as `NaN`, or refuses with the parameter's name.
function argument({ value, dataset: { name, kind } }) {
  if (kind === "json" ? value.trim() === "" : kind === "optional-text" && value === "") return [];
  let json = JSON.stringify(kind === "json" ? value.trim() : value);
  try {
    if (kind === "json") {
      JSON.parse(value.replace(/NaN|Infinity/g, "0"));
      json = value;
    }
  } catch {
    // The string stands.
  }
  return [`${JSON.stringify(name)}: ${json}`];
}

function show(text, isError) {
  const rest = text.length - LONGEST_RESULT;
  byId("result").className = isError ? "error" : "";
  byId("result").textContent =
    rest > 0 ? `${text.slice(0, LONGEST_RESULT)}… and ${rest} more characters` : text;
}

let running;
// The function that the fields belong to.
let chosen;

async function choose() {
  const name = encodeURIComponent(byId("routine").value);
  show(byId("cancel").disabled ? "" : "The call that was running has been cancelled.");
  running?.abort();
  running = chosen = undefined;
  byId("cancel").disabled = true;
  const fields = await fetchHtml(`form/${name}`).catch(() => null);
  if (name !== encodeURIComponent(byId("routine").value)) return;
  if (!fields) return show("The command does not answer.", true);
  byId("fields").replaceChildren(fields);
  chosen = name;
}

async function call(event) {
  event.preventDefault();
  if (!chosen) return choose();
  running?.abort();
  const own = (running = new AbortController());
  const body = `{${[...byId("fields").querySelectorAll("input")].flatMap(argument).join(", ")}}`;
  byId("cancel").disabled = false;
  show("Running…");
  let outcome;
  try {
    const response = await fetch(`${base}call/${chosen}`, { method: "POST", body, signal: own.signal });
    const text = await response.text();
    outcome = response.ok ? [text.trim()] : [JSON.parse(text).error.message, true];
  } catch {
    outcome = own.signal.aborted ? ["Cancelled."] : ["The command does not answer.", true];
  }
  if (running !== own) return;
  if (document.activeElement === byId("cancel")) byId("cancel").previousElementSibling.focus();
  byId("cancel").disabled = true;
  show(...outcome);
}

if (byId("try")) {
  byId("routine").addEventListener("change", choose);
  byId("cancel").addEventListener("click", () => running?.abort());
  byId("try").addEventListener("submit", call);
  choose();
}
