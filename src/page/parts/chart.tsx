import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import Plot from 'uplot';
import type { History, Mark } from '../../web/api.ts';
import { type Format, hostNow, moment } from '../format.ts';
import { hrefWith } from '../route.ts';
import { Card } from './layout.tsx';

export interface ChartProps {
  readonly title: string;
  readonly caption?: string;
  readonly history: History;
  /** The colour is the name of a CSS variable. */
  readonly lines: readonly { readonly title: string; readonly column: number; readonly colour: string }[];
  readonly format: Format;
  /** The axis goes at least this high, so that noise does not look like load. */
  readonly least: number;
  readonly ticks?: readonly number[];
  readonly limit?: number | null;
  readonly marks?: readonly Mark[];
}

const HEIGHT = 170;
const SHORTEST_SPAN_S = 60;
const MARKS = {
  restart: ['●', 'off'],
  crash: ['✕', 'bad'],
  deploy: ['▼', 'busy'],
  rollback: ['▲', 'warn'],
  skip: ['', 'off'],
} as const;

export const SIZE_TICKS = Array.from({ length: 40 }, (_, power) => 2 ** power);

const colourOf = (name: string): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function spanOf({ times }: History): [number, number] {
  const end = times.at(-1) ?? hostNow() / 1000;
  return [Math.min(times[0] ?? end, end - SHORTEST_SPAN_S), end];
}

export function Chart(props: ChartProps): JSX.Element {
  const { title, caption, history, lines, format, marks = [] } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot>(null);
  const latest = useRef(props);
  latest.current = props;
  const [pointed, setPointed] = useState<number | null>(null);
  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const made = new Plot(optionsFor(latest, element.clientWidth, setPointed), [[]], element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    plot.current?.setData([[...history.times], ...lines.map(({ column }) => [...(history.columns[column] ?? [])])]);
  }, [history]);

  const index = pointed ?? history.times.length - 1;
  const atMs = (history.times[index] ?? 0) * 1000;
  const [from, to] = spanOf(history);
  const near = pointed === null ? undefined : marks.find(({ at }) => Math.abs(at - atMs) < (to - from) * 20);
  const kinds = new Set(marks.flatMap(({ at, kind }) => (at >= from * 1000 ? kind : [])));
  const values = lines.map((line) => (
    <span key={line.title} class="reading">
      {lines.length > 1 && <small class={line.colour}>{line.title}</small>}{' '}
      {format(history.columns[line.column]?.[index])}
    </span>
  ));
  return (
    <Card title={title} tools={values}>
      <div class="chart" ref={box} role="img" aria-label={`${title} over time`} />
      <p class="caption">
        {pointed === null && caption}
        {pointed === null
          ? [...kinds].map((kind) => (
              <span key={kind}>
                <span class={MARKS[kind][1]}>{MARKS[kind][0]}</span> {kind}
              </span>
            ))
          : `${moment(near?.at ?? atMs)}${near ? ` ${near.kind}, ${near.text}` : ''}`}
      </p>
    </Card>
  );
}

function optionsFor(
  latest: { current: ChartProps },
  width: number,
  onPoint: (index: number | null) => void,
): Plot.Options {
  const { lines, format, least, ticks, marks } = latest.current;
  const axis = { stroke: () => colourOf('muted'), font: `11px ${colourOf('sans')}`, ticks: { show: false } };
  const timesOf = (_: Plot, seconds: number[], _axis: number, _space: number, step: number): string[] =>
    seconds.map((one) => moment(one * 1000).slice(-8, step < 60 ? undefined : -3));
  return {
    width,
    height: HEIGHT,
    padding: [marks ? 26 : 10, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: () => spanOf(latest.current.history) },
      y: { range: (_, _min, max) => [0, Math.max(least, max ?? 0, latest.current.limit ?? 0) * 1.1] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 28, space: 80, values: timesOf },
      {
        ...axis,
        grid: { stroke: () => colourOf('line'), width: 1 },
        size: 62,
        values: (_, figures) => figures.map(format),
        ...(ticks && { incrs: [...ticks] }),
      },
    ],
    series: [
      {},
      ...lines.map(({ colour }, index) => ({
        stroke: () => colourOf(colour),
        fill: () => `${colourOf(colour)}1c`,
        width: 2,
        dash: index > 0 ? [6, 4] : [],
        points: { size: 5, show: (plot: Plot) => plot.data[0].length < 3 },
      })),
    ],
    hooks: {
      setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)],
      draw: [(plot) => drawMarks(plot, latest.current)],
    },
  };
}

function drawMarks(plot: Plot, { marks = [], limit, format, history }: ChartProps): void {
  const { ctx, bbox } = plot;
  const ratio = devicePixelRatio;
  const rule = (tone: string, [x, y, toX, toY]: readonly [number, number, number, number], label: string): void => {
    ctx.fillStyle = colourOf(tone);
    ctx.strokeStyle = `${colourOf(tone)}80`;
    ctx.beginPath();
    ctx.moveTo(x, y);
    ctx.lineTo(toX, toY);
    ctx.stroke();
    ctx.textAlign = x === toX ? 'center' : 'left';
    ctx.fillText(label, x, y - 2 * ratio);
  };
  ctx.save();
  ctx.font = `${11 * ratio}px ${colourOf('sans')}`;
  ctx.textBaseline = 'bottom';
  ctx.lineWidth = ratio;
  ctx.setLineDash([3 * ratio, 3 * ratio]);
  const y = plot.valToPos(limit ?? 0, 'y', true);
  if (limit) rule('warn', [bbox.left, y, bbox.left + bbox.width, y], `limit ${format(limit)}`);
  const [from, to] = spanOf(history);
  for (const { at, kind } of marks.filter((mark) => mark.at >= from * 1000)) {
    const x = plot.valToPos(Math.min(to, at / 1000), 'x', true);
    // A deploy comes with restarts, so each has a row of its own.
    const top = bbox.top - (kind === 'deploy' || kind === 'rollback' ? 12 * ratio : 0);
    rule(MARKS[kind][1], [x, top, x, bbox.top + bbox.height], MARKS[kind][0]);
  }
  ctx.restore();
}

/** Above a group of charts. */
export function RangeChoice({ history, range = '10m' }: { history: History; range: string | undefined }): JSX.Element {
  return (
    <div class="ranges">
      <small>The dashboard keeps this history itself, and has none from before {moment(history.since)}.</small>
      <nav aria-label="Time range">
        {Object.entries({ '10m': '10 minutes', '24h': '24 hours' }).map(([key, title]) => (
          <a key={key} href={hrefWith({ range: key })} aria-current={key === range ? 'true' : undefined}>
            {title}
          </a>
        ))}
      </nav>
    </div>
  );
}
