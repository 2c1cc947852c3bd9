// The fleet, a page of sites at a time: what data each has, and which models that is enough for.

import { go, link, path, siteLink } from "../parts/address.js";
import { get } from "../parts/api.js";
import { chart, heat, named } from "../parts/charts.js";
import { badge, card, details, el, empty, heading, paged, swatch, table } from "../parts/dom.js";
import { addDays, counted, percent, words } from "../parts/format.js";
import { choice, field, filters, windowFields } from "../parts/forms.js";

const SITES_SHOWN = 25;
const DAY_STATES = {
  usable: "#a9c9e6",
  incomplete: "#e69f00",
  missing: "#16232f",
  coarse: "#009e73",
  inactive: "#cc79a7",
  outage: "#d55e00",
  event: "#f0e442",
};

export function fleetPage({ search, kind, tag, start, end }) {
  const which = { search, kind, tag, limit: SITES_SHOWN };
  const total = el("span");
  const load = async (cursor) => {
    const [sites, quality] = await Promise.all([
      get("/sites", { ...which, cursor }),
      get("/quality", { ...which, cursor, start, end }),
    ]);
    if (!cursor) total.textContent = counted(sites.total, "site");
    return { ...quality, described: new Map(sites.items.map((site) => [site.site, site])) };
  };
  const nothing = () =>
    search || kind || tag
      ? empty("No site matches.", link("/fleet", "Clear the filters"))
      : empty("There are no sites yet.", link("/upload", "Upload readings"));
  const view = ({ items, described }) => [
    card("Coverage", "Each local day's readings. Only usable days enter a model.", coverageMap(items)),
    card("Sites and what they are ready for", null, sitesTable(items, described)),
  ];
  return [
    heading("Fleet", total),
    filters([
      field("search", "Search", { type: "search", value: search, placeholder: "Part of a site's id" }),
      choice("kind", "Kind", [["", "Any"], "household", "office"], { value: kind }),
      field("tag", "Tag", { value: tag }),
      windowFields({ start, end }),
    ]),
    paged(load, (page) => (page.items.length ? view(page) : nothing())),
  ];
}

export function coverageMap(sites) {
  const metered = sites.filter((site) => site.start);
  if (!metered.length) return empty("No meter readings in this period.", link("/upload", "Upload readings"));
  const states = Object.keys(DAY_STATES);
  const byDate = metered.map(
    ({ start, days }) => new Map(days.map((state, day) => [addDays(start, day), state])),
  );
  // Days that no site covers get no column, or one long-dead meter would squeeze all the others.
  const dates = [...new Set(byDate.flatMap((own) => [...own.keys()]))].sort();
  const text = byDate.map((own) => dates.map((date) => own.get(date) ?? null));
  const z = text.map((row) => row.map((state) => state && states.indexOf(state)));
  const trace = heat(
    dates,
    metered.map(({ site }) => site),
    z,
    "",
    {
      text,
      zmin: 0,
      zmax: states.length - 1,
      colorscale: states.map((state, at) => [at / (states.length - 1), DAY_STATES[state]]),
      showscale: false,
      xgap: dates.length < 200 ? 1 : 0,
      ygap: 2,
      hovertemplate: "%{y}, %{x}: %{text}<extra></extra>",
    },
  );
  const pick = ({ pointIndex }) => go(path`/sites/${metered[pointIndex[0]].site}`);
  const x = named("Local day", { nticks: 8 });
  const y = named("", { autorange: "reversed", dtick: 1 });
  return [
    el(
      "div.row",
      states.map((state) => swatch(DAY_STATES[state], state)),
    ),
    chart([trace], x, y, { height: Math.max(136, 64 + 16 * metered.length), pick }),
  ];
}

export const problemBadges = ({ problems }) =>
  problems.map((code) => badge(words(code).toLowerCase(), "warn"));

function sitesTable(sites, described) {
  const kinds = (site, ready) => Object.entries(site.kinds).filter(([, one]) => one.ready === ready);
  const whyNot = (lacking) =>
    details(
      counted(lacking.length, "kind"),
      lacking.map(([kind, { reason }]) => el("p", el("strong", kind), ": ", reason)),
    );
  return table(sites, {
    Site: ({ site }) => siteLink(site),
    Kind: ({ site }) => described.get(site)?.kind,
    Tags: ({ site }) => described.get(site)?.tags,
    Coverage: (site) => (site.start ? percent(site.coverage) : null),
    Found: problemBadges,
    "Ready for": (site) => kinds(site, true).map(([kind]) => badge(kind, "good")),
    "Not ready for": (site) => (kinds(site, false).length ? whyNot(kinds(site, false)) : null),
  });
}
