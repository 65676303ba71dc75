// Asking before a change, making it, and saying how it went.

import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Problem } from "../api";
import { t } from "../i18n";
import { session } from "../session";
import { headline } from "./page";

export interface Field {
  name: string;
  label: string;
  value?: string;
  choices?: string[];
  lines?: number;
}

interface Change {
  label: string;
  /** If there is one, it is asked first. */
  question?: string;
  fields?: Field[];
  danger?: boolean;
  /** Resolves to a message. */
  run: (given: Record<string, string>) => Promise<string>;
}

const asking = signal<Change | undefined>(undefined);
const message = signal({ text: "", bad: false });
let fading = 0;

export function toast(text: string, bad = false): void {
  message.value = { text, bad };
  clearTimeout(fading);
  fading = setTimeout(() => toast(""), bad ? 10_000 : 4000);
}

function explain(error: unknown): string {
  const problem = error as Problem;
  return problem.status === 400 ? problem.message : headline(problem);
}

/** A button that changes something. A read-only dashboard has none. */
export function Action(change: Change & { disabled?: boolean }): ComponentChildren {
  const [working, setWorking] = useState(false);
  async function press() {
    if (change.question) asking.value = change;
    if (change.question || working) return;
    setWorking(true);
    await change.run({}).then(toast, (error) => toast(explain(error), true));
    setWorking(false);
  }
  return (
    !session.readOnly && (
      <button
        type="button"
        class={change.danger ? "danger" : ""}
        aria-busy={working}
        disabled={change.disabled}
        onClick={press}
      >
        {change.label}
      </button>
    )
  );
}

function Input({ field: { name, label, value, choices, lines } }: { field: Field }) {
  const id = `field-${name}`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {choices ? (
        <select id={id} name={name}>
          {choices.map((each) => (
            <option key={each}>{each}</option>
          ))}
        </select>
      ) : lines ? (
        <textarea id={id} name={name} rows={lines} defaultValue={value} spellcheck={false} required />
      ) : (
        <input id={id} name={name} defaultValue={value} dir="auto" autocapitalize="off" required />
      )}
    </div>
  );
}

function Question({ change }: { change: Change }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [working, setWorking] = useState(false);
  const [error, setError] = useState("");
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(event: Event) {
    event.preventDefault();
    if (working) return;
    setWorking(true);
    try {
      const given = Object.fromEntries(new FormData(event.target as HTMLFormElement));
      toast(await change.run(given as Record<string, string>));
      dialog.current?.close();
    } catch (problem) {
      setError(explain(problem));
    }
    setWorking(false);
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      onClose={() => {
        if (asking.value === change) asking.value = undefined;
      }}
    >
      <form onSubmit={submit}>
        <h2 id="question">{change.question}</h2>
        {change.fields?.map((field) => (
          <Input key={field.name} field={field} />
        ))}
        {error && (
          <p class="notice bad" role="alert" dir="auto">
            {error}
          </p>
        )}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            {t("Go back")}
          </button>
          <button type="submit" class={change.danger ? "solid danger" : "solid"} aria-busy={working}>
            {change.label}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export function Dialogs() {
  const { text, bad } = message.value;
  return (
    <>
      {asking.value && <Question key={asking.value} change={asking.value} />}
      <div role="status" class={bad ? "toast bad" : "toast"} dir="auto">
        {text}
      </div>
    </>
  );
}
