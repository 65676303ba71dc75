import { useLive } from "../api";
import { duration, moment, number } from "../format";
import { t } from "../i18n";
import { href, param } from "../router";
import type { Frame, Paged } from "../types";
import { Chart, Ranges } from "../ui/chart";
import { Await, Card, Empty, Page } from "../ui/page";
import { Meter, Search, Tiles } from "../ui/parts";
import { PagedTable, paging, Table } from "../ui/table";

type Runs = Record<"succeeded" | "failed" | "seconds", number> & Record<"mean" | "p95", number | null>;

interface Bucket {
  upTo: number | null;
  count: number;
}

function runsTitle({ step }: Frame): string {
  return step === 60 ? t("Jobs per minute") : step === 3600 ? t("Jobs per hour") : t("Jobs per day");
}

function Deploys({ deploys }: Frame) {
  return (
    deploys.length > 0 && (
      <Card title={t("Deploys")}>
        <Table
          rows={deploys.toReversed().slice(0, 20)}
          keyOf={(row) => `${row.at}`}
          columns={[
            { title: t("Name"), kind: "wide", cell: (row) => <bdi>{row.label}</bdi> },
            { title: t("Created"), kind: "number", cell: (row) => moment(row.at) },
          ]}
        />
      </Card>
    )
  );
}

function Histogram({ buckets }: { buckets: Bucket[] }) {
  const most = Math.max(...buckets.map((each) => each.count));
  const used = buckets.slice(
    buckets.findIndex((each) => each.count),
    buckets.findLastIndex((each) => each.count) + 1,
  );
  const bound = ({ upTo }: Bucket) => (upTo === null ? t("Longer") : t("Up to {value}", { value: duration(upTo) }));
  return (
    <Card title={t("Distribution of durations")}>
      <dl class="facts histogram">
        {used.map((each) => (
          <div key={each.upTo}>
            <dt>{bound(each)}</dt>
            <dd>
              <Meter share={each.count / most}>{number(each.count)}</Meter>
            </dd>
          </div>
        ))}
      </dl>
    </Card>
  );
}

function OneJob({ job }: { job: string }) {
  const range = param("range");
  const loaded = useLive<Frame & { total: Runs; points: Runs[]; histogram: Bucket[] }>(
    "job_metrics",
    { job, range },
    { slowness: 3 },
  );
  return (
    <Page title={job} above={<a href={href("metrics", { range })}>{t("Metrics")}</a>} actions={<Ranges />}>
      <Await loaded={loaded}>
        {(data) => {
          const { total } = data;
          const line = (label: string, colour: string, field: keyof Runs) => ({
            label,
            colour,
            values: data.points.map((each) => each[field]),
          });
          return (
            <>
              <Tiles
                items={[
                  { label: t("Succeeded"), value: number(total.succeeded) },
                  { label: t("Failed"), value: number(total.failed), tone: total.failed ? "bad" : "" },
                  { label: t("Mean"), value: duration(total.mean) },
                  { label: t("95th percentile"), value: duration(total.p95) },
                ]}
              />
              <div class="columns">
                <Card title={runsTitle(data)}>
                  <Chart
                    label={runsTitle(data)}
                    frame={data}
                    lines={[line(t("Succeeded"), "series-1", "succeeded"), line(t("Failed"), "series-bad", "failed")]}
                  />
                </Card>
                <Card title={t("Duration")}>
                  <Chart
                    label={t("Duration")}
                    frame={data}
                    format={duration}
                    lines={[line(t("95th percentile"), "series-2", "p95"), line(t("Mean"), "series-1", "mean")]}
                  />
                </Card>
                {total.succeeded > 0 && <Histogram buckets={data.histogram} />}
                <Deploys {...data} />
              </div>
            </>
          );
        }}
      </Await>
    </Page>
  );
}

function AllJobs() {
  const range = param("range");
  type Data = Frame & { lines: { name: string; runs: number[] }[]; jobs: Paged<Runs & { name: string }> };
  const loaded = useLive<Data>("metrics", { ...paging(), range }, { slowness: 3 });
  return (
    <Page title={t("Metrics")} actions={<Ranges />}>
      <Await loaded={loaded}>
        {(data) => (
          <>
            {data.lines.length > 0 && (
              <Card title={runsTitle(data)}>
                <Chart
                  label={runsTitle(data)}
                  frame={data}
                  lines={data.lines.map((each, at) => ({
                    label: each.name,
                    colour: `series-${at + 1}`,
                    values: each.runs,
                  }))}
                />
              </Card>
            )}
            <Card title={t("Jobs")} actions={<Search />}>
              <PagedTable
                page={data.jobs}
                empty={<Empty title={t("No job has run in this time")} />}
                keyOf={(row) => row.name}
                columns={[
                  {
                    title: t("Job"),
                    kind: "wide",
                    cell: ({ name }) => (
                      <a class="name" href={href("metrics", { job: name, range })}>
                        <bdi>{name}</bdi>
                      </a>
                    ),
                  },
                  { title: t("Succeeded"), kind: "number", cell: (row) => number(row.succeeded) },
                  {
                    title: t("Failed"),
                    kind: "number",
                    cell: (row) => <span class={row.failed ? "bad" : ""}>{number(row.failed)}</span>,
                  },
                  { title: t("Mean"), kind: "number", cell: (row) => duration(row.mean) },
                  { title: t("95th percentile"), kind: "number", cell: (row) => duration(row.p95) },
                  { title: t("Total time"), kind: "number", cell: (row) => duration(row.seconds) },
                ]}
              />
            </Card>
            <Deploys {...data} />
          </>
        )}
      </Await>
    </Page>
  );
}

export function Metrics() {
  const job = param("job");
  return job === undefined ? <AllJobs /> : <OneJob job={job} />;
}
