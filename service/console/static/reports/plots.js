// The plots that several kinds' reports share.

import { BLUES, chart, dotted, fromZero, heat, marker, named } from "../parts/charts.js";
import { card } from "../parts/dom.js";
import { words } from "../parts/format.js";

/** How the fit improves with the number of clusters. `votes` is the number that each index prefers. */
export function elbow(counts, scores, chosen, votes = {}, unit = "Inertia (sum of squared distances)") {
  const preferred = Object.entries(votes).map(([index, count]) => `${words(index)}: ${count}`);
  const note = `The dotted line is the number used. ${preferred.join(" · ")}`;
  const x = ["Number of clusters", { dtick: Math.ceil(counts.length / 15) }];
  return card(
    "Elbow",
    note,
    chart([dotted(counts, scores, unit)], x, fromZero(unit), { shapes: [marker(chosen)] }),
  );
}

/** `counts[i][j]` cases of class i were called j. */
export function confusion(names, counts) {
  const shares = counts.map((row) => row.map((count) => count / (row.reduce((sum, one) => sum + one) || 1)));
  const look = {
    text: counts,
    texttemplate: "%{text}",
    colorscale: BLUES,
    zmin: 0,
    zmax: 1,
    showscale: false,
    xgap: 2,
    ygap: 2,
  };
  const y = named("True class", { autorange: "reversed" });
  return chart([heat(names, names, shares, "", look)], named("Predicted class"), y, { height: 220 });
}

export function correlations(names, matrix) {
  const colorscale = [
    [0, "#d55e00"],
    [0.5, "#ffffff"],
    [1, "#0f3c69"],
  ];
  const trace = heat(names, names, matrix, "Correlation", {
    colorscale,
    zmin: -1,
    zmax: 1,
    texttemplate: names.length < 9 ? "%{z:.2f}" : "",
  });
  const height = Math.min(Math.max(280, 120 + 16 * names.length), 900);
  return chart([trace], named("", { dtick: 1 }), named("", { autorange: "reversed", dtick: 1 }), { height });
}
