import { useLive } from "../api";
import { inUnit } from "../format";
import { chooseLanguage, language, languages, t } from "../i18n";
import { prefer, preferences } from "../preferences";
import { session } from "../session";
import { Card, Page } from "../ui/page";

function Choice(props: {
  name: "language" | "theme" | "interval";
  label: string;
  options: [string, string][];
  onChange: (value: string) => void;
}) {
  return (
    <div class="field">
      <label for={props.name}>{props.label}</label>
      <select
        id={props.name}
        value={String(preferences.value[props.name])}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {props.options.map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Settings() {
  useLive("totals");
  const names = languages.map((tag): [string, string] => [
    tag,
    new Intl.DisplayNames(tag, { type: "language" }).of(tag) ?? tag,
  ]);
  return (
    <Page title={t("Settings")}>
      <Card>
        <div class="settings">
          <Choice
            name="language"
            label={t("Language")}
            options={[["", t("As the browser")], ...names]}
            onChange={(chosen) => {
              prefer({ language: chosen });
              void chooseLanguage(chosen);
            }}
          />
          {language.value !== "en" && <p class="muted">{t("This translation is machine-made.")}</p>}
          <Choice
            name="theme"
            label={t("Theme")}
            options={[
              ["", t("As the browser")],
              ["light", t("Light")],
              ["dark", t("Dark")],
            ]}
            onChange={(theme) => prefer({ theme })}
          />
          <Choice
            name="interval"
            label={t("Time between updates")}
            options={[1, 2, 5, 10, 30].map((seconds) => [`${seconds}`, inUnit(seconds, "second", "long")])}
            onChange={(seconds) => prefer({ interval: Number(seconds) })}
          />
          <p class="muted">Robin {session.version}</p>
        </div>
      </Card>
    </Page>
  );
}
