// The SQL console.

import { link, param, remember } from "../address.js";
import { ApiError, request } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, duration, plural } from "../format.js";
import { block, failure, footnote, heading, nothing } from "../ui/panel.js";
import { resultChart, resultTable } from "./console-results.js";

/** @import { Row } from "../api.js" */

const ROW_LIMIT = 1000;
const EXAMPLE = "dashboard/example";

/** @returns {import("../ui/panel.js").Page} */
export function consolePage() {
  const editor = new Editor();
  const reference = block(async (data) => {
    /** @type {[Row[], Row[]]} */
    const [tables, saved] = await Promise.all([data.json("/api/schema"), data.json("/api/queries")]);
    editor.open(saved, data.signal);
    return [savedQueries(saved), schema(tables, (name) => editor.insert(name))];
  }, "stack reference");
  const workspace = h("div", { class: "stack workspace" }, editor.form, editor.results);
  return { title: "SQL", timeless: true, still: true, parts: [heading("SQL"), workspace, reference] };
}

class Editor {
  text = h("textarea", { "aria-label": "SQL", spellcheck: "false", autocapitalize: "off", wrap: "off", rows: 10 });
  params = h("input", {
    "aria-label": "Parameters, as JSON",
    placeholder: 'Parameters, such as {"queue": "ai"}',
    spellcheck: "false",
  });
  cancel = h("button", { type: "button", hidden: true, onclick: () => this.running.abort() }, "Cancel");
  results = h("section", { class: "panel", "aria-label": "Result", hidden: true });
  form = h(
    "form",
    { class: "panel editor" },
    this.text,
    h(
      "div",
      { class: "filters" },
      h("button", { class: "primary", title: "Ctrl+Enter" }, "Run"),
      this.cancel,
      this.params,
      h("button", { type: "button", onclick: () => this.download() }, "Download CSV"),
    ),
  );
  running = new AbortController();

  constructor() {
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      remember({ name: null, sql: this.text.value, params: this.params.value });
      void this.run();
    });
    this.text.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.form.requestSubmit();
    });
  }

  /** @type {(saved: Row[], leaving: AbortSignal) => void} Runs what the address names. */
  open(saved, leaving) {
    leaving.addEventListener("abort", () => this.running.abort());
    const wanted = param("sql") ? null : (param("name") ?? EXAMPLE);
    const query = saved.find(({ name }) => name === wanted);
    if (wanted && !query) return this.show(failure(`There is no saved query named ${wanted}.`));
    this.text.value = query?.sql.trimEnd() ?? param("sql");
    this.params.value = param("params") ?? "";
    try {
      /** @type {Row[]} */
      const declared = query?.params ?? [];
      const defaults = Object.fromEntries(declared.map(({ name, default: value = null }) => [name, value]));
      const params = { ...defaults, ...this.body().params };
      if (declared.length) this.params.value = JSON.stringify(params);
      const missing = declared
        .filter((one) => !("default" in one) && params[one.name] === null)
        .map(({ name }) => name);
      if (missing.length)
        return this.show(nothing(`Fill in ${missing.join(" and ")} among the parameters, then run it.`));
    } catch (error) {
      return this.show(failure(error));
    }
    void this.run();
  }

  /** @param {string} name */
  insert(name) {
    this.text.setRangeText(name, this.text.selectionStart, this.text.selectionEnd, "end");
    this.text.focus();
  }

  body() {
    try {
      return { sql: this.text.value, params: JSON.parse(this.params.value || "{}") };
    } catch (error) {
      throw new Error(`The parameters must be a JSON object: ${error instanceof Error && error.message}`, {
        cause: error,
      });
    }
  }

  /** @param {import("../dom.js").Child} content */
  show(content) {
    this.results.hidden = false;
    redraw(this.results, content);
  }

  async run() {
    this.running.abort();
    const running = (this.running = new AbortController());
    const started = performance.now();
    this.cancel.hidden = false;
    this.results.ariaBusy = "true";
    try {
      const rows = await firstRows(this.body(), running.signal);
      const size =
        rows.length > ROW_LIMIT
          ? `The first ${count(ROW_LIMIT)} rows; the CSV has them all`
          : plural(rows.length, "row");
      const shown = rows.slice(0, ROW_LIMIT);
      const summary = h(
        "header",
        { role: "status" },
        h("h2", {}, size),
        h("p", {}, duration(performance.now() - started)),
      );
      this.show([summary, shown.length > 0 && [resultChart(shown), resultTable(shown)]]);
    } catch (error) {
      if (this.running === running) this.show(running.signal.aborted ? nothing("Cancelled.") : this.explain(error));
    }
    if (this.running !== running) return;
    this.cancel.hidden = true;
    this.results.ariaBusy = null;
  }

  /** @param {unknown} error Shows the place of the error, and puts the cursor there. */
  explain(error) {
    if (!(error instanceof ApiError) || !error.place) return failure(error);
    const { line, column } = error.place;
    const lines = this.text.value.split("\n");
    const before = Array.from(lines[line - 1] ?? "")
      .slice(0, column - 1)
      .join("");
    const [word = "", after = ""] =
      /^([\w$]+|.?)(.*)/u.exec(lines[line - 1]?.slice(before.length) ?? "")?.slice(1) ?? [];
    const offset = [...lines.slice(0, line - 1), before].join("\n").length;
    this.text.focus();
    this.text.setSelectionRange(offset, offset + word.length);
    const excerpt = h(
      "pre",
      { class: "excerpt scroll" },
      h("span", { class: "faint" }, `${line}  `),
      before,
      h("mark", {}, word || " "),
      after,
    );
    const [gist, ...rest] = error.message.split("\n");
    return [failure(`Line ${line}, column ${column}: ${gist}`), excerpt, rest.length > 0 && footnote(rest.join(" "))];
  }

  async download() {
    try {
      const response = await request("/api/sql", { body: this.body(), accept: "text/csv" });
      // Without a byte order mark, Excel reads the file in the system's code page.
      const href = URL.createObjectURL(new Blob(["\ufeff", await response.blob()], { type: "text/csv" }));
      h("a", { href, download: "queuelens.csv" }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      this.show(this.explain(error));
    }
  }
}

