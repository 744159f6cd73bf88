import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertNamed, assertRefused, imported } from './support.ts';

test('each process gets the port and the .env that foreman gives it, and release is a migration', (t) => {
  const result = imported(t, {
    Procfile: '# shop\r\nweb: serve --port $PORT\r\n\r\nworker:php artisan queue:work\r\nrelease: ./migrate\r\n',
    '.env': 'KEY=s3cret\nPORT=3000',
  });
  const { web, worker, release } = result.load();
  assert.deepEqual([web.argv, web.env.PORT], [['/bin/sh', '-c', 'exec serve --port $PORT'], '3000']);
  assert.deepEqual([worker.argv, worker.env], [['php', 'artisan', 'queue:work'], { KEY: 's3cret', PORT: '3100' }]);
  assert.deepEqual([release.ready.kind, release.restart, release.cwd], ['exit', 'never', result.folder]);
  assert.deepEqual([web.dependsOn, worker.dependsOn], [['release'], ['release']]);
  assert.doesNotMatch(result.yaml, /s3cret/);
  assertNamed(result, 'release');
});

for (const [text, line, cause] of [
  ['web: a\nworker b', 2, /NAME: COMMAND/],
  ['web: a\nweb: b', 2, /twice/],
  ['web:', 1, /missing/],
  ['web: echo "a', 1, /never closed/],
]) {
  test(`refuses ${JSON.stringify(text)}`, (t) => assertRefused(t, { Procfile: text }, line, cause));
}

test('stdin stays open, as under foreman', (t) =>
  assert.equal(imported(t, { Procfile: 'css: tailwindcss --watch' }).load().css.stdin, 'open'));

test('a no-break space in a command is refused with its line', (t) =>
  assertRefused(t, { Procfile: 'a: true\nb: php\u00a0w.php' }, 2, /no-break/));
