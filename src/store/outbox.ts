import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../core/failure.ts';
import { readStateFile, writeStateFile } from './file.ts';
import { statePath } from './location.ts';

/** An alert on its way to a URL. */
export interface Letter {
  readonly url: string;
  readonly event: string;
  readonly json: string;
  readonly atMs: number;
}

/** Keeps alerts until they are delivered, so that a kill or an upgrade loses none. A full disk holds none up. */
export class Outbox {
  private readonly folder: string;
  private readonly numbers = new Map<Letter, number>();
  private lastNumber = 0;

  constructor(stateDir: string) {
    this.folder = statePath(stateDir, 'outbox');
  }

  /** Those that an earlier supervisor has left, oldest first. */
  readLeft(): Letter[] {
    const numbers = (attempt(() => readdirSync(this.folder)) ?? []).map(Number).filter(Boolean);
    for (const number of numbers.sort((a, b) => a - b)) {
      const file = readStateFile(this.pathOf(number));
      if (typeof file !== 'string') this.numbers.set(file.data as Letter, number);
      this.lastNumber = number;
    }
    return [...this.numbers.keys()];
  }

  add(letter: Letter): void {
    this.numbers.set(letter, ++this.lastNumber);
    attempt(() => {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      writeStateFile(this.pathOf(this.lastNumber), letter, { durable: false });
    });
  }

  remove(letter: Letter): void {
    attempt(() => rmSync(this.pathOf(this.numbers.get(letter) ?? 0)));
    this.numbers.delete(letter);
  }

  private pathOf(number: number): string {
    return join(this.folder, String(number));
  }
}
