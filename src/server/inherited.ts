import { fstatSync, readSync } from 'node:fs';
import type { Inherited } from '../core/server-settings.ts';

export function isInherited({ fd, inode }: Inherited): boolean {
  try {
    const stats = fstatSync(fd);
    return (stats.isSocket() || stats.isFIFO()) && stats.ino === inode;
  } catch {
    return false;
  }
}

export function hasEnded(pipe: Inherited): boolean {
  try {
    return !isInherited(pipe) || readSync(pipe.fd, Buffer.alloc(1)) === 0;
  } catch {
    return false;
  }
}
