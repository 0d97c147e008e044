// A long list, fetched a part at a time.

import { fill, h } from "./dom.js";
import { number } from "./format.js";

const STEP = 100;

/** Put the rows of `first` into `list`, and give a footer whose button adds more. */
export function paged(list, first, fetchMore, draw) {
  const footer = h(".more");
  let shown = 0;
  const add = ({ rows, total }) => {
    list.append(...rows.map(draw));
    shown += rows.length;
    const more = async ({ currentTarget: button }) => {
      button.disabled = true;
      await fetchMore(partFrom(shown)).then(add, (error) => footer.prepend(h("span.bad", error.message)));
      button.disabled = false;
    };
    fill(footer, shown < total && [h("span.muted", `${number(shown)} of ${number(total)}`), h("button", { type: "button", onclick: more }, "Show more")]);
  };
  add(first);
  return footer;
}

export function partFrom(offset) {
  return { offset, limit: STEP };
}
