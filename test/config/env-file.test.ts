import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { parseEnvFile } from '../../src/config/env-file.ts';
import { ROOT } from '../support/project.ts';

const INHERITED = { OUTER: 'out er' };
const ENV = { ...INHERITED, HOME: '/home/someone', PATH: process.env.PATH };
const PIECES = String.raw`a n t M é 1 / : = # ~ - $ \ \\ \" \n \$ " ' $A $$ $2y$10$ pa$word`
  .split(' ')
  .concat(' ', '\n', '${A}', '${OUTER}', '${NOPE}', '${NOPE:-d}', '${NOPE-d}', '${');

/** What each program makes of V in each file, or null where it refuses. */
function readByOthers(files) {
  const run = (program, args) => execFileSync(program, [...args, ...files], { env: ENV, encoding: 'utf8' });
  const sh = `for f; do (set -e; PATH=; cd "\${f%/*}"; . "$f"; printf '+%s' "\${V?}") 2>/dev/null; printf '\\0'; done`;
  const php = `require 'Dotenv/autoload.php';
    echo json_encode(array_map(function ($file) {
      try { return Dotenv\\Dotenv::parse("OUTER='out er'\\n" . file_get_contents($file))['V'] ?? null; }
      catch (Exception $error) { return null; }
    }, array_slice($argv, 1)));`;
  const python = `import sys, json, logging
sys.path.append('${ROOT}/.programs/root/usr/lib/python3/dist-packages')
from dotenv import dotenv_values
logging.disable()
print(json.dumps([dotenv_values(file).get('V') for file in sys.argv[1:]]))`;
  const bySh = run('sh', ['-c', sh, 'sh']).split('\0');
  const [byPhp, byPython] = [run('php', ['-r', php, '--']), run('/usr/bin/python3', ['-c', python])].map((text) =>
    JSON.parse(text),
  );
  return files.map((_, index) => [
    bySh[index].startsWith('+') ? bySh[index].slice(1) : null,
    byPhp[index],
    byPython[index],
  ]);
}

test('a value is what sh, phpdotenv and python-dotenv agree on, and never one that none of them reads', (t) => {
  const dir = mkdtempSync(join(tmpdir(), 'tsup-env-'));
  t.after(() => rmSync(dir, { recursive: true }));
  const value = fc.tuple(fc.constantFrom('', '"', '"', "'"), fc.array(fc.constantFrom(...PIECES), { maxLength: 4 }));
  const texts = fc
    .sample(fc.tuple(fc.constantFrom('', 'export '), value, fc.constantFrom('', '', ' # note')), {
      seed: 1,
      numRuns: 2000,
    })
    // Unquoted, these would begin another line or word.
    .filter(([, [quote, pieces]]) => quote !== '' || !pieces.some((piece) => /\s/.test(piece)))
    .map(([start, [quote, pieces], end]) => `A=one\n${start}V=${quote}${pieces.join('')}${quote}${end}\n`);
  const files = texts.map((text, index) => {
    writeFileSync(join(dir, `${index}.env`), text);
    return join(dir, `${index}.env`);
  });

  let agreed = 0;
  const wrong = readByOthers(files).flatMap((theirs, index) => {
    const { env, problems } = parseEnvFile(texts[index], 'f', INHERITED);
    const isAgreed = theirs[0] !== null && new Set(theirs).size === 1;
    agreed += Number(isAgreed);
    // With two disputed forms in one value, we may side with a different program on each.
    const disputed = texts[index].match(/\\[\s\S]|\$./g)?.length ?? 0;
    const isRight = problems.length > 0 ? !isAgreed : theirs.includes(env.V) || (!isAgreed && disputed > 1);
    return isRight ? [] : [{ text: texts[index], theirs, ours: problems[0]?.message ?? env.V }];
  });
  t.diagnostic(`${texts.length} files, ${agreed} agreed on`);
  assert.deepEqual(wrong, []);
  assert.ok(agreed > 400);
});
