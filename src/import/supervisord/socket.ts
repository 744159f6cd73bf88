import type { Value } from '../draft.ts';
import type { SectionKeys } from './keys.ts';

/** The socket of an `[fcgi-program]`, as `listen`. */
export function readSocket(keys: SectionKeys): Value {
  const socket = keys.text('socket') ?? keys.fail('socket', `[${keys.section.name}] needs one`);
  const [, kind, address = ''] =
    /^(tcp|unix):\/\/(.+)$/.exec(socket) ?? keys.fail('socket', 'expected tcp:// or unix://');
  if (keys.has('socket_backlog')) keys.note('socket_backlog: left out; the queue is as long as the kernel allows');
  if (kind === 'tcp') {
    if (!/^(?:localhost|[\d.]+|\0.*):/.test(address))
      keys.note('socket: "listen" needs an IP address in place of this name');
    return address;
  }
  const [owner, group] = keys.text('socket_owner')?.split(':') ?? [];
  const mode = keys.parsed(
    'socket_mode',
    'an octal number such as 0770',
    (text) => /^(?:0o?)?([0-7]{3})$/.exec(text)?.[1],
  );
  return { path: address, mode: mode ?? '700', owner, group };
}
