import { hidePasswords } from '../core/secrets.ts';
import { LOG_DEFAULTS, SUPERVISOR_LABEL } from '../core/spec.ts';
import { plainText } from '../core/text.ts';
import { LogFiles } from '../logs/log-file.ts';
import { stamp } from '../logs/stamp.ts';

/** The output of a supervisor in the foreground. */
export interface Screen {
  /** Never blocks. */
  show(label: string, lines: Buffer, stream?: 'stdout' | 'stderr'): void;
  /** It passes lines on bare, and keeps stderr apart. */
  readonly isRaw: boolean;
  /** Resolves once all is written, or its reader has stalled. */
  flush(): Promise<void>;
  readonly isBusy: boolean;
}

/** Where a supervisor writes: the workers' logs, the screen, and a log of its own that commands in progress listen to. */
export class Journal {
  readonly logs: LogFiles;
  readonly listeners = new Set<(name: string | null, text: string) => void>();

  constructor(
    public file: string,
    readonly screen: Screen | null,
    onFailure: () => void,
  ) {
    this.logs = new LogFiles(onFailure);
  }

  /** `name` is the worker or job that it is about. */
  note(name: string | null, message: string): void {
    const text = plainText(hidePasswords(message));
    const lines = Buffer.from(`${text}\n`);
    stamp(lines, SUPERVISOR_LABEL, (stamped) => this.logs.at(this.file).write(stamped, LOG_DEFAULTS));
    this.screen?.show(SUPERVISOR_LABEL, lines);
    for (const listener of this.listeners) listener(name, text);
  }
}
