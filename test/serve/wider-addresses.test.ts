import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, test } from 'node:test';
import { NEEDS_ROOT } from '../support/accounts.ts';
import { nodeServer } from '../support/http.ts';
import { createProject } from '../support/project.ts';

const OUTER = '10.9.9.9';
const CLIENT =
  "http.get(process.argv[1], (r) => r.pipe(process.stdout)).on('error', (error) => console.log(error.code))";

/** A project in a network namespace of its own, which has an address beside loopback. */
async function isolated(t, api) {
  const script = `ip link set lo up && ip address add ${OUTER}/32 dev lo && echo up && exec cat`;
  const holder = spawn('unshare', ['--net', 'sh', '-c', script], { stdio: ['pipe', 'pipe', 'inherit'] });
  t.after(() => holder.stdin.end());
  await once(holder.stdout, 'data');
  const wrap = ['nsenter', `--net=/proc/${holder.pid}/ns/net`];
  const get = (host) =>
    execFileSync(wrap[0], [wrap[1], process.execPath, '-e', CLIENT, `http://${host}:3000`], { encoding: 'utf8' });
  return { project: createProject(t, { workers: { api } }), wrap, get };
}

const ASKS_FOR_LOOPBACK = { env: { HOST: '127.0.0.1' } };

describe('addresses beyond loopback', { concurrency: 3, ...NEEDS_ROOT }, () => {
  test('an app that asks for loopback serves no other address', async (t) => {
    const { project, wrap, get } = await isolated(t, nodeServer('[::]:3000', ASKS_FOR_LOOPBACK));
    await project.start({ wrap });
    assert.match(get('127.0.0.1'), /^\d+ /);
    assert.match(get(OUTER), /ECONNRESET/);
  });

  test('one whose address is not that of listen does not start', async (t) => {
    const { project, wrap } = await isolated(t, nodeServer(`${OUTER}:3000`, ASKS_FOR_LOOPBACK));
    const { stderr } = await project.expect(1, ['start', '-d'], { wrap });
    assert.match(stderr, /is not the 127.0.0.1 that the app asks for/);
  });

  test('a server moves from its own port to listen, to a wider address, and back', async (t) => {
    const own = nodeServer(undefined, { env: { PORT: 3000, HOST: '127.0.0.1' }, ready: { port: 3000 } });
    const { project, wrap, get } = await isolated(t, own);
    await project.start({ wrap });
    for (const [api, isWide] of [
      [nodeServer(3000, { instances: 3 }), false],
      [nodeServer('0.0.0.0:3000', { instances: 3 }), true],
      [own, false],
    ]) {
      project.configure({ workers: { api } });
      await project.ok(['reload']);
      assert.ok((await project.pids()).includes(Number.parseInt(get('127.0.0.1'), 10)));
      assert.match(get(OUTER), isWide ? /^\d+ / : /ECONNREFUSED/);
    }
  });
});
