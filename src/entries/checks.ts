export { watchServing } from '../daemon/instances/accept-probe.ts';
export { awaitReadiness, checkHealth } from '../daemon/instances/checks.ts';
export { RunSockets } from '../daemon/instances/run-sockets.ts';
