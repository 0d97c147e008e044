// Downloads of API responses. They are fetched by script, because the access key is sent in a header.

import { h } from "./dom.js";

const OBJECT_URL_LIFETIME_MS = 60_000;

/**
 * Saves the body of `response` under the name in its Content-Disposition header, and returns that name.
 * @param {Response} response
 */
export async function saveResponse(response) {
  const fileName = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1] ?? "download";
  const objectUrl = URL.createObjectURL(await response.blob());
  h("a", { href: objectUrl, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
  return fileName;
}
