// The fleet's homes together: their load shapes, their groups, their summed days and their map.

import { go, link, path, siteLink, tabs, withQuery } from "../parts/address.js";
import { activeModel, download, get, getAll, getModel, send, versions } from "../parts/api.js";
import { bars, chart, dayChart, dayLine, fromZero } from "../parts/charts.js";
import { cluster, clusterName, colourOf } from "../parts/colours.js";
import {
  card,
  columns,
  el,
  empty,
  figures,
  heading,
  loading,
  paged,
  swatch,
  table,
  trust,
} from "../parts/dom.js";
import { counted, interval, percent, words } from "../parts/format.js";
import { action, choice, field, filters, windowFields } from "../parts/forms.js";
import { jobLine } from "../parts/jobs.js";
import { comfortSummary, groupGallery, shapeGallery, shapeMix, shapeUnit } from "../reports/households.js";

const MEMBERS_SHOWN = 20;
const VARIANTS = [6, 12].flatMap((clusters) =>
  ["day", "household"].map((normalisation) => ({ normalisation, clusters })),
);
const VIEWS = new Map([
  ["shapes", ["Load shapes", shapesView]],
  ["variants", ["Variants", variantsView]],
  ["groups", ["Groups", groupsView]],
  ["precinct", ["Precinct", precinctView]],
  ["map", ["Comfort map", mapView]],
]);

export function householdsPage(query, name) {
  if (!VIEWS.has(name)) name = "shapes";
  const tag = field("tag", "Tag", { value: query.tag, placeholder: "The whole fleet" });
  return [
    heading("Households", null, filters([tag, name === "precinct" && windowFields(query)])),
    tabs(
      "/households",
      [...VIEWS].map(([view, [title]]) => [view, title]),
      name,
      { tag: query.tag },
    ),
    loading(() => VIEWS.get(name)[1](query)),
  ];
}

function about(model, more) {
  const version = link(path`/model/${model.id}`, `Version ${model.version}`);
  const { homes, explained_variance } = model.report;
  return figures({
    Homes: homes,
    ...more,
    "Variance explained": percent(explained_variance),
    Model: version,
  });
}

async function shapesView({ tag }) {
  const model = await activeModel("load-shapes", { tag });
  const { report } = model;
  return [
    about(model, { Days: report.days, Shapes: report.shapes.length }),
    shapeGallery(report),
    shapeMix(report),
  ];
}

async function variantsView({ tag }) {
  const known = await versions("load-shapes", { tag });
  const variant = (settings) => {
    let id = known.find((model) =>
      Object.entries(settings).every(([name, value]) => model.settings[name] === value),
    )?.id;
    const train = async () => {
      const job = await send("POST", "/models", { kind: "load-shapes", tag, settings, activate: false });
      return jobLine(job, ({ model_id }) => (id = model_id) && place.reload());
    };
    const untrained = () =>
      empty("Not trained yet. Training it leaves the active model as it is.", action("Train", train));
    const place = loading(async () => (id ? overlay(await getModel(id)) : untrained()));
    return card(`${settings.clusters} shapes, normalised per ${settings.normalisation}`, null, place);
  };
  return columns(VARIANTS.map(variant));
}

function overlay({ id, version, report }) {
  const lines = report.shapes.map((one) =>
    dayLine(one.centre, clusterName(one.shape, one.label), colourOf(one.shape)),
  );
  return [
    dayChart(lines, fromZero(shapeUnit(report)), { showlegend: false }),
    el(
      "div.legend",
      report.shapes.map((one) => cluster(one.shape, `${one.label} (${percent(one.share)})`)),
    ),
    el(
      "p.note",
      `Explains ${percent(report.explained_variance)} of the variance · `,
      link(path`/model/${id}`, `version ${version}`),
    ),
  ];
}

