// Numbers, sizes and times, in the reader's language.

import { locale } from "./i18n";

const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
] as const;

export function number(value: number): string {
  return value.toLocaleString(locale.value, { maximumFractionDigits: Math.abs(value) < 100 ? 1 : 0 });
}

export function compact(value: number): string {
  return value.toLocaleString(locale.value, { notation: "compact", maximumSignificantDigits: value < 1 ? 2 : 3 });
}

export function percent(value: number): string {
  return (value / 100).toLocaleString(locale.value, { style: "percent" });
}

export function inUnit(value: number, unit: string, unitDisplay: "short" | "long" = "short"): string {
  const maximumFractionDigits = value < 1 ? 2 : value < 10 ? 1 : 0;
  return value.toLocaleString(locale.value, { style: "unit", unit, unitDisplay, maximumFractionDigits });
}

export function duration(seconds: number | null): string {
  if (seconds === null) return "–";
  if (seconds > 0 && seconds < 1) return inUnit(seconds * 1000, "millisecond");
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? UNITS[3];
  return inUnit(seconds / size, unit);
}

export function bytes(count: number): string {
  return count >= 1e9 ? inUnit(count / 1e9, "gigabyte") : inUnit(count / 1e6, "megabyte");
}

export function relative(seconds: number): string {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 0.99 * size) ?? UNITS[3];
  const numeric = unit === "second" ? "auto" : "always";
  return new Intl.RelativeTimeFormat(locale.value, { numeric, style: "short" }).format(
    Math.round(seconds / size),
    unit,
  );
}

export function moment(at: number, options: Intl.DateTimeFormatOptions = { dateStyle: "medium", timeStyle: "medium" }) {
  return new Date(at * 1000).toLocaleString(locale.value, options);
}
