import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A way to a loopback port on which all bytes take half of `roundTripMs`, in each direction. */
export async function startRelay(port, roundTripMs) {
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    for (const [from, to, delayMs] of [
      [client, upstream, Math.floor(roundTripMs / 2)],
      [upstream, client, Math.ceil(roundTripMs / 2)],
    ]) {
      sockets.add(from);
      // Timers of one length fire in order.
      from.on('data', (chunk) => setTimeout(() => to.write(chunk), delayMs));
      from.on('error', () => {}).on('close', () => setTimeout(() => to.destroy(), delayMs));
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: server.address().port,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
