import { useState } from "preact/hooks";
import { post, useLive } from "../api";
import { number } from "../format";
import { t } from "../i18n";
import { href, param } from "../router";
import type { Paged } from "../types";
import { Action } from "../ui/dialogs";
import { Icon } from "../ui/icons";
import { Await, Card, Empty, Page } from "../ui/page";
import { Badge, Facts, Meter, Search, Tiles, type Tone, When } from "../ui/parts";
import { Pager, paging, Table } from "../ui/table";

interface Batch {
  bid: string;
  description: string;
  tags: string[];
  state: "running" | "success" | "complete" | "dead" | "cancelled" | "abandoned";
  total: number;
  pending: number;
  skipped: number;
  failures: number;
  children: number;
  created_at: number;
  completed_at: number | null;
}

interface Details extends Batch {
  ancestors: { bid: string; description: string }[];
  details: {
    id: string;
    batch?: boolean;
    name?: string;
    error_class?: string;
    error_message: string;
    dead?: boolean;
  }[];
}

function stateOf({ state }: Batch): [string, Tone] {
  const states: Record<Batch["state"], [string, Tone]> = {
    running: [t("Running"), "info"],
    success: [t("Succeeded"), "good"],
    complete: [t("Has failures"), "warn"],
    dead: [t("Has dead jobs"), "bad"],
    cancelled: [t("Cancelled"), ""],
    abandoned: [t("Abandoned"), "bad"],
  };
  return states[state];
}

function State({ batch }: { batch: Batch }) {
  const [label, tone] = stateOf(batch);
  return <Badge tone={tone}>{label}</Badge>;
}

function Done({ batch }: { batch: Batch }) {
  const done = batch.total - batch.pending;
  if (!batch.total && batch.children)
    return <span class="muted">{`${t("Child batches")}: ${number(batch.children)}`}</span>;
  return (
    <Meter
      share={batch.total ? done / batch.total : Number(batch.state === "success")}
      tone={stateOf(batch)[1] || "info"}
    >
      {`${number(done)} / ${number(batch.total)}`}
    </Meter>
  );
}

function Tags({ tags }: Batch) {
  return tags.map((tag) => (
    <a key={tag} class="badge" href={href("batches", { tag })}>
      {tag}
    </a>
  ));
}

function Branch({ batch }: { batch: Batch }) {
  const [open, setOpen] = useState(false);
  const name = batch.description || batch.bid;
  return (
    <li>
      <div class="branch">
        {batch.children ? (
          <button
            type="button"
            aria-expanded={open}
            aria-label={`${t("Child batches")}: ${name}`}
            onClick={() => setOpen(!open)}
          >
            <Icon name="open" />
          </button>
        ) : (
          <span />
        )}
        <div>
          <a class="name" href={href("batch", { bid: batch.bid })}>
            <bdi>{name}</bdi>
          </a>
          <State batch={batch} />
          <Tags {...batch} />
          <small>
            <When at={batch.created_at} />
          </small>
        </div>
        <Done batch={batch} />
      </div>
      {open && <Children parent={batch.bid} />}
    </li>
  );
}

function Tree({ rows }: { rows: Batch[] }) {
  return (
    <ul class="tree">
      {rows.map((each) => (
        <Branch key={each.bid} batch={each} />
      ))}
    </ul>
  );
}

/** On its parent's own page it is `paged`, and elsewhere it links there for the rest. */
function Children({ parent, paged }: { parent: string; paged?: boolean }) {
  const loaded = useLive<Paged<Batch>>(
    "batches",
    { parent, offset: paged ? param("offset") : undefined },
    { main: false },
  );
  return (
    <Await loaded={loaded} quiet>
      {(page) => (
        <>
          <Tree rows={page.rows} />
          {paged ? (
            <Pager page={page} />
          ) : (
            page.next !== null && (
              <div class="pager">
                <a href={href("batch", { bid: parent, offset: page.next })}>{t("Next")}</a>
              </div>
            )
          )}
        </>
      )}
    </Await>
  );
}

