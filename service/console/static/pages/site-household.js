// A home: its groups, its next day, its routines, and the shape of each of its days.

import { link } from "../parts/address.js";
import { get } from "../parts/api.js";
import { calendar } from "../parts/calendar.js";
import { band, bars, chart, fromZero, line, shareAxis, timeAxis } from "../parts/charts.js";
import { BLUE, ORANGE, cluster, clusterName, colourOf } from "../parts/colours.js";
import { card, columns, el, figures, trust } from "../parts/dom.js";
import { addDays, dayAfter, interval, localStarts, localTime, percent } from "../parts/format.js";
import { filters, windowFields } from "../parts/forms.js";
import { typicalDays } from "./households.js";

const SHAPES_SHOWN = 6;

/** The window that was asked for, or else the site's last year of readings. */
export function lastYear({ channels, timezone }, query) {
  const end =
    query.end ??
    dayAfter(
      channels
        .map((one) => one.end)
        .sort()
        .at(-1),
      timezone,
    );
  const first = localTime(channels.map((one) => one.start).sort()[0], timezone).slice(0, 10);
  return { start: query.start ?? [addDays(end, -365), first].sort()[1], end };
}

export function householdView(site, query) {
  const { route, timezone } = site;
  const period = lastYear(site, query);
  return [
    columns(
      card("Household group", null, async () => {
        const answer = await get(`${route}/household-group`);
        const group = link(`/households/groups?group=${answer.group}`, cluster(answer.group, answer.label));
        return [figures({ Group: group, Confidence: percent(answer.confidence) }), trust(answer)];
      }),
      card("Comfort group", null, async () => {
        const answer = await get(`${route}/comfort-group`);
        return [
          figures({ Group: link("/households/map", cluster(answer.group, answer.label)) }),
          trust(answer),
        ];
      }),
    ),
    card("Tomorrow", "The day after the last reading.", async () =>
      forecastCharts(await get(`${route}/forecast`), timezone),
    ),
    filters(windowFields(period)),
    card("The shape of each day", null, async () => shapeCalendar(await get(`${route}/load-shapes`, period))),
    card("Routines", "The home's own typical days, for its total and for each circuit.", async () => {
      const { channels } = await get(`${route}/routines`, period);
      return columns(channels.map((one) => el("div.stack", el("h3", one.channel), typicalDays(one))));
    }),
  ];
}

function forecastCharts(forecast, zone) {
  const x = localStarts(forecast, forecast.median.length, zone);
  const traces = [
    band(x, forecast.p10, forecast.p90, "10–90% band"),
    line(x, forecast.median, "Median", BLUE),
    line(x, forecast.mean, "Mean", ORANGE, { dash: "dot" }),
  ];
  const shapes = forecast.shapes.slice(0, SHAPES_SHOWN);
  const names = shapes.map((one) => clusterName(one.shape, one.label));
  const colours = shapes.map((one) => colourOf(one.shape));
  const odds = bars(
    names,
    shapes.map((one) => one.probability),
    shareAxis("Probability"),
    colours,
  );
  const load = chart(traces, timeAxis(zone), fromZero(`kWh per ${interval(forecast.resolution)}`));
  return [columns(load, el("div", el("h3", "Its likeliest shapes"), odds)), trust(forecast)];
}

function shapeCalendar(answer) {
  const square = ({ date, shape, label, reason }) =>
    shape === null ? { date, title: reason } : { date, title: label, colour: colourOf(shape), mark: shape };
  return [
    el(
      "div.legend",
      answer.shares.map(({ shape, label, share }) => cluster(shape, `${label} (${percent(share)})`)),
    ),
    calendar(answer.days.map(square)),
    trust(answer),
  ];
}
