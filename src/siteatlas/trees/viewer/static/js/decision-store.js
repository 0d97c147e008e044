// A copy of redirect decisions in IndexedDB, which outlasts the server's result and the server process.

/** @import { Decision } from "./types.js" */

const STORE_NAME = "decisions";

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
function awaitRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/** @param {IDBTransactionMode} mode */
async function openStore(mode) {
  if (!database) {
    const request = indexedDB.open("siteatlas", 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE_NAME);
    database = awaitRequest(request);
  }
  return (await database).transaction(STORE_NAME, mode).objectStore(STORE_NAME);
}

/**
 * Stores `decision`, or deletes the stored one if its action is `reset`.
 * @param {string} scope Identifies the comparison.
 * @param {Decision} decision
 */
export async function storeDecision(scope, decision) {
  const store = await openStore("readwrite");
  const key = [scope, decision.from];
  await (decision.action === "reset" ? awaitRequest(store.delete(key)) : awaitRequest(store.put(decision, key)));
}

/**
 * @param {string} scope
 * @returns {Promise<Decision[]>}
 */
export async function loadDecisions(scope) {
  // An array sorts after every string, so this range holds all keys that start with `scope`.
  return awaitRequest((await openStore("readonly")).getAll(IDBKeyRange.bound([scope], [scope, []])));
}
