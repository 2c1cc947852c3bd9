// A page's address is the URL's fragment, such as #/sites/home-17/readings?channel=mains.

import { elWith } from "./dom.js";

/** A template tag for paths: whatever is filled in stays one part of the path. */
export const path = (texts, ...names) => String.raw({ raw: texts }, ...names.map(encodeURIComponent));

export function withQuery(base, query = {}) {
  const stated = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return stated.length ? `${base}?${new URLSearchParams(stated)}` : base;
}

export function here() {
  const [base, search] = location.hash.slice(1).split("?");
  const decoded = (part) => new URLSearchParams(`part=${part}`).get("part");
  const query = Object.fromEntries(new URLSearchParams(search));
  return { base, parts: base.split("/").filter(Boolean).map(decoded), query };
}

export function go(base, query) {
  location.hash = withQuery(base, query);
}

/** Stay on this page, with some of its query changed. */
export const refine = (changes) => go(here().base, { ...here().query, ...changes });

export const link = (to, ...content) => elWith("a", { href: `#${to}` }, ...content);
export const siteLink = (site, tab = "") => link(path`/sites/${site}/${tab}`, site);

/** Links to the views of one page. `views` maps the last part of each address to its title. */
export function tabs(base, views, current, query) {
  const tab = ([name, title]) => {
    const href = `#${withQuery(`${base}/${name}`, query)}`;
    return elWith("a", { href, "aria-current": name === current && "page" }, title);
  };
  return elWith("nav.tabs", { "aria-label": "Views" }, views.map(tab));
}