export function Batches() {
  const tag = param("tag");
  const loaded = useLive<Paged<Batch>>("batches", { ...paging(), tag });
  return (
    <Page
      title={tag ? t("Batches tagged {name}", { name: tag }) : t("Batches")}
      above={tag && <a href={href("batches")}>{t("Batches")}</a>}
      actions={<Search />}
    >
      <Await loaded={loaded}>
        {(page) => (
          <Card>
            {page.rows.length > 0 ? (
              <Tree rows={page.rows} />
            ) : page.total || tag ? (
              <Empty title={t("Nothing matches")} />
            ) : (
              <Empty
                title={t("No batches")}
                hint={t("A batch follows a group of jobs to its end:")}
                code="with app.batch(): ..."
              />
            )}
            <Pager page={page} />
          </Card>
        )}
      </Await>
    </Page>
  );
}

function Failures({ details }: Details) {
  return (
    <Card title={t("Failures")}>
      <Table
        rows={details}
        keyOf={(row) => row.id}
        columns={[
          {
            title: t("Job"),
            kind: "wide",
            cell: (row) => (
              <>
                <a class="name" href={row.batch ? href("batch", { bid: row.id }) : href("job", { jid: row.id })}>
                  <bdi>{row.name || row.id}</bdi>
                </a>
                {row.dead && <Badge tone="bad">{t("Dead")}</Badge>}
              </>
            ),
          },
          {
            title: t("Error"),
            kind: "wide",
            cell: (row) => (
              <>
                <bdi class="bad">{row.error_class}</bdi>
                <small>
                  <bdi>{row.error_message}</bdi>
                </small>
              </>
            ),
          },
        ]}
      />
    </Card>
  );
}

export function BatchPage() {
  const bid = param("bid") ?? "";
  const loaded = useLive<Details>("batch", { bid });
  const shown = loaded.data;
  const trail = (shown?.ancestors ?? []).map((each) => (
    <a key={each.bid} href={href("batch", { bid: each.bid })}>
      <bdi>{each.description || each.bid}</bdi>
    </a>
  ));
  const cancel = shown && shown.state !== "success" && shown.state !== "cancelled" && (
    <Action
      danger
      label={t("Cancel batch")}
      question={t("Cancel this batch and its children?")}
      run={() => post("batch/cancel", { bid }).then(() => t("Cancelled"))}
    />
  );
  return (
    <Page
      title={shown?.description || t("Batch")}
      above={
        <>
          <a href={href("batches")}>{t("Batches")}</a>
          {trail}
        </>
      }
      actions={cancel}
    >
      <Await loaded={loaded}>
        {(batch) => (
          <>
            <Tiles
              items={[
                { label: t("Jobs"), value: number(batch.total) },
                { label: t("Pending"), value: number(batch.pending) },
                { label: t("Failures"), value: number(batch.failures), tone: batch.failures ? "bad" : "" },
                { label: t("Skipped"), value: number(batch.skipped) },
              ]}
            />
            <Card>
              <Facts
                items={[
                  [t("Status"), <State key="state" batch={batch} />],
                  [t("Progress"), <Done key="done" batch={batch} />],
                  ["BID", <code key="bid">{batch.bid}</code>],
                  [t("Tags"), batch.tags.length > 0 && <Tags {...batch} />],
                  [t("Created"), <When key="created" at={batch.created_at} />],
                  [t("Completed"), batch.completed_at && <When at={batch.completed_at} />],
                ]}
              />
            </Card>
            {batch.children > 0 && (
              <Card title={t("Child batches")}>
                <Children paged parent={bid} />
              </Card>
            )}
            {batch.details.length > 0 && <Failures {...batch} />}
          </>
        )}
      </Await>
    </Page>
  );
}
