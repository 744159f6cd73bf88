import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import { range } from './support.ts';

const SYNC_AT_ONCE = ['--repl-diskless-sync-delay', 0];
export const isSynced = async (replica) => (await replica.cli('info', 'replication')).includes('master_link_status:up');

/** Its masters, with `replicas` more nodes at the end that replicate the master of our slot. */
export async function startCluster(t, masters, replicas, program) {
  const args = ['--cluster-enabled', 'yes', '--cluster-require-full-coverage', 'no', '--cluster-node-timeout', 1500];
  const nodes = [];
  for (const _ of range(masters + replicas)) nodes.push(await startRedis(t, [...args, ...SYNC_AT_ONCE], { program }));
  for (const [index, node] of nodes.entries()) {
    node.id = await node.cli('cluster', 'myid');
    await node.cli('cluster', 'set-config-epoch', index + 1);
    const [from, end] = [index, index + 1].map((part) => Math.floor((16384 * part) / masters));
    if (index < masters) await node.cli('cluster', 'addslots', ...range(end - from).map((slot) => from + slot));
    for (const other of nodes.slice(0, index)) await node.cli('cluster', 'meet', '127.0.0.1', other.port);
  }
  for (const node of nodes) {
    await until(async () => /cluster_state:ok\s+cluster_slots_assigned:16384/.test(await node.cli('cluster', 'info')));
  }
  nodes.slot = Number(await nodes[0].cli('cluster', 'keyslot', '{redis-queue}'));
  nodes.owner = nodes[Math.floor((nodes.slot * masters) / 16384)];
  for (const replica of nodes.slice(masters)) {
    await replica.cli('cluster', 'replicate', nodes.owner.id);
    await until(() => isSynced(replica));
    for (const node of nodes) await until(async () => (await node.cli('cluster', 'nodes')).includes('slave'));
  }
  return nodes;
}

/** A master, its replica, and one Sentinel that knows both as `shop`. */
export async function startSentinel(t, program) {
  const master = await startRedis(t, SYNC_AT_ONCE, { program });
  const replica = await startRedis(t, ['--replicaof', '127.0.0.1', master.port], { program });
  await until(() => isSynced(replica));
  const config = `sentinel monitor shop 127.0.0.1 ${master.port} 1\nsentinel down-after-milliseconds shop 1500`;
  const sentinel = await startRedis(t, [], { program, sentinel: config });
  await until(async () => /master-link-status\s+ok/.test(await sentinel.cli('sentinel', 'replicas', 'shop')));
  return { master, replica, sentinel, url: `redis+sentinel://127.0.0.1:${sentinel.port}/shop` };
}
