// Numbers, words and times as people read them. An instant is always shown on a named zone's clock.

const DAY_MS = 86_400_000;
const clocks = new Map();
const [large, small] = [{ maximumFractionDigits: 0 }, { maximumSignificantDigits: 3 }].map(
  (digits) => new Intl.NumberFormat("en", digits),
);

export const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const number = (value) => (Math.abs(value) >= 100 ? large : small).format(value);
export const percent = (share, digits = 0) => (typeof share === "number" ? `${(100 * share).toFixed(digits)}%` : null);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function shown(value) {
  if (typeof value === "number") return number(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(shown).join(", ") || "–";
  return value && typeof value === "object" ? JSON.stringify(value) : (value ?? "–");
}

/** One of the API's own names, such as `ac_kwh_per_day`, as a title. */
export function words(name) {
  const units = { ac: "AC", kwh: "kWh", kw: "kW", wh: "Wh", w: "W", m2: "m²", knn: "KNN", svm: "SVM" };
  const parts = name.split(/[_-]/);
  const title = (part, at) => (at ? part : part.charAt(0).toUpperCase() + part.slice(1));
  return parts.map((part, at) => (Object.hasOwn(units, part) ? units[part] : title(part, at))).join(" ");
}

/** An instant as "2024-03-01 17:30" on the zone's clock. */
export function localTime(instant, timeZone = OWN_ZONE) {
  if (!clocks.has(timeZone)) {
    // Swedish writes dates as ISO 8601 does.
    clocks.set(timeZone, new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" }));
  }
  return instant === null ? null : clocks.get(timeZone).format(new Date(instant));
}

export const addDays = (date, days) => new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
export const daysBetween = (start, end) => (Date.parse(end) - Date.parse(start)) / DAY_MS;
export const datesFrom = (start, count) => Array.from({ length: count }, (_, day) => addDays(start, day));

/** The local date after the one on which data ends, for an exclusive `end`. */
export const dayAfter = (end, zone) => addDays(localTime(Date.parse(end) - 1, zone).slice(0, 10), 1);

export function minutesOf(duration) {
  const [, days = 0, hours = 0, minutes = 0] = duration.match(/^P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?/);
  return days * 1440 + hours * 60 + Number(minutes);
}

/** "hour", "day" or "30 min", to follow "per". */
export const interval = (duration) =>
  ({ 60: "hour", 1440: "day" })[minutesOf(duration)] ?? `${minutesOf(duration)} min`;

/** The local start of each of a series' intervals. Days follow the calendar, whatever their length. */
export function localStarts({ start, resolution }, count, zone) {
  if (resolution === "P1D") return datesFrom(localTime(start, zone).slice(0, 10), count);
  const [first, step] = [Date.parse(start), minutesOf(resolution) * 60_000];
  return Array.from({ length: count }, (_, at) => localTime(first + at * step, zone));
}
