// Numbers and times in words.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 0.95) return `${Number(ms.toFixed(2))}ms`;
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59.95 * SECOND) return `${Number((ms / SECOND).toFixed(1))}s`;
  if (ms < HOUR - SECOND / 2) return twoUnits(ms / SECOND, 60, "m", "s");
  if (ms < DAY - MINUTE / 2) return twoUnits(ms / MINUTE, 60, "h", "m");
  return twoUnits(ms / HOUR, 24, "d", "h");
}

/** @type {(small: number, perLarge: number, largeUnit: string, smallUnit: string) => string} */
function twoUnits(small, perLarge, largeUnit, smallUnit) {
  const rest = Math.round(small) % perLarge;
  const large = count(Math.floor(Math.round(small) / perLarge));
  return rest ? `${large}${largeUnit}\u00a0${rest}${smallUnit}` : `${large}${largeUnit}`;
}

/** @param {Intl.NumberFormatOptions} style */
const numbers = (style) => new Intl.NumberFormat("en-US", style).format;
export const count = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
const cents = numbers({ style: "currency", currency: "USD" });
const subCents = numbers({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const tenths = numbers({ style: "percent", maximumFractionDigits: 1 });

/** @param {number} usd */
export const money = (usd) => (usd > 0 && usd < 0.1 ? subCents(usd) : cents(usd));

/** @param {number} share Never rounded to none or all. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : tenths(share);
}

/** @type {(amount: number, noun: string, nouns?: string) => string} */
export const plural = (amount, noun, nouns = `${noun}s`) => `${count(amount)} ${amount === 1 ? noun : nouns}`;

/** @param {string} word Such as `job_timeout`. */
export const words = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");

/** @param {string} time RFC 3339. Unlike Date.parse, this keeps fractions of a millisecond. */
export const millis = (time) => Date.parse(time) + Number(`0.${/\.\d{3}(\d+)/.exec(time)?.[1] ?? 0}`);

/** @param {number} ms */
export const rfc3339 = (ms) => new Date(ms).toISOString();

/** @param {Intl.DateTimeFormatOptions} style */
const times = (style) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...style }).format;
export const day = times({ month: "short", day: "numeric" });
export const minute = times({ hour: "2-digit", minute: "2-digit" });
export const second = times({ hour: "2-digit", minute: "2-digit", second: "2-digit" });

/** @param {number} ms */
const date = (ms) => new Date(ms).toDateString();

/** @param {number} ms In local time, with the day unless that is today. */
export const moment = (ms) => (date(ms) === date(Date.now()) ? second(ms) : `${day(ms)}, ${second(ms)}`);

/** @type {(from: number, to: number) => string} */
export function period(from, to) {
  const clock = to - from < 10 * MINUTE ? second : minute;
  return `${day(from)}, ${clock(from)} – ${date(from) === date(to) ? "" : `${day(to)}, `}${clock(to)}`;
}

/** @param {string} name A class or task without its namespace. */
export const shortName = (name) => name.slice(name.lastIndexOf("\\") + 1) || name;
