import koffi from 'koffi';
import { libc } from './libc.ts';
import { bindTo, connectTo, openSocket, setOption, unixAddress } from './listeners.ts';

const recvmsg = libc('long recvmsg(int fd, void *message, int flags)');
const AF_UNIX = 1;
const SOCK_DGRAM_NONBLOCK = 2 | 0o4000;
const [SOL_SOCKET, SO_PASSCRED] = [1, 16];
const MOST_BYTES = 4096;

export interface Datagram {
  readonly text: string;
  readonly pid: number;
  readonly uid: number;
}

/** `name` is in the abstract namespace, which every user can reach and no disk holds. */
export function bindDatagrams(name: string): number {
  return openSocket(AF_UNIX, SOCK_DGRAM_NONBLOCK, (fd) => {
    setOption(fd, SOL_SOCKET, SO_PASSCRED, 1);
    bindTo(fd, unixAddress(`\0${name}`));
  });
}

export function connectDatagrams(name: string): number {
  return openSocket(AF_UNIX, SOCK_DGRAM_NONBLOCK, (fd) => connectTo(fd, unixAddress(`\0${name}`)));
}

/** Null when none is waiting. */
export function receiveDatagram(fd: number): Datagram | null {
  const wordBytes = koffi.sizeof('void *');
  const words = (...values: (bigint | number)[]): BigUint64Array | Uint32Array =>
    keptInPlace(wordBytes === 8 ? BigUint64Array.from(values, BigInt) : Uint32Array.from(values, Number));
  const text = Buffer.allocUnsafeSlow(MOST_BYTES);
  // Room for the sender's ids alone, so the kernel closes any descriptor that comes along. `systemd-notify` waits for that.
  const control = keptInPlace(new Int32Array(wordBytes / 4 + 5));
  const vector = words(koffi.address(text), text.length);
  const length = recvmsg(fd, words(0, 0, koffi.address(vector), 1, koffi.address(control), control.byteLength, 0), 0);
  const [pid = 0, uid = -1] = control.subarray(wordBytes / 4 + 2);
  return length < 0 ? null : { text: text.toString('latin1', 0, length), pid, uid };
}

/** V8 keeps a small array on its heap, where it may move, until its buffer is asked for. */
function keptInPlace<View extends ArrayBufferView>(view: View): View {
  return view.buffer && view;
}
