// Talks to the server.

import { param } from "./address.js";
import { rfc3339 } from "./format.js";

/** @typedef {Record<string, any>} Row */
/** @typedef {{name: string, params: Row}} Query */

export class ApiError extends Error {
  /** @param {number} status @param {Row} failure */
  constructor(status, failure) {
    super(failure.error);
    this.status = status;
    /** @type {{line: number, column: number} | null} */
    this.place = failure.line ? { line: failure.line, column: failure.column } : null;
  }
}

/**
 * @param {string} path
 * @param {{method?: string, body?: unknown, accept?: string, signal?: AbortSignal}} [options]
 */
export async function request(
  path,
  { body, method = body ? "POST" : "GET", accept = "application/json", signal } = {},
) {
  const headers = { accept, "content-type": "application/json" };
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "/api/login") dispatchEvent(new Event("signedout"));
  const failure = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new ApiError(response.status, failure);
}

/** The data of one refresh: one time range, and each question asked once however many panels need the answer. */
export class Data {
  /** @type {Query[]} The named queries that were read through this object. */
  queries = [];

  /**
   * @param {import("./address.js").Span} span
   * @param {AbortSignal} signal
   * @param {Map<string, Promise<any>>} answers
   */
  constructor(span, signal, answers = new Map(), now = Date.now()) {
    this.now = now;
    this.span = span;
    this.signal = signal;
    this.answers = answers;
    this.filters = { environment: param("environment"), application: param("application") };
    this.scope = { from: rfc3339(span.from), to: rfc3339(span.to), ...this.filters };
    /** An alert's link ends in the future, but no job has aged beyond the present. */
    this.upToNow = { to: rfc3339(Math.min(span.to, Math.max(now, span.from + 1))) };
  }

  /** The same answers, with an empty list of queries. */
  fork() {
    return new Data(this.span, this.signal, this.answers, this.now);
  }

  /** @type {(path: string, body?: unknown) => Promise<any>} */
  json(path, body) {
    const key = JSON.stringify([path, body]);
    const answer = this.answers.get(key) ?? request(path, { body, signal: this.signal }).then((got) => got.json());
    this.answers.set(key, answer);
    return answer;
  }

  /** @type {(name: string, params?: Row) => Promise<Row[]>} A file of queries/dashboard/. */
  named(name, params = {}) {
    const query = { name: `dashboard/${name}`, params };
    this.queries.push(query);
    return this.json("/api/sql", query);
  }

  /** @type {(name: string, params?: Row) => Promise<Row[]>} Within the page's range and filters. */
  rows(name, params = {}) {
    return this.named(name, { ...this.scope, ...params });
  }

  /** @type {(name: string, params?: Row) => Promise<Row[]>} As `rows`, in time buckets. */
  series(name, params = {}) {
    return this.rows(name, { step_ms: this.span.step, ...params });
  }
}

/** @type {(rows: Row[], column: string) => number} */
export const total = (rows, column) => rows.reduce((sum, row) => sum + (row[column] ?? 0), 0);

/** @type {(rows: Row[], column: string) => number | null} As SQL's sum: null when no row has a value. */
export const knownTotal = (rows, column) =>
  rows.some((row) => typeof row[column] === "number") ? total(rows, column) : null;
