// Uploading a file: see how it will be read, correct the options, and only then store it.

import { link } from "../parts/address.js";
import { parametersOf, send } from "../parts/api.js";
import {
  card,
  columns,
  details,
  el,
  elWith,
  empty,
  figures,
  heading,
  listing,
  loading,
  plainTable,
  trouble,
} from "../parts/dom.js";
import { counted, localTime } from "../parts/format.js";
import { action, choice, form, schemaField, valuesOf } from "../parts/forms.js";

const FEEDS = [
  ["/readings", "Meter readings"],
  ["/appliances/power", "Appliance power"],
  ["/appliances/signals", "Appliance signals"],
  ["/appliances/cycles", "Appliance cycles"],
];
const USUAL_OPTIONS = ["site", "unit", "timezone", "date_order"];

export async function uploadPage() {
  const schemas = await parametersOf("post", "/readings");
  const names = Object.keys(schemas).filter((name) => name !== "dry_run");
  const fields = (usual) =>
    el(
      "div.fields",
      names
        .filter((name) => USUAL_OPTIONS.includes(name) === usual)
        .map((name) => schemaField(name, schemas[name])),
    );
  const more = details("More options", fields(false));
  const reread = () => preview.reload();
  // Emptied first, or choosing the same file again after mending it would count as no change.
  const click = () => (picker.value = "");
  const picker = elWith("input", {
    type: "file",
    "aria-label": "File",
    click,
    change: reread,
    cancel: reread,
  });

  // Whatever changes is previewed again, so what is stored is always what was shown.
  const preview = loading(async () => {
    const [file] = picker.files;
    if (!file) return empty("Choose a file. Nothing is stored until you say so.");
    const { feed, ...query } = valuesOf(options.querySelectorAll("[name]"));
    const post = (dry_run) => send("POST", feed, file, { ...query, dry_run });
    try {
      const trial = await post(true);
      const store = async () => void preview.replaceChildren(...stored(await post(false)));
      return [
        previewed(trial),
        action(`Store ${counted(trial.preview.readings, "value")}`, store, { primary: true }),
      ];
    } catch (problem) {
      if (problem.parameter && !USUAL_OPTIONS.includes(problem.parameter)) more.open = true;
      return refused(problem);
    }
  });
  const options = form([choice("feed", "The file holds", FEEDS), fields(true), more], "Read again", reread);
  options.addEventListener(
    "input",
    () =>
      picker.files.length && preview.replaceChildren(empty("The options have changed. Press “Read again”.")),
  );

  const formats = "CSV, TSV, xlsx, Parquet, JSON, NEM12 or Green Button XML, plain or in gzip";
  return [
    heading("Upload", "A file is stored whole or not at all, and sending it twice changes nothing."),
    card(
      "1. Choose a file",
      null,
      el("div.drop", el("strong", "Drop a file here, or choose one"), el("small", formats), picker),
    ),
    card("2. Say what the file leaves out", null, options),
    card("3. Check how it is read, and store it", null, preview),
  ];
}

function refused(problem) {
  return [
    trouble(problem),
    problem.columns && el("p.note", `Columns found: ${problem.columns.join(", ")}`),
    problem.rows && plainTable(problem.rows),
  ];
}

const skipped = (reply) =>
  reply.skipped_count > 0 && [
    el("p.caution", `${counted(reply.skipped_count, "row")} left out.`),
    plainTable(reply.skipped),
  ];

function previewed(reply) {
  const { readings, sites, channels, rows } = reply.preview;
  const zones = new Map(channels.map(({ site, timezone }) => [site, timezone]));
  const local = (row) => {
    const zone = zones.get(row.site) ?? "UTC";
    const times = ["start", "end", "recorded_at", "received_at"].filter((name) => name in row);
    // As sent, since rounding would hide a misread decimal mark.
    const exact = { value: row.value === null ? null : String(row.value), clock: zone };
    return {
      site: row.site,
      ...row,
      ...Object.fromEntries(times.map((name) => [name, localTime(row[name], zone)])),
      ...exact,
    };
  };
  return [
    figures({ Values: readings, Sites: sites, "Blank values": reply.missing }),
    columns(
      el("div", el("h3", "Read as"), listing(reply.read_as)),
      el("div", el("h3", "The first channels"), plainTable(channels)),
    ),
    el("div", el("h3", "The first values"), plainTable(rows.map(local))),
    skipped(reply),
  ];
}

function stored(reply) {
  const { inserted, corrected, unchanged, missing, flagged, erased_sites } = reply;
  const erased =
    erased_sites.length > 0 &&
    el("p.caution", `Left out, because they were erased: ${erased_sites.join(", ")}.`);
  return [
    elWith("p.done", { role: "status" }, "Stored. ", link("/fleet", "Open the fleet")),
    el(
      "div.stack",
      figures({
        New: inserted,
        Corrected: corrected,
        Unchanged: unchanged,
        Blank: missing,
        "Error codes": flagged,
      }),
      erased,
      skipped(reply),
    ),
  ];
}
