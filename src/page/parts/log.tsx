import type { JSX } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Log } from '../../web/api.ts';
import { moment } from '../format.ts';
import { useLive } from '../requests.ts';
import { Card, Empty, Loaded, Search } from './layout.tsx';

const NEAR_END_PX = 24;

export function LiveLog({ name, search }: { name: string; search: string | undefined }): JSX.Element {
  const live = useLive('log', { name, search });
  /** What is being read, while newer lines would push it away. */
  const [held, setHeld] = useState<Log | null>(null);
  useLayoutEffect(() => setHeld(null), [search]);
  const tools = (
    <>
      <Search label="Search the log" value={search} />
      <button type="button" onClick={() => setHeld(held ? null : (live.data ?? null))}>
        {held ? 'Follow' : 'Hold'}
      </button>
    </>
  );
  return (
    <Card title={held ? 'Log, held' : 'Live log'} tools={tools}>
      <Loaded live={live}>
        {(log) => (
          <Lines
            log={held ?? log}
            follows={!held}
            showsLabels={name !== 'tsup-ervisor'}
            onLeaveEnd={() => setHeld((shown) => shown ?? log)}
            ifEmpty={
              search
                ? 'No line matches. The search is a regular expression, and ignores case.'
                : 'What it prints will appear here.'
            }
          />
        )}
      </Loaded>
    </Card>
  );
}

interface LinesProps {
  readonly log: Log;
  readonly ifEmpty: string;
  readonly follows?: boolean;
  readonly showsLabels?: boolean;
  onLeaveEnd?(): void;
}

export function Lines({ log: { lines, note }, ifEmpty, follows, showsLabels, onLeaveEnd }: LinesProps): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const lastTop = useRef(0);
  useLayoutEffect(() => {
    if (!follows || !box.current) return;
    box.current.scrollTop = box.current.scrollHeight;
    lastTop.current = box.current.scrollTop;
  }, [lines, follows]);
  const rows = useMemo(
    () =>
      lines.map(({ at, label, text }, index) => (
        <div key={index}>
          <span>
            {at !== null && moment(at)} {showsLabels && label}
          </span>
          <samp>{text}</samp>
        </div>
      )),
    [lines, showsLabels],
  );
  if (lines.length === 0) return <Empty title="No output">{[ifEmpty, note].join(' ')}</Empty>;
  const onScroll = ({
    currentTarget: { scrollHeight, scrollTop, clientHeight },
  }: {
    currentTarget: HTMLElement;
  }): void => {
    if (scrollTop < lastTop.current && scrollHeight - scrollTop - clientHeight > NEAR_END_PX) onLeaveEnd?.();
  };
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div class="log" ref={box} role="log" aria-live="off" aria-label="Output" tabIndex={0} onScroll={onScroll}>
        {rows}
      </div>
      {note && <p class="caption">{note}</p>}
    </>
  );
}
