// A message's key is its English text. Each other language is a file of its own, loaded when it is chosen.

import { batch, signal } from "@preact/signals";
import english from "./locales/en.json";

export type Message = keyof typeof english;
type Catalog = Record<string, string | Partial<Record<Intl.LDMLPluralRule, string>>>;

const loaders = import.meta.glob<Catalog>(["./locales/*.json", "!./locales/en.json"], { import: "default" });
const RIGHT_TO_LEFT = ["ar", "fa", "he", "ur"];

export const languages = [
  "en",
  ...Object.keys(loaders).map((path) => path.slice("./locales/".length, -".json".length)),
];
export const language = signal("en");
/** The language with the browser's region, for numbers and dates. */
export const locale = signal("en");
const catalog = signal<Catalog>(english);

function known(tag: string): string | undefined {
  const { language: base, script } = new Intl.Locale(tag).maximize();
  const name = { zh: script === "Hant" ? "zh-TW" : "zh-CN", pt: "pt-BR", no: "nb", nn: "nb" }[base] ?? base;
  return languages.includes(name) ? name : undefined;
}

function isTag(tag: string): boolean {
  try {
    return Intl.getCanonicalLocales(tag).length === 1;
  } catch {
    return false;
  }
}

/** With no choice, it is the first of the browser's languages that the dashboard has. */
export async function chooseLanguage(choice: string): Promise<void> {
  const wanted = navigator.languages.filter(isTag);
  const name = languages.includes(choice) ? choice : (wanted.map(known).find(Boolean) ?? "en");
  const words = (await loaders[`./locales/${name}.json`]?.()) ?? english;
  document.documentElement.lang = name;
  document.documentElement.dir = RIGHT_TO_LEFT.includes(name) ? "rtl" : "ltr";
  batch(() => {
    catalog.value = words;
    language.value = name;
    locale.value = wanted.find((tag) => known(tag) === name) ?? name;
  });
}

/** A filled-in value is isolated, so that its direction can't reorder the words around it. */
export function fill(text: string, details: Record<string, unknown> = {}): string {
  return text.replace(/\{(\w+)\}/g, (whole, name: string) => {
    const value = Object.hasOwn(details, name) ? details[name] : whole;
    const shown = typeof value === "number" ? value.toLocaleString(locale.value) : String(value);
    return document.documentElement.dir === "rtl" ? `\u2068${shown}\u2069` : shown;
  });
}

export function t(message: Message, details: Record<string, string | number> = {}): string {
  const found = catalog.value[message] ?? english[message];
  if (typeof found === "string") return fill(found, details);
  const forms: Catalog[string] = found;
  return fill(forms[new Intl.PluralRules(language.value).select(Number(details.count))] ?? forms.other ?? "", details);
}
