// The view's state lives in the address, after the #, so that it can be shared and reloaded but is never sent.

export function route() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function addressOf(state) {
  const present = Object.entries(state).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(present).toString().replace(/%(2F|3A)/g, decodeURIComponent)}`;
}

/** Change part of the state, without a new entry in the browser's history. */
export function remember(changes) {
  history.replaceState(null, "", addressOf({ ...route(), ...changes }));
}

/** Change part of the state as a new history entry, so that Back returns to the current view. */
export function navigate(changes) {
  const address = addressOf({ ...route(), ...changes });
  if (address !== location.hash) history.pushState(null, "", address);
}
