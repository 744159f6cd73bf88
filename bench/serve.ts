import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { get, startLoad } from '../test/support/http.ts';
import { freePort } from '../test/support/ports.ts';
import { readProc } from '../test/support/processes.ts';
import { until } from '../test/support/until.ts';
import { ours, pm2 } from './contenders.ts';
import { median, OURS, type Row } from './rows.ts';
import { onSite, type Site } from './site.ts';

const INSTANCES = 2;
const CONNECTIONS = 50;
const DEPLOYS = 20;
const ROUNDS = 3;
const LOAD_MS = 4000;

const APPS = {
  Express: `require('${join(import.meta.dirname, 'node_modules/express')}')().get('/', (_, response) => response.send(String(process.pid)))`,
  'node:http': "require('node:http').createServer((_, response) => response.end(String(process.pid)))",
};

/** Each writes its config, and returns the commands to start and to deploy. */
const CLUSTERS: Record<string, (site: Site, port: number) => { start: string[]; deploy: string[] }> = {
  [OURS](site, port) {
    const api = { script: 'app.cjs', instances: INSTANCES, listen: port, min_uptime: '0s' };
    site.write('supervisor.yaml', stringify({ workers: { api } }));
    return { start: ours('start', '-d'), deploy: ours('restart') };
  },
  PM2(site, port) {
    const api = { name: 'api', script: 'app.cjs', instances: INSTANCES, exec_mode: 'cluster', env: { PORT: port } };
    return { start: pm2('start', site.write('ecosystem.json', JSON.stringify(api))), deploy: pm2('reload', 'api') };
  },
};

interface Served {
  readonly site: Site;
  readonly port: number;
  readonly deploy: string[];
  readonly pids: number[];
}

function serving<Result>(name: string, app: string, trial: (served: Served) => Promise<Result>): Promise<Result> {
  return onSite(async (site) => {
    const port = await freePort();
    site.write('app.cjs', `${app}.listen(process.env.PORT, '127.0.0.1');`);
    const { start = [], deploy = [] } = CLUSTERS[name]?.(site, port) ?? {};
    await site.time(start);
    const pids = new Set<number>();
    await until(async () => {
      for (const answer of await Promise.all([get(port), get(port), get(port)]))
        if (Number(answer)) pids.add(Number(answer));
      return pids.size === INSTANCES;
    });
    return trial({ site, port, deploy, pids: [...pids] });
  });
}

async function perSecond(port: number, keepAlive: boolean, ms: number): Promise<number> {
  const stop = startLoad(port, { keepAlive, connections: CONNECTIONS });
  await sleep(ms);
  return (await stop()).perSecond;
}

function privateMb(pids: readonly number[]): number {
  return median(pids.map((pid) => Number(/^Pss_Anon: +(\d+)/m.exec(readProc(pid, 'smaps_rollup'))?.[1]) / 1024));
}

async function measureSpeed({ port, pids }: Served): Promise<number[]> {
  const idleMb = privateMb(pids);
  await perSecond(port, true, 1000);
  return [await perSecond(port, false, LOAD_MS), await perSecond(port, true, LOAD_MS), idleMb, privateMb(pids)];
}

async function failedInDeploys({ site, port, deploy }: Served): Promise<number> {
  const loads = [true, false].map((keepAlive) => startLoad(port, { keepAlive, connections: CONNECTIONS / 2 }));
  for (let count = 0; count < DEPLOYS; count += 1) await site.time(deploy);
  return (await Promise.all(loads.map((stop) => stop()))).reduce((sum, { failed }) => sum + failed, 0);
}

export async function serveRows(): Promise<Row[]> {
  const rows: Row[] = [];
  const names = Object.keys(CLUSTERS);
  for (const [appName, app] of Object.entries(APPS)) {
    const samples: Record<string, number[][]> = Object.fromEntries(names.map((name) => [name, []]));
    for (let round = 0; round < ROUNDS; round += 1)
      for (const name of names) samples[name]?.push(await serving(name, app, measureSpeed));
    const measures = [
      ['a new connection for each request', 'requests/s', 'higher'],
      ['keep-alive', 'requests/s', 'higher'],
      ['private memory of an instance at its start', 'MB', 'lower'],
      ['private memory of an instance after the load', 'MB', 'lower'],
    ] as const;
    for (const [position, [measure, unit, better]] of measures.entries()) {
      const results = names.map((name) => [name, median(samples[name]?.map((sample) => sample[position] ?? 0) ?? [])]);
      rows.push({ measure: `${appName}, ${measure}`, unit, better, results: Object.fromEntries(results) });
    }
  }
  const results: Row['results'] = {};
  for (const name of names) results[name] = await serving(name, APPS.Express, failedInDeploys);
  return [
    ...rows,
    { measure: `Express, failed in ${DEPLOYS} deploys under load`, unit: 'requests', better: 'lower', results },
  ];
}
