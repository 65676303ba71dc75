// Lines over time, with deploys marked.

import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { compact, inUnit, moment, number } from "../format";
import { locale, t } from "../i18n";
import { theme } from "../preferences";
import { hrefWith, param } from "../router";
import type { Deploy, Frame } from "../types";
import { Tabs } from "./parts";

const HEIGHT = 220;
const DAY = 86_400;
const RANGES = {
  "1h": [1, "hour"],
  "8h": [8, "hour"],
  "24h": [24, "hour"],
  "7d": [7, "day"],
  "30d": [30, "day"],
  "90d": [90, "day"],
} as const;
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200];
const DAY_TICKS = [1, 2, 4, 7, 14, 30, 60].map((days) => days * DAY);

export interface Line {
  label: string;
  /** The name of a CSS variable. */
  colour: string;
  values: (number | null)[];
}

interface Props {
  label: string;
  frame: Frame;
  lines: Line[];
  format?: (value: number) => string;
}

export function Ranges() {
  const items = Object.entries(RANGES).map(([range, [count, unit]]) => ({
    label: inUnit(count, unit),
    to: hrefWith({ range }),
    current: range === (param("range") ?? "1h"),
  }));
  return <Tabs label={t("Time range")} items={items} />;
}

/** Days are UTC's, and anything shorter is shown in the reader's own time. */
function timeOptions(step: number, span: number): Intl.DateTimeFormatOptions {
  if (step >= DAY) return { month: "short", day: "numeric", timeZone: "UTC" };
  if (span >= DAY) return { month: "short", day: "numeric" };
  return { hour: "numeric", minute: "2-digit", second: span < 60 ? "2-digit" : undefined };
}

function alone(values: unknown[]): number[] {
  return [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
}

function markDeploys(plot: uPlot, deploys: Deploy[], colour: string): void {
  const { ctx, bbox } = plot;
  const ratio = devicePixelRatio;
  ctx.save();
  Object.assign(ctx, { strokeStyle: colour, fillStyle: colour, lineWidth: ratio, textBaseline: "bottom" });
  Object.assign(ctx, { font: `${11 * ratio}px system-ui`, textAlign: "right" });
  ctx.setLineDash([4 * ratio, 4 * ratio]);
  let taken = Number.POSITIVE_INFINITY;
  for (const { at, label } of deploys.toReversed()) {
    const x = Math.min(plot.valToPos(at, "x", true), bbox.left + bbox.width);
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    if (x > taken) continue;
    ctx.fillText(label.slice(0, 20), x, bbox.top - 2 * ratio);
    taken = x - ctx.measureText(label.slice(0, 20)).width - 8 * ratio;
  }
  ctx.restore();
}

export function Chart(props: Props) {
  const { label, frame, lines, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const latest = useRef(props);
  const [pointed, setPointed] = useState<number | null>(null);
  const data = (): uPlot.AlignedData => [frame.times, ...lines.map((each) => each.values)];
  latest.current = props;

  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const colour = (name: string) => getComputedStyle(element).getPropertyValue(`--${name}`).trim();
    const axis = { stroke: colour("muted"), font: "12px system-ui", ticks: { show: false } };
    const made = new uPlot(
      {
        width: element.clientWidth,
        height: HEIGHT,
        padding: [18, 24, 0, 0],
        legend: { show: false },
        cursor: { y: false, drag: { x: false } },
        tzDate: (at) => (frame.step >= DAY ? uPlot.tzDate(new Date(at * 1000), "Etc/UTC") : new Date(at * 1000)),
        scales: { y: { range: (_, __, most) => [0, most ? most * 1.1 : 1] } },
        axes: [
          {
            ...axis,
            size: 30,
            space: 105,
            grid: { show: false },
            incrs: [...TICKS, ...DAY_TICKS].filter((each) => each >= frame.step),
            values: (_, ticks, __, ___, span) => ticks.map((at) => moment(at, timeOptions(frame.step, span))),
          },
          {
            ...axis,
            size: format ? 72 : 52,
            grid: { stroke: colour("line"), width: 1 },
            values: (_, ticks) => ticks.map((each) => (format ?? compact)(each)),
          },
        ],
        series: [
          {},
          ...lines.map((each) => ({
            stroke: colour(each.colour),
            fill: `${colour(each.colour)}14`,
            width: 2,
            // A value between two gaps would otherwise not be drawn.
            points: {
              size: 5,
              fill: colour(each.colour),
              show: false,
              filter: (self: uPlot, at: number) => alone([...(self.data[at] ?? [])]),
            },
          })),
        ],
        hooks: {
          setCursor: [(self) => setPointed(self.cursor.idx ?? null)],
          draw: [(self) => markDeploys(self, latest.current.frame.deploys, colour("muted"))],
        },
      },
      data(),
      element,
    );
    const watcher = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    watcher.observe(element);
    plot.current = made;
    return () => {
      watcher.disconnect();
      made.destroy();
    };
  }, [theme.value, locale.value, frame.step, lines.map((each) => each.colour).join()]);

  useEffect(() => plot.current?.setData(data()), [frame, lines]);

  const at = pointed === null ? undefined : frame.times[pointed];
  const exact = { ...timeOptions(frame.step, DAY), ...(frame.step < DAY && timeOptions(frame.step, frame.step)) };
  return (
    <figure class="chart">
      <figcaption>
        {lines.map((each) => {
          const value = pointed === null ? null : each.values[pointed];
          return (
            <span key={each.label}>
              <i style={{ background: `var(--${each.colour})` }} />
              <bdi>{each.label}</bdi>
              {value != null && <b>{(format ?? number)(value)}</b>}
            </span>
          );
        })}
        {at !== undefined && <span>{moment(at, exact)}</span>}
      </figcaption>
      <div ref={holder} role="img" aria-label={label} dir="ltr" />
    </figure>
  );
}
