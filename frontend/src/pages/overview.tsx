import { samples, totals, useLive } from "../api";
import { bytes, duration, inUnit, number } from "../format";
import { t } from "../i18n";
import { href, hrefWith, param } from "../router";
import type { QueueState, Totals } from "../types";
import { Chart } from "../ui/chart";
import { Await, Card, Empty, Notice, Page } from "../ui/page";
import { Facts, Tabs, Tiles } from "../ui/parts";
import { Table } from "../ui/table";
import { queueColumns } from "./queues";

interface Data {
  history: { date: string; processed: number; failed: number }[];
  queues: QueueState[];
  redis: Record<string, string | null>;
}

const LIVE_SECONDS = 60;

function Counts({ counts }: { counts: Totals }) {
  return (
    <Tiles
      items={[
        { label: t("Processed"), value: number(counts.processed), to: href("metrics") },
        { label: t("Failed"), value: number(counts.failed), to: href("metrics") },
        { label: t("Busy"), value: number(counts.busy), to: href("busy") },
        { label: t("Queued"), value: number(counts.enqueued), to: href("queues") },
        { label: t("Retries"), value: number(counts.retries), to: href("retries"), tone: counts.retries ? "warn" : "" },
        { label: t("Dead"), value: number(counts.dead), to: href("dead"), tone: counts.dead ? "bad" : "" },
      ]}
    />
  );
}

function LiveChart() {
  const all = samples.value;
  const first = all[0]?.now ?? Date.now() / 1000;
  // An empty minute comes first, so that the chart has its width from the start.
  const lead = (all.at(-1)?.now ?? first) - LIVE_SECONDS;
  const padding = lead < first ? [lead] : [];
  const rates = (name: "processed" | "failed") => [
    ...padding.map(() => null),
    ...all.map((each, at) => {
      const before = all[at - 1];
      return before ? Math.max(0, each[name] - before[name]) / (each.now - before.now) : null;
    }),
  ];
  return (
    <Card title={t("Jobs per second")}>
      <Chart
        label={t("Jobs per second")}
        frame={{ step: 1, times: [...padding, ...all.map((each) => each.now)], deploys: [] }}
        lines={[
          { label: t("Processed"), colour: "series-1", values: rates("processed") },
          { label: t("Failed"), colour: "series-bad", values: rates("failed") },
        ]}
      />
    </Card>
  );
}

function History({ history, days }: { history: Data["history"]; days: string }) {
  const tabs = [7, 30, 90, 180].map((each) => ({
    label: inUnit(each, "day"),
    to: hrefWith({ days: each }),
    current: `${each}` === days,
  }));
  return (
    <Card title={t("Jobs per day")} actions={<Tabs label={t("Time range")} items={tabs} />}>
      <Chart
        label={t("Jobs per day")}
        frame={{ step: 86_400, times: history.map((each) => Date.parse(each.date) / 1000), deploys: [] }}
        lines={[
          { label: t("Processed"), colour: "series-1", values: history.map((each) => each.processed) },
          { label: t("Failed"), colour: "series-bad", values: history.map((each) => each.failed) },
        ]}
      />
    </Card>
  );
}

function Redis({ redis }: { redis: Data["redis"] }) {
  const shown = (name: string, format: (value: number) => string) => redis[name] && format(Number(redis[name]));
  const used = shown("used_memory", bytes);
  return (
    <Card title="Redis">
      <Facts
        items={[
          [t("Address"), <code key="address">{redis.address}</code>],
          [t("Version"), redis.redis_version],
          [t("Memory"), Number(redis.maxmemory) ? `${used} / ${shown("maxmemory", bytes)}` : used],
          [t("Connections"), shown("connected_clients", number)],
          [t("Uptime"), shown("uptime_in_seconds", duration)],
        ]}
      />
    </Card>
  );
}

export function Overview() {
  const days = param("days") ?? "30";
  const loaded = useLive<Data>("overview", { days });
  const counts = totals.value;
  return (
    <Page title={t("Overview")}>
      <Await loaded={loaded}>
        {({ history, queues, redis }) => (
          <>
            {counts?.processes === 0 && (
              <Notice title={t("No server is running")}>
                <p>{t("Jobs wait until you start one:")}</p>
                <code>robin swarm</code>
              </Notice>
            )}
            {!!counts?.processes && counts.unworked > 0 && (
              <Notice title={t("Some queues have jobs that no process will take")}>
                <a href={href("queues")}>{t("Queues")}</a>
              </Notice>
            )}
            {(redis.maxmemory_policy ?? "noeviction") !== "noeviction" && (
              <Notice title={t("Redis may drop jobs when it is full")}>
                <code>CONFIG SET maxmemory-policy noeviction</code>
              </Notice>
            )}
            {counts && <Counts counts={counts} />}
            <div class="columns">
              <LiveChart />
              <History history={history} days={days} />
              <Card title={t("Largest queues")}>
                {queues.length ? (
                  <Table rows={queues} keyOf={(row) => row.name} columns={queueColumns()} />
                ) : (
                  <Empty title={t("No queues yet")} />
                )}
              </Card>
              <Redis redis={redis} />
            </div>
          </>
        )}
      </Await>
    </Page>
  );
}
