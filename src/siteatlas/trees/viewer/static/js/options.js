// The options of a job: their form controls, their request values, and their names inside messages.

import { h } from "./dom.js";
import { route } from "./route.js";

/**
 * @typedef {object} OptionSpec
 * @property {"boolean" | "integer" | "string" | "array" | "source"} type
 * @property {string} title
 * @property {string} description
 * @property {string[]} [choices]
 * @property {number} [maximum]
 * @typedef {Record<string, string | File>} FormValues
 */

/**
 * Options by mode and name, which the server derives from its request schemas. An offline report has none.
 * @type {Record<string, Record<string, OptionSpec>>}
 */
const OPTION_SPECS = JSON.parse(document.documentElement.dataset.options ?? "{}");
/** These audit options are displayed outside the collapsed panel. */
const PRIMARY_AUDIT_OPTIONS = ["pages", "followLinks"];

/** @param {string} [mode] */
export function getOptionSpecs(mode = route().mode ?? "scan") {
  return OPTION_SPECS[mode] ?? {};
}

/**
 * Returns the options in `state`, the address's parameters, with the types that the API expects.
 * @param {string} mode
 * @param {Record<string, string>} state
 */
export function buildRequestOptions(mode, state) {
  /** @type {Record<string, unknown>} */
  const options = {};
  for (const [name, { type }] of Object.entries(getOptionSpecs(mode))) {
    const value = state[name];
    const uploadId = state[`${name}Upload`];
    if (!value) continue;
    if (type === "array") options[name] = value.split("\n").flatMap((line) => line.trim() || []);
    else options[name] = uploadId ? { upload: uploadId } : value;
  }
  return options;
}

/**
 * @param {string} name
 * @param {OptionSpec} spec
 * @param {string} value
 */
function createControl(name, { type, title, description, choices, maximum }, value = "") {
  const attributes = { name, "aria-label": title, autocapitalize: "off", spellcheck: "false" };
  if (type === "boolean") {
    const checkbox = h("input", { ...attributes, type: "checkbox", value: "true", checked: value === "true" });
    return h("label.option.toggle", { title: description }, checkbox, title);
  }
  let control = h("input", { ...attributes, value });
  if (type === "integer") {
    control = h("input", { ...attributes, value, type: "number", min: 1, max: maximum, placeholder: maximum });
  } else if (type === "array") {
    control = h("textarea", { ...attributes, rows: 1 }, value);
  } else if (choices) {
    const items = ["", ...choices].map((choice) => h("option", { selected: choice === value }, choice));
    control = h("select", attributes, items);
  }
  const picker = type === "source" && h("input", { type: "file", name, "aria-label": `${title} file` });
  return h("label.option", h("span", title), control, picker, h("small.muted", description));
}

/**
 * Returns the controls for the options of `mode`, filled from `state`.
 * @param {string} mode
 * @param {Record<string, string>} state
 */
export function createOptionsPanel(mode, state) {
  const entries = Object.entries(getOptionSpecs(mode));
  const { primary = [], collapsed = [] } = Object.groupBy(entries, ([name]) =>
    mode === "check" && PRIMARY_AUDIT_OPTIONS.includes(name) ? "primary" : "collapsed",
  );
  /** @param {[string, OptionSpec]} entry */
  const render = ([name, spec]) => createControl(name, spec, state[name]);
  const activeTitles = collapsed.filter(([name]) => state[name]).map(([, spec]) => spec.title);
  const summary = h("summary", "Options", activeTitles.length > 0 && `: ${activeTitles.join(", ")}`);
  const applyButton = h("button", { type: "submit" }, "Apply");
  const panel = h(".card", collapsed.map(render), h(".apply", applyButton));
  return h(".options", primary.map(render), h("details", summary, panel));
}

/**
 * Returns the options of `mode` that are set in `form`. A chosen file takes precedence over the text beside it.
 * @param {string} mode
 * @param {HTMLFormElement} form
 * @returns {FormValues}
 */
export function readOptionValues(mode, form) {
  const specs = getOptionSpecs(mode);
  const entries = [...new FormData(form)].filter(
    ([name, value]) => name in specs && (value instanceof File ? value.name : value.trim()),
  );
  return Object.fromEntries(entries);
}

/**
 * Expands the options panel and focuses the control of the option `name`.
 * @param {string} name
 */
export function revealOption(name) {
  const control = document.querySelector(`.options [name="${name}"]`);
  control?.closest("details")?.setAttribute("open", "");
  if (control instanceof HTMLElement) control.focus();
}

/**
 * Returns `message` with a button in place of each option name, which the server encloses in backticks.
 * @param {string} message
 */
export function linkOptionNames(message) {
  const specs = getOptionSpecs();
  return message.split(/(`\w+`)/).map((part, index) => {
    const name = part.slice(1, -1);
    const spec = index % 2 && Object.hasOwn(specs, name) && specs[name];
    return spec ? h("button.inline", { type: "button", onclick: () => revealOption(name) }, spec.title) : part;
  });
}
