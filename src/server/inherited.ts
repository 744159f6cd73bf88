import { fstatSync } from 'node:fs';
import type { Inherited } from '../core/server-settings.ts';

export function isInherited({ fd, inode }: Inherited): boolean {
  try {
    const stats = fstatSync(fd);
    return stats.isSocket() && stats.ino === inode;
  } catch {
    return false;
  }
}
