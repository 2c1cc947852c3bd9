// A background job, followed live until it ends.

import { link, path } from "./address.js";
import { get, send } from "./api.js";
import { badge, el, elWith, fill, trouble } from "./dom.js";
import { localTime, percent, words } from "./format.js";
import { action } from "./forms.js";

const POLL_MS = 700;
const TONES = { succeeded: "good", failed: "bad", running: "active" };

const isLive = (job) => ["queued", "running"].includes(job.status);

/** `ended` is called if the job ends while it is on the page. */
export function jobLine(job, ended) {
  const title = [words(job.name.replace("-each", "")), job.kind, job.scope && `for ${job.scope}`].filter(Boolean).join(" ");
  const [state, end] = [el("div.row"), el("div")];
  const node = el("div.job", el("div", el("strong", title), el("small", localTime(job.created_at))), state, end);
  fill(end, action("Cancel", async () => void (await send("POST", path`/jobs/${job.id}/cancel`))));

  function show(now) {
    const bar = [elWith("progress", { value: now.progress, "aria-label": title }), percent(now.progress)];
    const tally = now.name === "train-each" && Object.entries(now.result ?? {}).map((pair) => pair.reverse().join(" "));
    fill(state, badge(now.status, TONES[now.status]), isLive(now) ? bar : el("small", now.error ?? (tally && tally.join(", "))));
    if (isLive(now)) setTimeout(follow, POLL_MS);
    else fill(end, now.model_id && link(path`/model/${now.model_id}`, "Report"));
  }

  async function follow() {
    if (!node.isConnected) return;
    try {
      const now = await get(path`/jobs/${job.id}`);
      show(now);
      if (!isLive(now)) ended?.(now);
    } catch (error) {
      fill(state, trouble(error, follow));
    }
  }

  show(job);
  return node;
}
