// What this browser remembers.

import { effect, signal } from "@preact/signals";

const KEY = "robin.preferences";
const defaults = { language: "", theme: "", interval: 2 };

function remembered(): Partial<typeof defaults> {
  try {
    return JSON.parse(localStorage.getItem(KEY) ?? "{}");
  } catch {
    return {};
  }
}

export const preferences = signal({ ...defaults, ...remembered() });
export const live = signal(true);

export function prefer(changes: Partial<typeof defaults>): void {
  preferences.value = { ...preferences.value, ...changes };
  try {
    localStorage.setItem(KEY, JSON.stringify(preferences.value));
  } catch {
    // With storage turned off, the choice lasts as long as the page.
  }
}

const darkSystem = matchMedia("(prefers-color-scheme: dark)");
const systemIsDark = signal(darkSystem.matches);
darkSystem.addEventListener("change", () => {
  systemIsDark.value = darkSystem.matches;
});

export const theme = signal("");
effect(() => {
  const chosen = preferences.value.theme || (systemIsDark.value ? "dark" : "light");
  document.documentElement.dataset.theme = chosen;
  theme.value = chosen;
});
