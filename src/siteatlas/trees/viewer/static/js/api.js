// The HTTP API, and the access key that it may ask for.

import { h, icon } from "./dom.js";

const KEY = "siteatlas-key";
let asking = null;

/** A key in the page's address is kept for this tab, and taken out so that a copied link does not carry it. */
export function adoptKey() {
  const key = new URLSearchParams(location.search).get("access_key");
  if (key) sessionStorage.setItem(KEY, key);
  if (key) history.replaceState(null, "", location.pathname + location.hash);
}

function askForKey() {
  asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, autocomplete: "current-password", "aria-label": "Access key" });
    const dialog = h(
      "dialog.card",
      { "aria-labelledby": "key-title" },
      h(
        "form",
        { method: "dialog" },
        h(".emblem", icon("key")),
        h("h2", { id: "key-title" }, "This server needs its access key"),
        sessionStorage.getItem(KEY)
          ? h("p.bad", { role: "alert" }, "That key was not accepted. Try again.")
          : h("p.muted", "Ask whoever runs it. The key is kept for this tab only."),
        input,
        h("button.primary", { value: "given" }, "Continue"),
      ),
    );
    dialog.addEventListener("close", () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, input.value.trim());
      dialog.remove();
      asking = null;
      resolve(Boolean(dialog.returnValue));
    });
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}

export function keyHeader() {
  const key = sessionStorage.getItem(KEY);
  // A header holds bytes, and the server compares the key as UTF-8.
  return key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
}

/** The response, if it is a success. Anything else throws an Error with the API's `code` and the `status`. */
export async function send(path, { query = {}, json, ...settings } = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const search = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  const body = json ? { method: "POST", body: JSON.stringify(json) } : {};
  for (;;) {
    const headers = { ...keyHeader(), ...(json && { "Content-Type": "application/json" }) };
    const response = await fetch(`api/${path}${search && "?"}${search}`, { ...body, ...settings, headers }).catch(() => {
      throw new Error("The siteatlas server does not answer. Check that it is still running.");
    });
    if (response.ok) return response;
    if (response.status === 401 && (await askForKey())) continue;
    const { error } = await response.json().catch(() => ({ error: { message: `The server answered ${response.status}.` } }));
    throw Object.assign(new Error(error.message), { code: error.code, status: response.status });
  }
}

export async function call(path, settings) {
  return (await (await send(path, settings)).json()).data;
}
