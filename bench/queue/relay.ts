// A Redis that is far away: `relay.ts PORT ROUND_TRIP_MS`. Prints the loopback port that leads there.
import { startRelay } from '../../test/support/relay.ts';

const [port, roundTripMs] = process.argv.slice(2).map(Number);
console.log((await startRelay(port, roundTripMs)).port);
