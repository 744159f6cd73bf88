import { fstatSync, readSync } from 'node:fs';
import { attempt } from '../core/failure.ts';
import type { Inherited } from '../core/server-settings.ts';

export function isInherited({ fd, inode }: Inherited): boolean {
  const stats = attempt(() => fstatSync(fd));
  return stats?.ino === inode && (stats.isSocket() || stats.isFIFO());
}

export function hasEnded(pipe: Inherited): boolean {
  return !isInherited(pipe) || attempt(() => readSync(pipe.fd, Buffer.alloc(1))) === 0;
}
