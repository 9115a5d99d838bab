// Bars on a shared time scale: a job's life, and its spans.

import { roundDuration } from "../address.js";
import { h } from "../dom.js";
import { duration } from "../format.js";

/** @import { Child } from "../dom.js" */

/**
 * @typedef {object} Bar
 * @property {Child} label
 * @property {number} start
 * @property {number} end
 * @property {string} tone
 * @property {Child} [length] In place of `end - start`.
 * @property {boolean} [estimated] Drawn hatched.
 * @property {number} [depth]
 * @property {Child} [details] Unfolded by a click.
 */

/** @param {Bar[]} bars */
export function gantt(bars) {
  const origin = Math.min(...bars.map((bar) => bar.start));
  const extent = Math.max(...bars.map((bar) => bar.end - origin), 1);
  const gap = roundDuration(extent / 5);
  const ticks = Array.from({ length: Math.floor((0.93 * extent) / gap) + 1 }, (_, at) =>
    h("span", { "--at": (at * gap) / extent }, at ? duration(at * gap) : "0"),
  );

  /** @param {Bar} bar */
  function row({ label, start, end, tone, length, estimated, depth, details }) {
    const place = { "--at": (start - origin) / extent, "--share": Math.max(0, end - start) / extent };
    const cells = [
      h("span", { class: "label", "--depth": Math.min(depth ?? 0, 8) }, label),
      h("span", { class: "length" }, length ?? duration(end - start)),
      h(
        "span",
        { class: "track" },
        h("span", { class: estimated ? "bar estimated" : "bar", "data-tone": tone, ...place }),
      ),
    ];
    if (!details) return h("div", { class: "lane" }, cells);
    return h("details", {}, h("summary", { class: "lane" }, cells), details);
  }

  const scale = h("div", { class: "lane scale" }, h("span"), h("span"), h("span", { class: "track" }, ticks));
  return h("div", { class: "gantt", "--gap": gap / extent }, scale, bars.map(row));
}
