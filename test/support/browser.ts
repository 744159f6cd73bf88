import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { freePort } from './ports.ts';
import { until } from './until.ts';

/** The Chromium on the PATH, which asks nothing of the network by itself. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
    chromiumSandbox: process.getuid() !== 0,
    args: [
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
      '--disable-quic',
      '--disable-gpu',
    ],
  });
}

/** Starts `web` in a project, and gets its link the way that a user would. */
export async function startWeb(project, flags = [], port = undefined) {
  const listen = port ?? (await freePort());
  const run = project.spawn(['web', '--listen', String(listen), ...flags]);
  await until(() => run.stdout || run.code !== undefined);
  const { stdout } = await project.ok(['web', '--link']);
  const [link, token] = new RegExp(`http://127.0.0.1:${listen}/#token=(\\S+)`).exec(stdout);
  return { run, port: listen, link, token };
}
