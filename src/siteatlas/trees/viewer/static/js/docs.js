// The API's reference, drawn from its OpenAPI description, with a way to try each call.

import { adoptKey, keyHeader } from "./api.js";
import { failure, fill, h, icon } from "./dom.js";
import { saveResponse } from "./save-file.js";
import { shell } from "./shell.js";

const SHOWN_CHARACTERS = 20_000;
let description;

function resolve(schema) {
  return schema.$ref ? description.components.schemas[schema.$ref.split("/").pop()] : schema;
}

/** A schema as a TypeScript-like type. */
function typeOf(given, indent = "") {
  const schema = resolve(given);
  if (schema.anyOf) return schema.anyOf.map((one) => typeOf(one, indent)).join(" | ");
  if (schema.enum || "const" in schema) return (schema.enum ?? [schema.const]).map((value) => JSON.stringify(value)).join(" | ");
  if (schema.items) return `${typeOf(schema.items, indent)}[]`;
  if (!schema.properties) return schema.type ?? "any";
  const member = ([name, part]) =>
    `${indent}  ${name}${schema.required?.includes(name) ? "" : "?"}: ${typeOf(part, `${indent}  `)}${part.description ? `  // ${part.description}` : ""}\n`;
  return `{\n${Object.entries(schema.properties).map(member).join("")}${indent}}`;
}

function prose(text = "") {
  return text.split("\n\n").map((paragraph) => h("p", paragraph.split("`").map((part, place) => (place % 2 ? h("code", part) : part))));
}

async function attempt(method, path, { parameters = [] }, form) {
  const [values, query] = [new FormData(form), new URLSearchParams()];
  for (const { name, in: place } of parameters) {
    if (place === "path") path = path.replace(`{${name}}`, encodeURIComponent(values.get(name)));
    else if (values.get(name)) query.set(name, values.get(name));
  }
  const [body, key] = [values.get("body"), document.getElementById("key").value];
  if (key) sessionStorage.setItem("siteatlas-key", key);
  const headers = { ...keyHeader(), ...(typeof body === "string" && { "Content-Type": "application/json" }) };
  const response = await fetch(`.${path}?${query}`, { method, headers, body });
  if (response.headers.has("Content-Disposition")) return `${response.status} ${response.statusText}\n\nDownloaded ${await saveResponse(response)}`;
  const text = await response.text();
  const readable = text.startsWith('{"success"') ? JSON.stringify(JSON.parse(text), null, 2) : text;
  return `${response.status} ${response.statusText}\n\n${readable.slice(0, SHOWN_CHARACTERS)}${readable.length > SHOWN_CHARACTERS ? "\n…" : ""}`;
}

function operationItem(method, path, operation) {
  const output = h("pre", { hidden: true, role: "status" });
  const parameter = ({ name, required, schema, description: text }) =>
    h("label.parameter", h("span", h("code", name), h("small.muted", required ? "required" : typeOf(schema).replace(" | null", ""))), h("input", { name, required, placeholder: schema.default }), h("span.muted", prose(text)));
  const request = operation.requestBody?.content;
  const json = request?.["application/json"]?.schema;
  const answers = Object.entries(operation.responses).filter(([status]) => status < 300);
  const onsubmit = async (event) => {
    event.preventDefault();
    fill(output, "…").hidden = false;
    fill(output, await attempt(method.toUpperCase(), path, operation, event.target).catch((error) => error.message));
  };
  return h(
    "details.finding.operation",
    h("summary", icon("chevron"), h(`span.chip.${method}`, method.toUpperCase()), h("span.title", h("code", path)), h("span.muted", operation.summary)),
    h(
      "form",
      { onsubmit },
      prose(operation.description),
      operation.parameters?.map(parameter),
      json && [h("h3", "Body"), h("pre", typeOf(json)), h("textarea", { name: "body", rows: 4, "aria-label": "Body" }, JSON.stringify(resolve(json).examples[0], null, 2))],
      request && !json && h("input", { type: "file", name: "body", "aria-label": "Body" }),
      h("button.primary", "Send"),
      output,
      answers.map(([status, answer]) => [h("h3", `${status}: ${answer.description}`), answer.content?.["application/json"]?.schema?.$ref && h("pre", typeOf(answer.content["application/json"].schema))]),
    ),
  );
}

async function draw(main) {
  description = await (await fetch("openapi.json")).json();
  const operations = Object.entries(description.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => [method, path, operation]));
  const groups = Map.groupBy(operations, ([, , operation]) => operation.tags[0]);
  const key = h("input", { id: "key", type: "password", autocomplete: "off", placeholder: "Access key, if the server has one", "aria-label": "Access key" });
  fill(
    main,
    h(
      ".reference",
      h("header", h("span.eyebrow", `Version ${description.info.version}`), h("h1", "HTTP API"), prose(description.info.description), h("form.line", { onsubmit: (event) => event.preventDefault() }, key, h("a.button", { href: "openapi.json" }, "openapi.json"))),
      [...groups].map(([tag, members]) => h("section", h("h2", tag), h(".card", members.map((member) => operationItem(...member))))),
    ),
  );
}

adoptKey();
const main = shell(".", h("nav", h("a", { href: "." }, "App"), h("a.aside", { href: "docs", "aria-current": "page" }, "API")));
draw(main).catch((error) => fill(main, failure(error)));