async function groupsView({ tag, group }) {
  const model = await activeModel("household-groups", { tag });
  const { groups, stability } = model.report;
  const chosen = groups.find((one) => String(one.group) === group) ?? groups[0];
  const which = { kind: "household-groups", tag, assigned: chosen.group };
  const options = groups.map((one) => [one.group, clusterName(one.group, one.label)]);
  const members = ({ items }) =>
    table(items, {
      Site: ({ site }) => siteLink(site, "household"),
      Group: (home) => cluster(home.group, home.label),
      Confidence: (home) => percent(home.confidence),
      Coverage: (home) => percent(home.coverage),
      Routines: (home) => home.routines.length,
      Warnings: (home) => home.warnings.map((warning) => warning.detail),
    });
  const nobody = () =>
    empty("No home is in this group now.", link("/models?kind=household-groups", "Train again"));
  const membersLink = (one) => link(withQuery("/households/groups", { tag, group: one.group }), "Members");
  const list = card(`Members of group ${chosen.group}`, "By each home's latest weeks.", [
    el(
      "div.row.apart",
      filters([choice("group", "Group", options, { value: chosen.group })], "Show"),
      action("Download CSV", () => download("/assignments", which, `group-${chosen.group}`)),
    ),
    paged(
      (cursor) => get("/assignments", { ...which, cursor, limit: MEMBERS_SHOWN }),
      (page) => (page.items.length ? members(page) : nobody()),
    ),
  ]);
  const overview = [
    about(model, { Groups: groups.length, "Agreement between halves (kappa)": stability.halves_kappa }),
    groupGallery(model.report, membersLink),
  ];
  return group ? [list, overview] : [overview, list];
}

async function precinctView({ tag, start, end }) {
  const precinct = await get("/precinct", { tag, start, end });
  const { dates, daily_kwh, periods, typical_days: typical } = precinct;
  const totals = new Map(dates.map((date, day) => [date, daily_kwh[day]]));
  const kinds = typical?.routines ?? [{ label: "day", dates }];
  const days = kinds.map(({ label, dates }, at) => ({
    type: "bar",
    name: clusterName(letter(at), label),
    x: dates,
    y: dates.map((date) => totals.get(date)),
    width: 86_400_000,
    marker: { color: colourOf(at + 1) },
  }));
  const hours = periods.map((one) => `${words(one.period)}, ${one.start_hour}–${one.end_hour} h`);
  return [
    figures({ Homes: precinct.homes, Days: precinct.days, "Typical days": typical?.clusters }),
    card("The precinct's days", "All homes summed, coloured by the typical day that each was nearest to.", [
      chart(days, "Local day", "kWh per day", { barmode: "overlay" }),
      trust(precinct),
    ]),
    columns(
      card(
        "Typical days",
        null,
        typical ? typicalDays(typical) : empty("Choose a period of at least a week."),
      ),
      card(
        "Periods of the day",
        null,
        bars(
          hours,
          periods.map((one) => one.mean_kw),
          "Mean load (kW)",
        ),
      ),
    ),
  ];
}

// Typical days are found afresh for each period, so they get letters, and are not taken for lasting ids.
const letter = (at) => String.fromCharCode(65 + at);

/** The typical days of a precinct or of one home. */
export function typicalDays({ routines, resolution }) {
  const lettered = routines.map((routine, at) => ({
    ...routine,
    name: clusterName(letter(at), routine.label),
    colour: colourOf(at + 1),
  }));
  const lines = lettered.map(({ name, colour, kwh }) => dayLine(kwh, name, colour));
  return [
    dayChart(lines, fromZero(`kWh per ${interval(resolution)}`), { showlegend: false }),
    table(lettered, {
      Day: ({ name, colour }) => swatch(colour, name),
      Share: ({ share }) => percent(share),
      "Most usual in": ({ season }) => season,
    }),
  ];
}

async function mapView({ tag }) {
  const model = await activeModel("comfort-groups", { tag });
  // A model maps a bounded sample of homes, however large the fleet.
  const byGroup = Map.groupBy(await getAll(path`/models/${model.id}/sites`), (home) => home.details.group);
  const symbols = ["circle", "square", "diamond", "triangle-up", "cross"];
  const traces = model.report.groups.map(({ group, label }) => {
    const homes = byGroup.get(group) ?? [];
    return {
      name: clusterName(group, label),
      mode: "markers",
      x: homes.map((home) => home.details.place[0]),
      y: homes.map((home) => home.details.place[1]),
      text: homes.map((home) => home.site),
      hoverinfo: "text+name",
      marker: {
        color: colourOf(group),
        size: model.report.homes > 300 ? 6 : 10,
        symbol: symbols[group % symbols.length],
      },
    };
  });
  const pick = ({ curveNumber, pointIndex }) =>
    go(path`/sites/${traces[curveNumber].text[pointIndex]}/household`);
  const note = `${counted(model.report.homes, "home")}. Neighbours are alike in air conditioning, size and survey answers.`;
  return [
    about(model, { Groups: traces.length }),
    card(
      "Map of homes",
      note,
      chart(traces, "t-SNE 1 (no unit)", "t-SNE 2 (no unit)", { height: 460, pick }),
    ),
    comfortSummary(model.report),
  ];
}
