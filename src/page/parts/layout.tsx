import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { State, Tone } from '../../web/api.ts';
import type { Live } from '../requests.ts';
import { hrefOf, hrefWith } from '../route.ts';
import { Icon } from './icons.tsx';

interface Parent {
  readonly children?: ComponentChildren;
}

export function Badge({ tone, state }: State): JSX.Element {
  return (
    <span class={`badge ${tone}`}>
      <Icon name={tone} />
      {state}
    </span>
  );
}

export function Notice({ tone, isAlert, children }: Parent & { tone: Tone; isAlert?: boolean }): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={isAlert ? 'alert' : undefined}>
      <Icon name={tone} />
      <div>{children}</div>
    </div>
  );
}

interface HeadingProps extends Parent {
  readonly title: string;
  readonly state?: State;
  readonly about?: string;
  readonly back?: readonly [screen: string, title: string];
}

export function Heading({ title, state, about, back, children }: HeadingProps): JSX.Element {
  return (
    <header class="heading">
      <div>
        {back && (
          <a class="back" href={hrefOf(back[0])}>
            ‹ {back[1]}
          </a>
        )}
        <div class="row">
          <h1>{title}</h1>
          {state && <Badge tone={state.tone} state={state.state} />}
        </div>
        {about && (state?.tone === 'bad' ? <p class="cause bad">{about}</p> : <p>{about}</p>)}
      </div>
      <div class="row">{children}</div>
    </header>
  );
}

export function Card({ title, tools, children }: Parent & { title: string; tools?: ComponentChildren }): JSX.Element {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="row">{tools}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Parent & { title: string }): JSX.Element {
  return (
    <div class="empty">
      <b>{title}</b>
      <p>{children}</p>
    </div>
  );
}

export type Figure = readonly [title: string, value: string, remark?: string];

export function Figures({ figures }: { figures: readonly Figure[] }): JSX.Element {
  return (
    <dl class="card figures">
      {figures.map(([title, value, remark]) => (
        <div key={title}>
          <dt>{title}</dt>
          <dd>
            {value}
            <small>{remark}</small>
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** Says why a view cannot be had, and drains the colour from what is left of it. */
export function Loaded<Data>({
  live,
  children,
}: {
  live: Live<Data>;
  children(data: Data): ComponentChildren;
}): JSX.Element {
  const { data, trouble } = live;
  return (
    <>
      {/* That `web` is away is said once, for the whole page. */}
      {trouble && trouble.status !== 0 && (
        <Notice tone="bad" isAlert>
          {trouble.text}
        </Notice>
      )}
      {data === undefined ? (
        !trouble && <p class="loading">Loading…</p>
      ) : (
        <div class={trouble ? 'group stale' : 'group'}>{children(data)}</div>
      )}
    </>
  );
}

const TYPING_MS = 200;

/** Its text is in the address, under `search`. */
export function Search({ label, value = '' }: { label: string; value: string | undefined }): JSX.Element {
  const [typed, setTyped] = useState<string | null>(null);
  const timer = useRef(0);
  useEffect(() => () => clearTimeout(timer.current), []);
  const onInput = (search: string): void => {
    setTyped(search);
    clearTimeout(timer.current);
    const go = (): void => location.replace(hrefWith({ search, page: undefined }));
    timer.current = window.setTimeout(go, TYPING_MS);
  };
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      maxLength={500}
      value={typed ?? value}
      onInput={(event) => onInput(event.currentTarget.value)}
      onBlur={() => setTyped(null)}
    />
  );
}

export function Output({ lines }: { lines: readonly string[] }): JSX.Element | null {
  return lines.length > 0 ? <pre>{lines.join('\n')}</pre> : null;
}
