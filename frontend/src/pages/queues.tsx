import { post, useLive } from "../api";
import { duration, number } from "../format";
import { t } from "../i18n";
import { session } from "../session";
import type { Paged, Queue, QueueState } from "../types";
import { Action } from "../ui/dialogs";
import { Empty, Page } from "../ui/page";
import { Badge, QueueLink, Search } from "../ui/parts";
import { type Column, Listing, paging } from "../ui/table";

export function PauseQueue({ queue: { name, paused } }: { queue: QueueState }) {
  return (
    <Action
      label={paused ? t("Resume") : t("Pause")}
      run={() =>
        post(paused ? "queue/resume" : "queue/pause", { name }).then(() => (paused ? t("Resumed") : t("Paused")))
      }
    />
  );
}

export function queueColumns(): Column<QueueState>[] {
  return [
    {
      title: t("Queue"),
      kind: "wide",
      cell: (row) => (
        <>
          <span class="name">
            <QueueLink name={row.name} />
          </span>
          {row.paused && <Badge tone="warn">{t("Paused")}</Badge>}
          {row.unworked && <Badge tone="bad">{t("No process works it")}</Badge>}
        </>
      ),
    },
    { title: t("Size"), kind: "number", cell: (row) => number(row.size) },
    { title: t("Latency"), kind: "number", cell: (row) => duration(row.latency) },
  ];
}

/** A range counts as its most. */
function threads({ workers }: Queue): number {
  return workers.reduce((sum, each) => sum + Number(each.concurrency.split("-").at(-1)), 0);
}

export function Queues() {
  const loaded = useLive<Paged<Queue>>("queues", paging());
  return (
    <Page title={t("Queues")} actions={<Search />}>
      <Listing
        loaded={loaded}
        empty={
          <Empty
            title={t("No queues yet")}
            hint={t("A queue appears with its first job:")}
            code="my_job.perform_async()"
          />
        }
        keyOf={(row) => row.name}
        columns={[
          ...queueColumns(),
          {
            title: t("Processes"),
            kind: "number",
            cell: (row) => number(new Set(row.workers.map((each) => each.process)).size),
          },
          { title: t("Threads"), kind: "number", cell: (row) => number(threads(row)) },
          !session.readOnly && {
            title: t("Actions"),
            kind: "buttons",
            cell: (row) => <PauseQueue queue={row} />,
          },
        ]}
      />
    </Page>
  );
}
