import { type ComponentChildren, createContext, type JSX } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { ActionRequest, ActionResult, Summary } from '../../web/api.ts';
import { act } from '../requests.ts';
import { Notice } from './layout.tsx';

export interface Question {
  /** The word on the button, and with `subject` the title. */
  readonly verb: string;
  readonly subject: string;
  readonly consequence: string;
  readonly request: ActionRequest;
  readonly isHarsh?: boolean;
}

interface Report {
  readonly id: number;
  readonly title: string;
  readonly result: ActionResult['result'] | 'working';
  readonly text: string;
}

const RESULTS = {
  working: ['busy', 'in progress'],
  done: ['ok', 'done'],
  failed: ['bad', 'failed'],
  unknown: ['warn', 'result not known'],
} as const;

const Ask = createContext((_question: Question): void => {});
let lastId = 0;

/** Asks before each action, and shows its progress and result on whichever screen is open by then. */
export function ActionsProvider({ children }: { children: ComponentChildren }): JSX.Element {
  const [question, setQuestion] = useState<Question | null>(null);
  const [reports, setReports] = useState<readonly Report[]>([]);
  const perform = async ({ verb, subject }: Question, request: ActionRequest): Promise<void> => {
    const id = ++lastId;
    const update = (changes: Partial<Report>): void =>
      setReports((all) => all.map((one) => (one.id === id ? { ...one, ...changes } : one)));
    // Of the finished ones, only the latest stays, and only if it did not succeed.
    setReports((all) => [
      ...all.filter(({ result }, index) => result === 'working' || (result !== 'done' && index === all.length - 1)),
      { id, title: `${verb} ${subject}`, result: 'working', text: '' },
    ]);
    update(await act(request, (text) => update({ text })));
  };
  return (
    <Ask.Provider value={setQuestion}>
      {children}
      {question && (
        <Confirm
          question={question}
          onYes={(request) => perform(question, request)}
          onClose={() => setQuestion(null)}
        />
      )}
      <div class="reports" role="status">
        {reports.map(({ id, title, result, text }) => (
          <Notice key={id} tone={RESULTS[result][0]}>
            <b>
              {title}: {RESULTS[result][1]}
            </b>
            <p>{text}</p>
            {result !== 'working' && (
              <button
                type="button"
                aria-label="Dismiss"
                onClick={() => setReports((all) => all.filter((one) => one.id !== id))}
              >
                ×
              </button>
            )}
          </Notice>
        ))}
      </div>
    </Ask.Provider>
  );
}

interface ConfirmProps {
  readonly question: Question;
  onYes(request: ActionRequest): void;
  onClose(): void;
}

function Confirm({ question, onYes, onClose }: ConfirmProps): JSX.Element {
  const { verb, subject, consequence, request, isHarsh } = question;
  const dialog = useRef<HTMLDialogElement>(null);
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    // After "Back", the question would be put to another screen or project.
    addEventListener('hashchange', onClose);
    return () => removeEventListener('hashchange', onClose);
  }, []);
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    onYes(request.action === 'scale' && input.current ? { ...request, count: input.current.valueAsNumber } : request);
    dialog.current?.close();
  };
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="question" aria-describedby="consequence">
      <form onSubmit={onSubmit}>
        <h2 id="question">
          {verb} {subject}?
        </h2>
        <p id="consequence">{consequence}</p>
        {request.action === 'scale' && request.count !== null && (
          <label class="row">
            Instances
            <input ref={input} type="number" min="0" step="1" required defaultValue={request.count} />
          </label>
        )}
        <div class="row">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={isHarsh ? 'harsh' : 'primary'}>
            {verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

const NEEDS_NO_SUPERVISOR = /^(retry|delete)|_queue$/;

export function ActionButton({
  summary,
  label,
  ...question
}: Question & { summary: Summary; label?: string }): JSX.Element | null {
  const ask = useContext(Ask);
  if (summary.read_only) return null;
  const isPossible = NEEDS_NO_SUPERVISOR.test(question.request.action) || (summary.running && !summary.stale);
  return (
    <button type="button" disabled={!isPossible} onClick={() => ask(question)}>
      {label ?? question.verb}
    </button>
  );
}
