import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { plural } from '../../core/text.ts';
import type { FailedMessage, Summary } from '../../web/api.ts';
import { moment } from '../format.ts';
import { useLive } from '../requests.ts';
import type { Route } from '../route.ts';
import { ActionButton } from './actions.tsx';
import { Card, Empty, Loaded, Output, Search } from './layout.tsx';
import { Pager } from './table.tsx';

interface Props {
  readonly summary: Summary;
  /** Null for all. */
  readonly queue: string | null;
  readonly worker?: string;
  readonly query: Route['query'];
}

export function FailedMessages({ summary, queue, worker, query: { search, page } }: Props): JSX.Element {
  const live = useLive('failed', { name: queue ?? '', worker, search, page });
  const all = { summary, subject: `all failed messages of ${queue ?? 'this project’s queues'}` };
  const tools = (
    <>
      <Search label="Search id, error or data" value={search} />
      {/* Beside a search, "all" would be taken for all that it has found. */}
      {!search && Boolean(live.data?.rows.length) && (
        <>
          <ActionButton
            {...all}
            verb="Retry"
            label="Retry all"
            request={{ action: 'retry_all', name: queue, worker }}
            consequence="They are queued again, oldest first, with no attempts counted."
          />
          <ActionButton
            {...all}
            verb="Delete"
            label="Delete all"
            isHarsh
            request={{ action: 'delete_all', name: queue, worker }}
            consequence="They and their data are gone for good, also those on other pages."
          />
        </>
      )}
    </>
  );
  return (
    <Card title="Failed messages" tools={tools}>
      <Loaded live={live}>
        {(paged) => (
          <>
            {paged.rows.length === 0 && (
              <Empty
                title={
                  search
                    ? 'No failed message has that text'
                    : `No failed messages${paged.page > 1 ? ' on this page' : ''}`
                }
              >
                {search
                  ? 'The search minds case.'
                  : 'A message comes here when its attempts are used up, to be retried or deleted.'}
              </Empty>
            )}
            {paged.rows.map((message) => (
              <Message key={message.key} summary={summary} message={message} worker={worker} />
            ))}
            <Pager paged={paged} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

interface MessageProps {
  readonly summary: Summary;
  readonly message: FailedMessage;
  readonly worker: string | undefined;
}

function Message({ summary, message, worker }: MessageProps): JSX.Element {
  const { key, id, queue, attempts, failed_at, error, stack, data } = message;
  const [isOpen, setOpen] = useState(false);
  const one = { summary, subject: id ? `the message ${id.slice(0, 80)}` : 'this message' };
  return (
    <details class="entry" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="grows named">
          <b class="clipped">{error.slice(0, 300) || 'No error was recorded'}</b>
          <small class="clipped">
            {[queue, id, attempts > 0 && plural(attempts, 'attempt')].filter(Boolean).join(' · ')}
          </small>
        </span>
        <small>{failed_at !== null && moment(failed_at)}</small>
      </summary>
      {isOpen && (
        <>
          {Object.entries({ Data: data, Error: error, Stack: stack }).map(
            ([title, text]) =>
              text && (
                <div key={title}>
                  <h3>{title}</h3>
                  <Output lines={[text]} />
                </div>
              ),
          )}
          <div class="row">
            {queue && (
              <ActionButton
                {...one}
                verb="Retry"
                request={{ action: 'retry', key, worker }}
                consequence={`It is queued in ${queue} again, with no attempts counted.`}
              />
            )}
            <ActionButton
              {...one}
              verb="Delete"
              isHarsh
              request={{ action: 'delete', key, worker }}
              consequence="It and its data are gone for good."
            />
          </div>
        </>
      )}
    </details>
  );
}
