// The schedule, the retry set and the dead sets.

import { useLive } from "../api";
import { number } from "../format";
import { t } from "../i18n";
import { href, hrefWith, param } from "../router";
import { JobList } from "../ui/jobs";
import { Await, Card, Empty, Page } from "../ui/page";
import { Tabs, When } from "../ui/parts";
import { Table } from "../ui/table";

interface Groups {
  rows: { error: string; job: string; count: number; message: string; at: number }[];
  counted: number;
  total: number;
  sets: { name: string; size: number }[];
}

export function Scheduled() {
  const empty = (
    <Empty
      title={t("Nothing is scheduled")}
      hint={t("Jobs that are to run later wait here:")}
      code="my_job.perform_in(3600)"
    />
  );
  return (
    <Page title={t("Scheduled")}>
      <JobList place="scheduled" when={t("Due")} empty={empty} />
    </Page>
  );
}

export function Retries() {
  return (
    <Page title={t("Retries")}>
      <JobList
        place="retries"
        when={t("Due")}
        empty={<Empty title={t("Nothing to retry")} hint={t("A job that fails waits here for its next try.")} />}
      />
    </Page>
  );
}

function ByError({ rows, counted, total }: Groups) {
  return (
    <Card
      title={t("By error")}
      actions={
        counted < total && <span class="muted">{t("Searched {last} of {total}", { last: counted, total })}</span>
      }
    >
      <Table
        rows={rows}
        keyOf={(row) => JSON.stringify([row.error, row.job])}
        columns={[
          {
            title: t("Error"),
            kind: "wide",
            cell: ({ error, job, message }) => (
              <>
                <a class="name" href={hrefWith({ error, job, offset: undefined })}>
                  <bdi>{error || t("No error recorded")}</bdi>
                </a>
                <small>
                  <bdi>{message}</bdi>
                </small>
              </>
            ),
          },
          { title: t("Job"), kind: "wide", cell: (row) => <bdi>{row.job || t("Not a job")}</bdi> },
          { title: t("Jobs"), kind: "number", cell: (row) => number(row.count) },
          { title: t("Latest"), kind: "number", cell: (row) => <When at={row.at} /> },
        ]}
      />
    </Card>
  );
}

export function Dead() {
  const [set, error, job] = [param("set"), param("error"), param("job")];
  const place = set ? `dead:${set}` : "dead";
  const groups = useLive<Groups>("errors", { in: place }, { slowness: 5, main: false });
  const tabs = [
    { label: t("Default"), to: href("dead"), current: !set },
    ...(groups.data?.sets ?? []).map(({ name, size }) => ({
      label: `${name} (${number(size)})`,
      to: href("dead", { set: name }),
      current: name === set,
    })),
  ];
  return (
    <Page
      title={t("Dead")}
      above={error !== undefined && <a href={href("dead", { set })}>{t("All errors")}</a>}
      actions={tabs.length > 1 && <Tabs label={t("Dead sets")} items={tabs} />}
    >
      <Await loaded={groups}>{(data) => error === undefined && data.rows.length > 0 && <ByError {...data} />}</Await>
      {groups.problem?.status !== 403 && (
        <JobList
          quiet
          place={place}
          title={[error, job].filter(Boolean).join(" · ") || (groups.data?.total ? t("Jobs") : undefined)}
          when={t("Died")}
          empty={<Empty title={t("No dead jobs")} hint={t("A job that has used all its retries is kept here.")} />}
        />
      )}
    </Page>
  );
}
