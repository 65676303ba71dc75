import { post, useLive } from "../api";
import { moment } from "../format";
import { t } from "../i18n";
import { href, hrefWith, param } from "../router";
import { session } from "../session";
import type { Paged } from "../types";
import { Action } from "../ui/dialogs";
import { Card, Empty, Page } from "../ui/page";
import { Badge, QueueLink, Search, When } from "../ui/parts";
import { Listing, paging, Table } from "../ui/table";

type Entry = Record<"name" | "expression" | "tz" | "job" | "queue" | "description", string> & {
  paused: boolean;
  next: number;
  history: { at: number; tick: number | null; jid: string | null }[];
};

function Commands({ name, paused }: Entry) {
  return (
    <>
      <Action
        label={t("Run now")}
        run={() => post("cron/run", { name }).then(({ count }) => (count ? t("Command sent") : t("Held back")))}
      />
      <Action
        label={paused ? t("Resume") : t("Pause")}
        run={() =>
          post(paused ? "cron/resume" : "cron/pause", { name }).then(() => (paused ? t("Resumed") : t("Paused")))
        }
      />
    </>
  );
}

function History({ name, history }: Entry) {
  return (
    <Card title={`${t("History")} · ${name}`}>
      {history.length ? (
        <Table
          rows={history}
          keyOf={(row) => `${row.at}`}
          columns={[
            { title: t("Queued"), kind: "wide", cell: (row) => moment(row.at) },
            { title: t("Due"), cell: (row) => (row.tick ? moment(row.tick) : t("By hand")) },
            {
              title: t("Job"),
              cell: ({ jid }) =>
                jid ? (
                  <a href={href("job", { jid })}>
                    <code>{jid}</code>
                  </a>
                ) : (
                  t("Held back")
                ),
            },
          ]}
        />
      ) : (
        <Empty title={t("It has not run yet")} />
      )}
    </Card>
  );
}

export function Cron() {
  const loaded = useLive<Paged<Entry>>("cron", paging());
  const chosen = loaded.data?.rows.find((each) => each.name === param("entry"));
  return (
    <Page title={t("Cron")} actions={<Search />}>
      <Listing
        loaded={loaded}
        empty={
          <Empty
            title={t("No cron entries")}
            hint={t("An entry appears once a server that has it is running:")}
            code={'@app.job(cron="0 9 * * *")'}
          />
        }
        keyOf={(row) => row.name}
        columns={[
          {
            title: t("Name"),
            kind: "wide",
            cell: (row) => (
              <>
                <a class="name" href={hrefWith({ entry: row.name })}>
                  <bdi>{row.name}</bdi>
                </a>
                {row.paused && <Badge tone="warn">{t("Paused")}</Badge>}
                <small>
                  <bdi>{[row.job !== row.name && row.job, row.description].filter(Boolean).join(" · ")}</bdi>
                </small>
              </>
            ),
          },
          {
            title: t("Schedule"),
            cell: (row) => (
              <>
                <code class="whole">{row.expression}</code>
                <small>{row.tz}</small>
              </>
            ),
          },
          { title: t("Queue"), cell: (row) => <QueueLink name={row.queue} /> },
          { title: t("Last run"), kind: "number", cell: (row) => <When at={row.history[0]?.at} /> },
          { title: t("Next run"), kind: "number", cell: (row) => <When at={row.paused ? null : row.next} /> },
          !session.readOnly && { title: t("Actions"), kind: "buttons", cell: (row) => <Commands {...row} /> },
        ]}
      />
      {chosen && <History {...chosen} />}
    </Page>
  );
}
