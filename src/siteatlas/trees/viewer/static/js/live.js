// A result that the server holds. `SavedResult` answers the same questions from a file.

import { call, send } from "./api.js";
import { saveResponse } from "./save-file.js";

export class LiveResult {
  live = true;

  constructor(status, onExpired) {
    this.status = status;
    this.path = `scans/${encodeURIComponent(status.id)}`;
    this.onExpired = onExpired;
    this.leaving = new AbortController();
  }

  /** `part` is one of the API's: tree, entries/N, notes, sections, months, problems, findings, redirects. */
  get(part, query) {
    return call(`${this.path}/${part}`, { query }).catch((error) => this.#fail(error));
  }

  post(part, json, query) {
    return call(`${this.path}/${part}`, { json, query }).catch((error) => this.#fail(error));
  }

  /** Call `onStatus` with each progress event until the work ends. A broken connection is made again. */
  async follow(onStatus) {
    const { signal } = this.leaving;
    while (this.status.state === "running" && !signal.aborted) {
      const response = await send(`${this.path}/events`, { signal }).catch((error) => signal.aborted || this.#fail(error));
      if (signal.aborted) return;
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let text = ""; ; ) {
        const { value } = await reader.read().catch(() => ({}));
        if (value === undefined) break;
        const lines = (text + value).split("\n");
        text = lines.pop();
        const latest = lines.findLast((line) => line.startsWith("data:"));
        if (latest) onStatus((this.status = JSON.parse(latest.slice(5))));
      }
      if (this.status.state === "running") await new Promise((wake) => setTimeout(wake, 500));
    }
  }

  leave() {
    this.leaving.abort();
  }

  cancel() {
    return call(`${this.path}/cancel`, { method: "POST" });
  }

  async download(part, query) {
    const response = await send(`${this.path}/${part}`, { query });
    await saveResponse(response);
    return response.headers;
  }

  #fail(error) {
    if (error.code === "EXPIRED" && !this.leaving.signal.aborted) this.onExpired();
    throw error;
  }
}
