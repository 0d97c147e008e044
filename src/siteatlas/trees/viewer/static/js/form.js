// The box that takes a domain, a URL or a file. Comparing has two.

import { fill, h, icon } from "./dom.js";
import { showNotice } from "./notices.js";
import { createOptionsPanel, readOptionValues } from "./options.js";

export const MODES = {
  scan: {
    name: "Explore",
    action: "Map the site",
    fields: { source: "Site or sitemap" },
    title: "See the whole site",
    lead: "Paste a domain or a sitemap's address. Every index is followed, every URL is counted, and anything that could not be read is named.",
  },
  check: {
    name: "Audit",
    action: "Audit",
    fields: { source: "Site or sitemap" },
    title: "Find what is wrong",
    lead: "Check every sitemap of a site against the protocol and the search engines' rules, and learn how to fix each fault.",
  },
  diff: {
    name: "Compare",
    action: "Compare",
    fields: { before: "Before", after: "After" },
    title: "See what changed",
    lead: "Compare two sites, releases or files. See which pages were added, removed, changed or moved, and get the redirects.",
  },
};

function sourceField(name, label, labelled, value, onFile) {
  const text = h("input", {
    ...{ name, value, required: true, "aria-label": label, inputmode: "url", autocapitalize: "off", spellcheck: "false" },
    placeholder: name === "after" ? "preview.example.com" : "example.com",
    oninput: () => hold(null),
  });
  const picker = h("input", { type: "file", hidden: true, onchange: () => picker.files[0] && field.take(picker.files[0]) });
  const choose = h("button.plain", { type: "button", "aria-label": `Choose a file: ${label}`, onclick: () => picker.click() }, icon("upload"), h("span.word", "File"));
  const lead = h("span.lead");
  const field = { name, text, element: h(".field", lead, text, choose, picker) };
  function hold(file) {
    field.file = file;
    fill(lead, labelled && h("span.eyebrow", label), (file || !labelled) && icon(file ? "page" : "search"));
  }
  field.take = (file) => {
    hold(file);
    [text.value, picker.value] = [file.name, ""];
    onFile();
  };
  hold(null);
  return field;
}

/** `onSubmit` gets each field's text or File, by name. `drop` gives it files, aimed at an element. */
export function sourceForm(mode, values, onSubmit) {
  const labels = Object.entries(MODES[mode].fields);
  const submitIfFull = () => fields.every((field) => field.text.value) && element.requestSubmit();
  const fields = labels.map(([name, label]) => sourceField(name, label, labels.length > 1, values[name], submitIfFull));
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit({ ...Object.fromEntries(fields.map(({ name, file, text }) => [name, file ?? text.value.trim()])), ...readOptionValues(mode, element) });
  };
  const element = h(`form.sources.${mode}`, { onsubmit }, fields.map((field) => field.element), h("button.primary", MODES[mode].action, icon("arrow")), createOptionsPanel(mode, values));
  function drop(files, target) {
    if (files.length > fields.length) {
      const advice = fields.length > 1 ? "Compare takes two files." : "Drop one file here, or two on Compare.";
      return showNotice(`${files.length} files were dropped, and none was read. ${advice}`);
    }
    const aimedAt = fields.find((field) => field.element.contains(target)) ?? fields.find((field) => !field.text.value);
    if (files.length > 1 && fields.length > 1) {
      for (const field of fields) field.text.value = "";
      fields.forEach((field, place) => field.take(files[place]));
    } else (aimedAt ?? fields.at(-1)).take(files[0]);
  }
  return { element, drop, focus: () => fields[0].text.focus() };
}
