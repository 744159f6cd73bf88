import { cpus, release, totalmem } from 'node:os';
import { hostRows } from './hosts.ts';
import { idleRows } from './idle.ts';
import { chatterRows, floodRows } from './logs.ts';
import { queueRows } from './queue/index.ts';
import { type Row, renderRows } from './rows.ts';
import { serveRows } from './serve.ts';
import { commandRows, startRows } from './supervising.ts';
import { webRows } from './web.ts';
import { soakRows, wideRows } from './wide.ts';

const SECTIONS: Record<string, () => Promise<Row[]>> = {
  start: startRows,
  commands: commandRows,
  chatter: chatterRows,
  flood: floodRows,
  idle: idleRows,
  serve: serveRows,
  queue: queueRows,
  hosts: hostRows,
  web: webRows,
  wide: wideRows,
  soak: soakRows,
};

const named = process.argv.slice(2);
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB, Linux ${release()}, Node ${process.version}`,
);
console.log("Medians. Beside a peer's figure: how many times better ours is.");
for (const name of named.length > 0 ? named : Object.keys(SECTIONS).filter((section) => section !== 'soak')) {
  const section = SECTIONS[name];
  if (!section) throw new Error(`the sections are ${Object.keys(SECTIONS).join(', ')}`);
  console.log(`\n## ${name}\n\n${renderRows(await section())}`);
}