/** @type {(body: Row, signal: AbortSignal) => Promise<Row[]>} Hangs up once it has more than ROW_LIMIT rows. */
async function firstRows(body, signal) {
  const response = await request("/api/sql", { body, accept: "application/x-ndjson", signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return [];
  /** @type {string[]} */
  const lines = [];
  let rest = "";
  while (lines.length <= ROW_LIMIT) {
    const { value, done } = await reader.read();
    if (done) break;
    const parts = (rest + value).split("\n");
    rest = parts.pop() ?? "";
    lines.push(...parts.slice(0, ROW_LIMIT + 1));
  }
  await reader.cancel();
  return lines.map((line) => JSON.parse(line, keepLongIntegers));
}

/** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} A double would round them. */
const keepLongIntegers = (_, value, { source = "" } = {}) => (/^-?\d{16,}$/.test(source) ? source : value);

/** @param {Row[]} saved */
function savedQueries(saved) {
  /** @param {Row} query */
  const entry = ({ name, description }) =>
    h(
      "a",
      { href: link("/sql", { name }), title: description, "aria-current": name === param("name") && "true" },
      name.split("/").at(-1),
    );
  const folders = Map.groupBy(saved, ({ name }) => (name.includes("/") ? name.split("/")[0] : ""));
  const rest = [...folders].filter(([folder]) => folder);
  return h(
    "section",
    { class: "panel", "aria-label": "Saved queries" },
    h("header", {}, h("h2", {}, "Saved queries")),
    h(
      "div",
      { class: "tree" },
      folders.get("")?.map(entry),
      rest.map(([folder, queries]) => h("details", {}, h("summary", {}, folder), queries.map(entry))),
    ),
  );
}

/** @type {(tables: Row[], insert: (name: string) => void) => HTMLElement} */
function schema(tables, insert) {
  /** @param {Row} column */
  const entry = ({ name, type, description }) =>
    h("button", { type: "button", title: description, onclick: () => insert(name) }, name, h("small", {}, type));
  return h(
    "section",
    { class: "panel", "aria-label": "Tables" },
    h("header", {}, h("h2", {}, "Tables")),
    h(
      "div",
      { class: "tree" },
      tables.map(({ name, columns }) => h("details", {}, h("summary", {}, name), columns.map(entry))),
    ),
  );
}
