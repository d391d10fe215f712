// The server renders every page. This keeps the page fresh, and sends its forms to the API.
import { morph } from "./morph.js";
import { localize } from "./times.js";

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const failure = document.querySelector("#failure");
const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
const UNREACHABLE = "Cannot reach the server. Is goalloop serve still running?";

let address = new URL(location);
let source;
let stale = false;
let refreshing = false;

// However fast chunks come, one request is in flight, and the last change is always shown.
async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale) {
    stale = false;
    await render().catch(() => {
      show("Reconnecting");
      stale = true;
      return sleep(1000);
    });
    await sleep(200);
  }
  refreshing = false;
}

// An earlier version does not change, and the server replays the log to show it.
function follow() {
  if (!address.searchParams.has("version")) refresh();
}

async function render() {
  const asked = address;
  const response = await fetch(asked);
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok) return location.assign(asked);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (asked !== address) return;
  localize(page);
  morph(main, page.querySelector("main"));
  document.title = page.title;
  history.replaceState(null, "", asked);
  const slider = main.querySelector("#version");
  if (slider) slider.value = slider.defaultValue;
  if (!source || source.readyState === EventSource.OPEN) show("Live");
}

function show(state) {
  if (connection.dataset.state !== state) connection.textContent = connection.dataset.state = state;
}

function listen() {
  source = new EventSource(main.dataset.chunks);
  source.onopen = refresh;
  source.onmessage = follow;
  source.onerror = async ({ target }) => {
    show("Reconnecting");
    // A browser tries again by itself after a lost connection, but not after a refusal.
    if (target.readyState !== EventSource.CLOSED) return;
    refresh();
    await sleep(2000);
    if (source === target && !document.hidden) listen();
  };
}

async function request(method, url, body) {
  const options = { method, headers: { "Content-Type": "application/json" }, body };
  const response = await fetch(url, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw new Error((await response.json()).detail);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const { request: method, then } = form.dataset;
  if (!method) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const filled = [...form.elements].filter((field) => field.name && field.value);
  const values = filled.map((f) => [f.name, f.type === "number" ? f.valueAsNumber : f.value]);
  form.ariaBusy = "true";
  failure.hidden = true;
  try {
    await request(method, form.action, JSON.stringify(Object.fromEntries(values)));
    if (then) await request("POST", then);
    form.reset();
  } catch (error) {
    failure.hidden = false;
    failure.querySelector("span").textContent = error.message;
  }
  form.ariaBusy = null;
  refresh();
});

document.addEventListener("input", ({ target }) => {
  if (target.id !== "version") return;
  address = new URL(address);
  address.searchParams.delete("before");
  if (target.value === target.max) address.searchParams.delete("version");
  else address.searchParams.set("version", target.value);
  refresh();
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) target.form?.requestSubmit();
});

failure.querySelector("button").onclick = () => (failure.hidden = true);

localize(document);
if (main.matches("[data-chunks], [data-poll]")) {
  // Not every event gives a chunk: a message from elsewhere does not.
  setInterval(() => document.hidden || follow(), 5000);
}
if (main.dataset.chunks) {
  if (!document.hidden) listen();
  // A browser allows six connections to a server, so tabs in the background give theirs up.
  document.addEventListener("visibilitychange", () => (document.hidden ? source?.close() : listen()));
}
