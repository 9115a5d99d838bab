// Charts. Plotly draws the marks and axes. It reads HTML in labels, so legends and tooltips are ours, and ticks are escaped.

import { between, go, here, roundDuration } from "../address.js";
import { total } from "../api.js";
import { h, redraw } from "../dom.js";
import { DAY, MINUTE, SECOND, day, duration, minute, period, second } from "../format.js";

/** @import { Span } from "../address.js" */
/** @import { Row } from "../api.js" */
/** @typedef {{name: string, tone: string, values: (number | null)[], mark?: "bar" | "area" | "line" | "dots"}} Series */
/** @typedef {{values: number[], labels: string[], ticks: [number, string][], range: [number, number], zooms?: boolean}} Axis */
/** @typedef {{x: Axis, series: Series[], format: (value: number) => string, limit?: number | null, sideBySide?: boolean}} Figure */

const NAMED_SERIES = 5;
const SVG = "http://www.w3.org/2000/svg";

/** @type {Promise<typeof import("plotly.js")> | undefined} */
let loading;

/** Loads the library when the first chart has its data, so that it holds no figure up. */
function plotly() {
  return (loading ??= new Promise((resolve, reject) => {
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    document.head.append(h("script", { src: "/assets/plotly.js", onload, onerror: reject }));
  }));
}

/** @param {string} tone The colour of one of theme.css's variables, as Plotly can read it. */
function colour(tone) {
  const probe = document.body.appendChild(h("span", { class: "swatch", "--tone": `var(--${tone})` }));
  const { backgroundColor } = getComputedStyle(probe);
  probe.remove();
  return backgroundColor;
}

/** @param {string} text */
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** @param {Series} series */
const key = ({ name, tone, mark }) => [
  h("span", { class: `swatch ${mark ?? ""}`, "--tone": `var(--${tone})` }),
  h("span", { class: "label", title: name }, name),
];

/**
 * Makes a chart, and gives the function that draws a figure in it.
 * @param {string} description
 */
export function chart(description) {
  const plot = h("div", { class: "plot" });
  const tooltip = h("div", { class: "tooltip", hidden: true });
  const legend = h("div", { class: "legend" });
  const node = h("figure", { class: "chart", role: "img", "aria-label": description }, plot, tooltip, legend);
  /** @type {Figure} */
  let figure;
  let isWired = false;

  async function paint() {
    const Plotly = await plotly();
    if (!plot.isConnected || !plot.clientWidth) return;
    const config = { displayModeBar: false, doubleClick: /** @type {const} */ (false), showTips: false };
    const painted = await Plotly.react(plot, traces(figure), layout(figure, plot), config);
    if (isWired) return;
    isWired = true;
    painted.on("plotly_hover", ({ points: [point], event }) => point && explain(point.pointIndex, event));
    painted.on("plotly_unhover", () => (tooltip.hidden = true));
    painted.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
      if (from && to) go(here(between(from, Math.max(to, from + SECOND))));
    });
  }

  /** @type {(index: number, pointer: MouseEvent) => void} */
  function explain(index, pointer) {
    const lines = figure.series.map((series) => {
      const value = series.values[index];
      return typeof value === "number" && h("div", {}, key(series), h("b", {}, figure.format(value)));
    });
    redraw(tooltip, [h("p", {}, figure.x.labels[index]), lines]);
    const { left, width } = plot.getBoundingClientRect();
    tooltip.style.setProperty("--x", `${pointer.clientX - left}px`);
    tooltip.classList.toggle("left", pointer.clientX - left > width / 2);
    tooltip.hidden = false;
  }

  new ResizeObserver(paint).observe(plot);
  return (/** @type {Figure} */ next) => {
    figure = next;
    const limit = typeof next.limit === "number" && next.limit <= ceiling(next) ? next.limit : null;
    /** @type {Series[]} */
    const promise =
      limit === null ? [] : [{ name: `Promise, ${duration(limit)}`, tone: "bad", values: [], mark: "dots" }];
    redraw(
      legend,
      [...next.series, ...promise].map((series) => h("span", {}, key(series))),
    );
    void paint();
    return node;
  };
}

/** @type {(figure: Figure) => Partial<Plotly.PlotData>[]} */
function traces({ x, series }) {
  return series.map(({ tone, values, mark = "line" }) => {
    const color = colour(tone);
    const base = { x: x.values, y: values, hoverinfo: /** @type {const} */ ("none") };
    if (mark === "bar") return { ...base, type: "bar", marker: { color } };
    if (mark === "area") {
      const fillcolor = color.replace("rgb(", "rgba(").replace(")", ", 0.4)");
      return { ...base, mode: "lines", stackgroup: "all", line: { color, width: 1 }, fillcolor };
    }
    // A point with no neighbour has no line, so it gets a dot.
    const size = values.map((_, at) => ((values[at - 1] ?? values[at + 1] ?? null) === null ? 5 : 0));
    const line = { color, width: mark === "dots" ? 1.25 : 2, dash: mark === "dots" ? "dot" : "solid" };
    return /** @type {Partial<Plotly.PlotData>} */ ({
      ...base,
      mode: "lines+markers",
      line,
      marker: { color, size, opacity: 1, line: { width: 0 } },
    });
  });
}

/** @param {Figure} figure The top of its vertical axis. */
function ceiling({ x, series, sideBySide }) {
  const isStacked = !sideBySide && series.some(({ mark }) => mark === "bar" || mark === "area");
  const heights = x.values.map((_, at) => {
    const values = series.map((one) => one.values[at] ?? 0);
    return isStacked ? values.reduce((sum, value) => sum + Math.max(value, 0), 0) : Math.max(...values);
  });
  return 1.08 * Math.max(0, ...heights) || 1;
}

