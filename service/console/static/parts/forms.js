// Forms. Where the API describes its options in a JSON Schema, the fields are made from that.

import { refine } from "./address.js";
import { Problem } from "./api.js";
import { el, elWith, fill, trouble } from "./dom.js";
import { exact, words } from "./format.js";

const labelled = (title, control, hint) =>
  el("div.field", el("label", el("span", title), control), hint && el("small", hint));

/** `parse` turns what was typed into the value that is sent. */
export function field(name, title, { hint, parse, ...attributes } = {}) {
  parse ??= attributes.type === "number" ? Number : undefined;
  return labelled(title, Object.assign(elWith("input", { name, ...attributes }), { parse }), hint);
}

/** Each option is a value, or a value and its text. */
export function choice(name, title, options, { value, hint, parse, ...attributes } = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const items = pairs.map(([own, text]) =>
    elWith("option", { value: String(own), selected: own === value }, text),
  );
  return labelled(title, Object.assign(elWith("select", { name, ...attributes }, items), { parse }), hint);
}

/** A field for one property of a JSON Schema. Left blank, it keeps the API's default. */
export function schemaField(name, property) {
  const schema = { ...property.anyOf?.[0], ...property };
  const [title, hint] = [words(name), schema.description?.replaceAll("`", "")];
  const usual = (schema.default ?? null) === null ? "" : exact(schema.default);
  const blank = ["", usual && usual !== "default" ? `Default: ${usual}` : "Default"];
  if (schema.enum)
    return choice(name, title, [blank, ...schema.enum.filter((one) => one !== "default")], { hint });
  if (schema.type === "boolean") {
    return choice(name, title, [blank, [true, "yes"], [false, "no"]], { hint, parse: JSON.parse });
  }
  const byType = {
    integer: { type: "number" },
    number: { type: "number", step: "any" },
    array: { parse: commaList },
    object: { parse: JSON.parse },
  };
  return field(name, title, { hint, placeholder: usual, ...byType[schema.type] });
}

export const commaList = (text) =>
  text
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);

/** What is filled in among `controls`, by name. */
export function valuesOf(controls) {
  const value = ({ name, value, parse = String }) => {
    try {
      return [name, parse(value.trim())];
    } catch (error) {
      throw new Problem({ detail: `${words(name)}: ${error.message}` });
    }
  };
  return Object.fromEntries([...controls].filter((one) => one.name && one.value.trim()).map(value));
}

/** Run `action` once at a time, and show in `outcome` what it returns or what went wrong. */
async function attempt(outcome, action) {
  if (outcome.ariaBusy) return;
  fill(outcome).ariaBusy = "true";
  const content = await Promise.resolve()
    .then(action)
    .catch((error) => trouble(error));
  fill(outcome, content).ariaBusy = null;
}

/** `action` takes the values and the form, and may return something to show below it. */
export function form(fields, verb, action) {
  const outcome = elWith("div.stack.outcome", { "aria-live": "polite" });
  const submit = (event) => {
    event.preventDefault();
    attempt(outcome, () => action(valuesOf(node.elements), node));
  };
  const node = elWith("form", { submit }, fields, el("button.primary", verb));
  return el("div.stack", node, outcome);
}

/** A form whose values go into the page's address, so that a view can be bookmarked. */
export function filters(fields, verb = "Apply") {
  const blank = (node) => Object.fromEntries([...node.elements].map(({ name }) => [name, ""]));
  return el(
    "div.filters",
    form(fields, verb, (values, node) => refine({ ...blank(node), ...values })),
  );
}

export const windowFields = ({ start, end }) => [
  field("start", "From", { type: "date", value: start }),
  field("end", "Before", { type: "date", value: end }),
];

/** A button that calls the API. With a `question`, it asks first. */
export function action(text, run, { question, primary } = {}) {
  const outcome = elWith("div.outcome", { "aria-live": "polite" });
  const click = () => (!question || confirm(question)) && attempt(outcome, run);
  return el(
    "div.action",
    elWith(primary ? "button.primary" : "button", { type: "button", click }, text),
    outcome,
  );
}
