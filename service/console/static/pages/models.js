// Training models, following the jobs, and finding a version.

import { link, path, refine } from "../parts/address.js";
import { get, send } from "../parts/api.js";
import { badge, card, details, el, empty, heading, loading, paged, table } from "../parts/dom.js";
import { OWN_ZONE, localTime, percent } from "../parts/format.js";
import { choice, field, form, schemaField, valuesOf, windowFields } from "../parts/forms.js";
import { jobLine } from "../parts/jobs.js";

const JOBS_SHOWN = 6;
const MODELS_SHOWN = 20;

export const scopeOf = (model) =>
  model.site ?? model.appliance_type ?? (model.tag ? `tag ${model.tag}` : "the whole fleet");

const chooser = (name, title, options, value) =>
  el(
    "div.row",
    choice(name, title, options, { value, change: ({ target }) => refine({ [name]: target.value }) }),
  );

export function modelsPage({ kind, status }) {
  const models = paged(
    (cursor) => get("/models", { kind, cursor, limit: MODELS_SHOWN }),
    ({ items }) => (items.length ? modelsTable(items) : empty("There is no model yet. Train one above.")),
  );
  const jobs = paged(
    (cursor) => get("/jobs", { status, cursor, limit: JOBS_SHOWN }),
    ({ items }) =>
      items.length
        ? el(
            "div",
            items.map((job) => jobLine(job, models.reload)),
          )
        : empty(status ? `No job is ${status}.` : "No job has run yet. Train a model above."),
  );
  const training = loading(async () => {
    const { items } = await get("/kinds");
    const options = [["", "All kinds"], ...items.map((one) => one.kind)];
    const chosen = items.find((one) => one.kind === kind);
    return [
      chooser("kind", "Model kind", options, kind),
      chosen
        ? trainingForm(chosen, jobs.reload)
        : el("p.note", "Choose a kind to train it and to see its versions."),
    ];
  });
  return [
    heading("Models and jobs", `Times are on your own clock (${OWN_ZONE}).`),
    card("Train", null, training),
    card("Jobs", null, [
      chooser("status", "Status", [["", "Any"], "queued", "running", "failed"], status),
      jobs,
    ]),
    card("Models", null, models),
  ];
}

function trainingForm({ kind, scope, description, settings }, started) {
  const own = el(
    "div.fields",
    Object.entries(settings.properties).map(([name, schema]) => schemaField(name, schema)),
  );
  const fields = [
    scope === "site" && field("site", "Site", { placeholder: "All that qualify" }),
    scope === "appliance_type" && field("appliance_type", "Appliance type", { placeholder: "Every type" }),
    field("tag", "Tag", { placeholder: "The whole fleet" }),
    windowFields({}),
    choice(
      "activate",
      "Activate",
      [
        ["", "Unless its settings differ"],
        [true, "yes"],
        [false, "no"],
      ],
      { parse: JSON.parse },
    ),
    details("Settings", own),
  ];
  const train = async (_, node) => {
    const request = valuesOf([...node.elements].filter((control) => !own.contains(control)));
    await send("POST", "/models", { kind, ...request, settings: valuesOf(own.querySelectorAll("[name]")) });
    await started();
  };
  return [el("p", description), form(fields, "Train", train)];
}

const modelsTable = (models) =>
  table(models, {
    Model: (model) => link(path`/model/${model.id}`, `${model.kind}, version ${model.version}`),
    For: scopeOf,
    State: (model) => (model.active ? badge("active", "good") : badge("inactive")),
    Trained: (model) => localTime(model.created_at),
    "Held-out score": (model) => percent(model.score),
  });