/** @type {(figure: Figure, plot: HTMLElement) => Partial<Plotly.Layout>} */
function layout(figure, plot) {
  const { x, format, limit, sideBySide } = figure;
  const top = ceiling(figure);
  const bottom = Math.min(0, ...figure.series.map(({ values }) => Math.min(0, ...values.map((value) => value ?? 0))));
  const least = (top - bottom) / 5;
  const power = 10 ** Math.floor(Math.log10(least));
  const gap = format === duration ? roundDuration(least) : power * ([1, 2, 5].find((n) => n * power >= least) ?? 10);
  const first = Math.ceil(bottom / gap);
  const levels = Array.from({ length: Math.floor(top / gap) - first + 1 }, (_, at) => (first + at) * gap + 0).filter(
    (level, at, all) => at === 0 || format(level) !== format(all[at - 1] ?? 0),
  );
  const marks = x.ticks.filter(([value]) => value >= x.range[0] && value <= x.range[1]);
  const every = Math.ceil(marks.length / Math.max(2, (plot.clientWidth - 60) / 62));
  const ticks = marks.filter((_, at) => at % every === 0);
  const grid = colour("line");
  const dashes = { color: colour("bad"), width: 1.25, dash: /** @type {const} */ ("dot") };
  return {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 54, r: 14, t: 6, b: 26, pad: 5 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(plot).fontFamily, size: 11, color: colour("muted") },
    showlegend: false,
    barmode: sideBySide ? "group" : "relative",
    bargap: 0.18,
    hovermode: "x",
    // On a touch screen a drag must scroll the page.
    dragmode: x.zooms && matchMedia("(pointer: fine)").matches ? "zoom" : false,
    xaxis: {
      range: [...x.range],
      tickvals: ticks.map(([value]) => value),
      ticktext: ticks.map(([, text]) => inert(text)),
      tickangle: 0,
      type: "linear",
      showgrid: false,
      zeroline: false,
    },
    yaxis: {
      range: [bottom - 0.01 * top, top],
      tickvals: levels,
      ticktext: levels.map((level) => (level ? format(level) : "0")),
      type: "linear",
      fixedrange: true,
      gridcolor: grid,
      zerolinecolor: grid,
    },
    shapes:
      typeof limit === "number"
        ? [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line: dashes }]
        : [],
  };
}

/** @param {Span} span The start of each of its time buckets. */
function buckets({ from, to, step }) {
  const first = Math.floor(from / step);
  return Array.from({ length: Math.ceil(to / step) - first }, (_, at) => (first + at) * step);
}

/** @type {(span: Span) => Axis} */
export function timeAxis(span) {
  const { from, to, step } = span;
  const gap = roundDuration(Math.max(SECOND, (to - from) / 8));
  const offset = new Date(from).getTimezoneOffset() * MINUTE;
  const marks = buckets({ from: from - offset, to: to - offset, step: gap }).map((mark) => mark + offset);
  const clock = gap >= DAY ? day : gap >= MINUTE ? minute : second;
  const starts = buckets(span);
  return {
    values: starts.map((start) => start + step / 2),
    labels: starts.map((start) => period(start, start + step)),
    ticks: marks
      .filter((mark) => mark >= from)
      .map((mark) => [mark, (new Date(mark).getHours() || gap < 60 * MINUTE ? clock : day)(mark)]),
    range: [starts[0] ?? from, (starts.at(-1) ?? to) + step],
    zooms: true,
  };
}

/**
 * One column's sum in each time bucket.
 * @type {(span: Span, rows: Row[], column: string, missing?: number | null) => (number | null)[]}
 */
export function perBucket(span, rows, column, missing = 0) {
  const sums = new Map();
  for (const row of rows) {
    const start = Date.parse(row.bucket);
    if (typeof row[column] === "number") sums.set(start, (sums.get(start) ?? 0) + row[column]);
  }
  return buckets(span).map((start) => sums.get(start) ?? missing);
}

/**
 * A series for each of the largest groups, and one for the rest.
 * @param {Span} span
 * @param {Row[]} rows
 * @param {{group: (row: Row) => string, column: string, mark: Series["mark"]}} how
 * @returns {Series[]}
 */
export function perGroup(span, rows, { group, column, mark }) {
  const groups = [...Map.groupBy(rows, group)].toSorted(([, a], [, b]) => total(b, column) - total(a, column));
  // Colours go by name, so that they stay put when two groups swap ranks.
  const named = groups.slice(0, NAMED_SERIES).toSorted(([a], [b]) => a.localeCompare(b));
  const rest = groups.slice(NAMED_SERIES);
  const series = named.map(([name, members], at) => ({ name, tone: `series-${at}`, members }));
  const name = rest.length === 1 ? (rest[0]?.[0] ?? "") : `${rest.length} others`;
  if (rest.length) series.push({ name, tone: "plain", members: rest.flatMap(([, members]) => members) });
  return series.map((one) => ({ name: one.name, tone: one.tone, mark, values: perBucket(span, one.members, column) }));
}

/** @param {(number | null)[]} values Smoothed, as the line has about a pixel for each. */
export function sparkline(values) {
  const means = values.map((_, at) => {
    const near = values.slice(Math.max(0, at - 2), at + 3).map((value) => value ?? 0);
    return near.reduce((sum, value) => sum + value) / near.length;
  });
  const top = Math.max(...means) || 1;
  const line = document.createElementNS(SVG, "polyline");
  line.setAttribute("points", means.map((mean, at) => [(56 * at) / means.length, 19 - (17 * mean) / top]).join(" "));
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "sparkline");
  svg.append(line);
  return svg;
}
