import { isUtf8 } from 'node:buffer';
import {
  accessSync,
  chmodSync,
  chownSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readSource } from '../../config/source.ts';
import { EXIT, Failure, messageOf } from '../../core/failure.ts';
import { tryLock } from '../../os/flock.ts';
import { warn } from '../print.ts';

const ASK_AGAIN_MS = 50;

/** A config that is being edited. Through a symlink, it is the file behind the link. */
export class ConfigFile {
  private constructor(
    private readonly path: string,
    private readonly lock: number,
  ) {}

  /** Waits for any other `add`, as each would overwrite the other's entry. */
  static async open(file: string): Promise<ConfigFile> {
    let [path, lock] = [file, 0];
    try {
      if (lstatSync(file, { throwIfNoEntry: false })) path = realpathSync(file);
      lock = openSync(dirname(path), 'r');
    } catch (error) {
      throw new Failure(`cannot write ${file}: ${messageOf(error)}`, EXIT.usage);
    }
    for (let tries = 0; !tryLock(lock, dirname(path)); tries += 1) {
      if (tries === 20) warn(`waiting for another "add", or whatever else has locked ${dirname(path)}`, 'note:');
      await sleep(ASK_AGAIN_MS);
    }
    return new ConfigFile(path, lock);
  }

  /** With any byte order mark. Null if there is no file. */
  read(): string | null {
    if (!statSync(this.path, { throwIfNoEntry: false })) return null;
    // For its limits and its messages.
    readSource(this.path);
    const bytes = readFileSync(this.path);
    if (!isUtf8(bytes)) throw new Failure(`"add" edits only UTF-8; save ${this.path} as that`, EXIT.usage);
    return bytes.toString();
  }

  /** Whole or not at all, with the mode and owner that it had. Null removes it. */
  write(text: string | null): void {
    const { path } = this;
    const temporary = `${path}.${process.pid}.new`;
    try {
      const old = statSync(path, { throwIfNoEntry: false });
      // A rename would get past a file that was made read-only.
      if (old) accessSync(path, constants.W_OK);
      writeFileSync(temporary, text ?? '', { flag: 'wx', mode: old ? 0o600 : 0o666, flush: true });
      if (old) chownSync(temporary, old.uid, old.gid);
      if (old) chmodSync(temporary, old.mode);
      if (text === null) rmSync(path);
      else renameSync(temporary, path);
    } catch (error) {
      throw new Failure(`cannot write ${path}, so it was left as it is: ${messageOf(error)}`);
    } finally {
      rmSync(temporary, { force: true });
    }
  }

  close(): void {
    closeSync(this.lock);
  }
}
