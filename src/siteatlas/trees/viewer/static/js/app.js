// The live app's entry point: turns the address into a job on the server, and shows it.

import { adoptKey, call } from "./api.js";
import { banner, failure, fill, h, icon, placeholder } from "./dom.js";
import { MODES, sourceForm } from "./form.js";
import { LiveResult } from "./live.js";
import { clearNotice, showNotice } from "./notices.js";
import { buildRequestOptions, linkOptionNames } from "./options.js";
import { partFrom } from "./paging.js";
import { problemList } from "./problems.js";
import { addLoopbackScheme, createRecoveryButtons } from "./recovery.js";
import { resultView } from "./result.js";
import { addressOf, remember, route } from "./route.js";
import { shell } from "./shell.js";

const ENDPOINTS = { scan: "scans", check: "check", diff: "diff" };
const SOURCE_OPTIONS = ["column", "baseUrl", "dateOrder"];
const FEATURES = [
  ["folder", "Every URL, as a tree", "By sitemap or by path, with counts, search and charts. It grows as the site is read."],
  ["shield", "Never silently partial", "If a sitemap fails, you are told which one, under which parent, and why."],
  ["download", "Yours to keep", "Download CSV, Excel, JSON or an offline page, or share a link to the very view."],
];

adoptKey();
const navigation = h("nav", { "aria-label": "Tools" });
const main = shell("#", navigation);
// A link on another site may fill in the form, but only the user starts the work.
let trusted = !document.documentElement.dataset.foreign;
let form, result, view;
/** The id and the request of the job on screen. */
let shown = {};
let turn = 0;

function modeOf(state) {
  return Object.hasOwn(MODES, state.mode) ? state.mode : "scan";
}

function home(mode, notice) {
  const feature = ([name, title, text]) => h("li", h(".emblem", icon(name)), h("h2", title), h("p", text));
  const hint = h("p.muted", "Or drop a file anywhere: a sitemap, gzipped or not, a text list, a CSV or an Excel sheet.");
  document.title = "siteatlas";
  fill(main, h("section.hero", h("h1", MODES[mode].title), h("p.lead", MODES[mode].lead), form.element, notice || hint), h("ul.features", FEATURES.map(feature)));
  form.focus();
}

function drawNavigation(state) {
  const source = state.source ?? state.before;
  const upload = state.sourceUpload ?? state.beforeUpload;
  const tool = ([mode, { name }]) => {
    const options = Object.fromEntries(SOURCE_OPTIONS.map((option) => [option, state[option]]));
    const carried = { ...(mode === "diff" ? { before: source, beforeUpload: upload } : { source, sourceUpload: upload }), ...options };
    return h("a", { href: addressOf({ mode, ...carried }), "aria-current": mode === modeOf(state) ? "page" : null }, name);
  };
  fill(navigation, Object.entries(MODES).map(tool), h("a.aside", { href: "docs" }, "API"));
}

/** Upload any files, then go to the address of the new job. */
async function submit(mode, values) {
  const [state, was] = [{ mode }, route()];
  trusted = true;
  const mine = leave();
  try {
    for (const [name, value] of Object.entries(values)) {
      const isFile = value instanceof File;
      if (isFile) fill(main, form.element, h(".card", placeholder("upload", "Uploading…", value.name)));
      const kept = value === was[name] ? was[`${name}Upload`] : null;
      state[name] = isFile ? value.name : value;
      state[`${name}Upload`] = isFile ? (await call("uploads", { method: "POST", body: value, query: { name: value.name } })).id : kept;
    }
  } catch (error) {
    return mine === turn && fill(main, form.element, h(".card", failure(error, "The file could not be uploaded")));
  }
  if (mine !== turn) return;
  history.pushState(null, "", addressOf(state));
  return open();
}

/** Stop showing the current job, and give the next turn. */
function leave() {
  result?.leave();
  view?.leave();
  [result, view] = [null, null];
  clearNotice();
  return ++turn;
}

function again() {
  remember({ id: null });
  return open();
}

function retryWith(changes) {
  history.pushState(null, "", addressOf({ ...route(), id: null, ...changes }));
  return open();
}

function describeRequest(state) {
  const mode = modeOf(state);
  const source = (name) => [name, state[`${name}Upload`] ? { upload: state[`${name}Upload`] } : addLoopbackScheme(state[name] ?? "")];
  return JSON.stringify([mode, { ...Object.fromEntries(Object.keys(MODES[mode].fields).map(source)), ...buildRequestOptions(mode, state) }]);
}

/** The job that the address names or, if that is gone, a new one for the same sources. */
async function findJob(state, mode) {
  const gone = (error) => (error.code === "EXPIRED" ? null : Promise.reject(error));
  const known = state.id && (await call(`scans/${encodeURIComponent(state.id)}`).catch(gone));
  if (known && known.state !== "failed" && !known.abandoned) return known;
  if (!trusted) return null;
  const status = await call(ENDPOINTS[mode], { json: JSON.parse(describeRequest(state))[1], query: { wait: false } });
  return { ...status, replacesResult: Boolean(state.id) && known?.state !== "failed" };
}

async function showFailure(error) {
  const [failed, alert] = [result, failure(error, error.code === "EXPIRED" ? "The uploaded file is no longer kept" : "Nothing could be read")];
  view = null;
  fill(alert.querySelector("p"), linkOptionNames(error.message));
  alert.append(h(".line", createRecoveryButtons(error, route(), retryWith)));
  const card = h(".card", alert);
  fill(main, form.element, card);
  const problems = failed?.status.state === "failed" && (await failed.get("problems", partFrom(0)));
  if (problems?.total > 1) card.append(...problemList(failed, problems));
}

async function open() {
  const [state, mine, hadFocus] = [route(), leave(), document.activeElement !== document.body];
  const mode = modeOf(state);
  drawNavigation(state);
  form = sourceForm(mode, state, (values) => submit(mode, values));
  if (!Object.keys(MODES[mode].fields).every((name) => state[name])) return home(mode);
  fill(main, form.element, h(".card", h(".skeleton", h("span"), h("span"), h("span"))));
  try {
    const status = await findJob(state, mode);
    if (mine !== turn) return;
    if (!status) return home(mode, banner("plain", `This link came from another site. Press “${MODES[mode].action}” to start.`));
    remember({ id: status.id });
    shown = { id: status.id, request: describeRequest(state) };
    result = new LiveResult(status, open);
    view = resultView(result, again);
    const reread = status.replacesResult && banner("warn", h("span", { role: "status" }, "The server no longer has the result in this link, so the site is being read again. It may have changed since."));
    const draw = ({ state, error }) => {
      if (mine !== turn) return;
      if (reread && state !== "running") fill(reread.querySelector("span"), reread.textContent.replace("is being", "was"));
      return state === "failed" ? showFailure(error) : view.update();
    };
    fill(main, form.element, reread, view.element);
    view.show();
    if (hadFocus) main.querySelector("h1").focus({ preventScroll: true });
    await result.follow(draw);
  } catch (error) {
    if (mine === turn) view ? showNotice(error.message) : showFailure(error);
  }
}

addEventListener("hashchange", () => {
  const state = route();
  const sameJob = view && state.id === shown.id;
  if (sameJob && describeRequest(state) === shown.request) return view.show();
  // The source or an option was edited in the address, so its id belongs to another request.
  return sameJob ? again() : open();
});
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  form.drop(event.dataTransfer.files, event.target);
});
open();
