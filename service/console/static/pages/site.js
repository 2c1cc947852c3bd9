// One site. All times are on its own clock.

import { link, path, refine, tabs } from "../parts/address.js";
import { download, get, getAll } from "../parts/api.js";
import { chart, fromZero, heat, steps, timeAxis } from "../parts/charts.js";
import { BLUE } from "../parts/colours.js";
import { badge, card, columns, el, empty, heading, listing, loading, table } from "../parts/dom.js";
import {
  addDays,
  datesFrom,
  dayAfter,
  daysBetween,
  interval,
  localStarts,
  localTime,
  minutesOf,
  percent,
} from "../parts/format.js";
import { action, choice, filters, windowFields } from "../parts/forms.js";
import { coverageMap, problemBadges } from "./fleet.js";
import { appliancesView, plugsView } from "./site-appliances.js";
import { householdView } from "./site-household.js";
import { occupancyView } from "./site-occupancy.js";

const DAYS_SHOWN = 28;
const HEAT_MAP_DAYS = 365;
const MOST_POINTS = 20_000;
const LEVELS = ["persons", "degC"]; // a mean over the interval, where other units are a sum
const UNITS = { degC: "°C", m3: "m³" };

export async function sitePage(query, name, view) {
  const route = path`/sites/${name}`;
  const [described, channels, appliances] = await Promise.all([
    get(route),
    getAll(`${route}/channels`),
    getAll(`${route}/appliances`),
  ]);
  const metered = channels.filter((channel) => channel.end);
  const site = { ...described, route, channels: metered, appliances };
  const offered = [
    ["readings", "Readings", readingsView, metered.length || !appliances.length],
    ["household", "Household", householdView, metered.length && site.kind !== "office"],
    ["occupancy", "Occupancy", occupancyView, metered.length && site.kind !== "household"],
    ["appliances", "Appliances", appliancesView, appliances.length],
    ["plugs", "Co-use and episodes", plugsView, appliances.length > 1],
    ["quality", "Quality and details", () => qualityView(route, described), true],
  ].filter((one) => one[3]);
  const [current, , show] = offered.find(([own]) => own === view) ?? offered[0];
  return [
    heading(site.site, [site.kind, site.timezone, ...site.tags].filter(Boolean).join(" · ")),
    tabs(route, offered, current),
    loading(() => show(site, query)),
  ];
}

function readingsView({ site, route, timezone, channels }, query) {
  if (!channels.length) return empty("This site has no readings yet.", link("/upload", "Upload readings"));
  const imports = channels.filter(({ role }) => role === "import");
  const channel = query.channel ?? (imports.length ? "" : channels[0].channel);
  const own = channels.filter((one) => one.channel === channel);
  const summed = own.length ? own : imports.length ? imports : channels;
  const last = dayAfter(
    summed
      .map((one) => one.end)
      .sort()
      .at(-1),
    timezone,
  );
  const first = localTime(summed.map((one) => one.start).sort()[0], timezone).slice(0, 10);
  const end = query.end ?? last;
  const since = (days) =>
    [first, addDays(end, -days)]
      .filter((date) => date < end)
      .sort()
      .at(-1);
  const start = query.start ?? since(DAYS_SHOWN);

  const step = Math.max(...summed.map((one) => minutesOf(one.resolution ?? "PT30M")));
  const fits = (minutes) => minutes >= step && (daysBetween(start, end) * 1440) / minutes <= MOST_POINTS;
  const resolution = fits(step) ? null : fits(60) ? "PT1H" : "P1D";
  const read = (asked) => get(`${route}/readings`, { channel, ...asked });
  const options = [...(imports.length ? [["", "All imports"]] : []), ...channels.map((one) => one.channel)];
  const year = {
    start: [start, since(HEAT_MAP_DAYS)].sort()[0],
    end: query.start ? [end, last].sort()[1] : end,
  };
  return [
    el(
      "div.row.apart",
      filters([choice("channel", "Channel", options, { value: channel }), windowFields({ start, end })]),
      action("Download CSV", () => download(`${route}/readings`, { channel, start, end }, site)),
    ),
    card("Readings", "Drag to zoom, and double-click to zoom out.", async () =>
      readingsChart(await read({ start, end, resolution }), timezone),
    ),
    step <= 60 &&
      card("Day by hour", "Click a day to see its week above.", async () =>
        heatMap(await read({ ...year, resolution: "PT1H" }), timezone),
      ),
  ];
}

function unitOf({ unit, resolution }) {
  return `${UNITS[unit] ?? unit}${LEVELS.includes(unit) ? "" : ` per ${interval(resolution)}`}`;
}

const noReadings = () => empty("There are no readings in this period. Choose other dates.");

function readingsChart(series, zone) {
  if (series.values.every((value) => value === null)) return noReadings();
  const edges = localStarts(series, series.values.length + 1, zone);
  const trace = steps(edges, series.values, series.basis, BLUE, { width: 1.2 });
  return chart([trace], timeAxis(zone, { rangeslider: { thickness: 0.1 } }), fromZero(unitOf(series)), {
    height: 340,
  });
}

function heatMap(series, zone) {
  const known = series.values.filter((value) => value !== null).sort((one, other) => one - other);
  if (!known.length) return noReadings();
  const starts = localStarts(series, series.values.length, zone);
  const [first, last] = [starts[0], starts.at(-1)].map((time) => time.slice(0, 10));
  const dates = datesFrom(first, daysBetween(first, last) + 1);
  const z = Array.from({ length: 24 }, () => dates.map(() => null));
  starts.forEach(
    (time, at) => (z[Number(time.slice(11, 13))][daysBetween(first, time.slice(0, 10))] = series.values[at]),
  );
  // One spike must not wash out the rest.
  const scale = { zmin: known[0], zmax: known[Math.floor(0.995 * known.length)] };
  const pick = ({ x }) => refine({ start: addDays(x.slice(0, 10), -3), end: addDays(x.slice(0, 10), 4) });
  const hours = ["Hour of the local day", { dtick: 6, showgrid: false }];
  return chart(
    [heat(dates, [...z.keys()], z, unitOf(series), scale)],
    ["Local day", { showgrid: false }],
    hours,
    { pick },
  );
}

async function qualityView(route, { attributes, ...described }) {
  const quality = await get(`${route}/quality`);
  const channels = table(quality.channels, {
    Channel: (one) => one.channel,
    Role: (one) => one.role,
    Coverage: (one) => percent(one.coverage, 1),
    Estimated: (one) => percent(one.estimated_share, 1),
    "Gaps (h)": (one) => one.gaps.hours,
    "Flat lines (h)": (one) => one.flat_lines.hours,
    "Zero runs (h)": (one) => one.zero_runs.hours,
    Spikes: (one) => one.spikes.count,
    "Error codes": (one) => one.flagged,
  });
  const readiness = table(Object.entries(quality.kinds), {
    "Model kind": ([kind]) => kind,
    Ready: ([, { ready }]) => (ready ? badge("ready", "good") : badge("not ready")),
    "Why not": ([, { reason }]) => reason,
  });
  const found = quality.start && [el("div.row", problemBadges(quality)), channels];
  return [
    card("Coverage", "The last year of data.", [coverageMap([quality]), found]),
    card("Readiness", null, readiness),
    columns(
      card("Details", null, listing(described)),
      card(
        "Attributes",
        null,
        Object.keys(attributes).length
          ? listing(attributes)
          : empty("None yet. They are set with POST /v1/sites."),
      ),
    ),
  ];
}
