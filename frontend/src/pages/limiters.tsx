import { useLive } from "../api";
import { duration, number } from "../format";
import { t } from "../i18n";
import type { Paged } from "../types";
import { Empty, Page } from "../ui/page";
import { Meter, Search } from "../ui/parts";
import { Listing, paging } from "../ui/table";

type Usage = Record<"name" | "kind", string> &
  Record<"limit" | "period" | "in_use" | "granted" | "waited" | "wait_seconds" | "over_limit" | "overruns", number>;

function rule({ limit, period }: Usage): string {
  return period ? t("{limit} per {period}", { limit, period: duration(period) }) : t("{limit} at once", { limit });
}

export function Limiters() {
  const loaded = useLive<Paged<{ usage: Usage }>>("limiters", paging());
  return (
    <Page title={t("Limiters")} actions={<Search />}>
      <Listing
        loaded={loaded}
        empty={
          <Empty
            title={t("No limiters")}
            hint={t("A limiter appears when it is first used:")}
            code={'app.limiter.window("mail", 100, "minute")'}
          />
        }
        keyOf={({ usage }) => `${usage.kind}:${usage.period}:${usage.name}`}
        columns={[
          {
            title: t("Name"),
            kind: "wide",
            cell: ({ usage }) => (
              <>
                <bdi class="name">{usage.name}</bdi>
                <small>
                  <code>{usage.kind}</code> · {rule(usage)}
                </small>
              </>
            ),
          },
          {
            title: t("In use"),
            cell: ({ usage: { in_use, limit } }) => (
              <Meter share={in_use / limit} tone={in_use >= limit ? "warn" : "info"}>
                {number(in_use)}
              </Meter>
            ),
          },
          { title: t("Granted"), kind: "number", cell: ({ usage }) => number(usage.granted) },
          { title: t("Waited"), kind: "number", cell: ({ usage }) => number(usage.waited) },
          {
            title: t("Mean wait"),
            kind: "number",
            cell: ({ usage }) => duration(usage.waited ? usage.wait_seconds / usage.waited : null),
          },
          { title: t("Refused"), kind: "number", cell: ({ usage }) => number(usage.over_limit) },
          {
            title: t("Held too long"),
            kind: "number",
            cell: ({ usage }) => (usage.period ? "–" : number(usage.overruns)),
          },
        ]}
      />
    </Page>
  );
}
